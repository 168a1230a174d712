"""Check: over several seeds, full runs with the default recipe reach the accuracies that PyTorch does."""

import argparse
import dataclasses
import statistics

from harness import Checks, bench_command, run_for_json


@dataclasses.dataclass(frozen=True)
class Case:
    flags: dict[str, object]
    seeds: int
    least: float | None = None  # for the median of the final test metric
    most: float = 0  # where there is no least


CASES = [
    Case({"model": "lenet", "data": "fashion"}, 5, least=87.5),
    Case({"model": "lenet", "data": "mnist"}, 5, least=98.8),
    Case({"model": "resnet", "data": "fashion", "epochs": 1}, 3, least=79),
    Case({"model": "lstm", "preset": "small"}, 3, most=118),
    Case({"model": "gpt2", "preset": "tiny"}, 3, most=1.86),
    Case({"model": "llama", "preset": "tiny"}, 3, most=1.86),
    Case({"model": "pinn"}, 5, most=0.03),
    Case({"model": "image"}, 5, least=47),
    Case({"model": "nerf"}, 5, least=25.5),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", default="lenet,pinn", help="resnet and lstm each take half an hour a seed on two cores"
    )
    parser.add_argument("--engines", default="eager,tuned")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", default="auto")
    args = parser.parse_args()
    checks = Checks()
    for case in CASES:
        for engine in args.engines.split(",") if case.flags["model"] in args.models.split(",") else []:
            job = case.flags | {
                "engine": engine,
                "device": args.device,
                "threads": args.threads,
                "precision": "fp32",
            }
            runs = run_for_json(bench_command(seed=f"0:{case.seeds - 1}", **job))[0]["runs"]
            values = [run["summary"]["test_metric"] for run in runs]
            stalls = sum(run["status"] == "stalled" for run in runs)
            spec, metric = runs[0]["spec"], runs[0]["model"]["metric"]
            what = (
                f"{spec['model']} on {spec['data']}, {engine}, {len(runs)} seeds from {min(values):.4g} to "
                f"{max(values):.4g} of which {stalls} stalled, median {metric}"
            )
            checks.that(stalls == 0, f"{spec['model']} on {spec['data']}, {engine}: no seed stalled")
            if case.least is not None:
                checks.at_least(what, statistics.median(values), case.least)
            else:
                checks.at_most(what, statistics.median(values), case.most)
    checks.finish()


if __name__ == "__main__":
    main()
