"""Check: full runs with the default recipe reach the accuracies that PyTorch does."""

import argparse

from harness import Checks, bench

# (model, data): (epochs, the least final test accuracy)
TARGETS = {("lenet", "fashion"): (10, 87.5), ("lenet", "mnist"): (10, 98.8), ("resnet", "fashion"): (1, 79.0)}
# model: (the most that its test perplexity or percentage of error may be, flags)
METRICS: dict[str, tuple[float, dict[str, str]]] = {"lstm": (118, {"preset": "small"}), "pinn": (2, {})}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", default="lenet,pinn", help="resnet and lstm each take half an hour on two cores"
    )
    parser.add_argument("--engines", default="eager,tuned")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    checks = Checks()
    for (model, data), (epochs, least) in TARGETS.items():
        for engine in args.engines.split(",") if model in args.models.split(",") else []:
            last = bench(model=model, data=data, engine=engine, device=args.device, epochs=epochs)["epochs"][
                -1
            ]
            what = f"{model} on {data}, {engine}, training loss {last['train_loss']:.3f}, test accuracy"
            checks.at_least(what, last["test_accuracy"], least)
    for model, (most, flags) in METRICS.items():
        for engine in args.engines.split(",") if model in args.models.split(",") else []:
            summary = bench(model=model, engine=engine, device=args.device, **flags)["summary"]
            checks.at_most(f"{model}, {engine}, test metric", summary["test_metric"], most)
    checks.finish()


if __name__ == "__main__":
    main()
