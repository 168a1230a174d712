"""Benchmark: both engines in turn with Python PyTorch, for speed and peak memory."""

import argparse
import statistics
import tempfile
from pathlib import Path

from harness import (
    FIGURE,
    TUNED_MALLOC,
    Checks,
    bench_command,
    default_threads,
    faults_of,
    run_fastest_build,
    run_for_json,
    unpack_fashion,
)

WARMUP_AND_STEPS = {
    "cpu": {"lenet": (20, 468), "resnet": (2, 3)},
    "cuda": {"lenet": (20, 936), "resnet": (20, 200)},
}
COMPILED = ["compile", "reduce-overhead", "max-autotune"]
# On CPU at batch 128 in fp32: (model, engine, PyTorch set-up, the least speed ratio).
TARGETS = [
    ("lenet", "eager", "usual", 2.0),
    ("resnet", "eager", "usual", 1.0),
    ("lenet", "tuned", "best", 3.0),
    ("resnet", "tuned", "best", 1.5),
]


def run_once(contender: str, model: str, folder: Path, args: argparse.Namespace) -> dict[str, float]:
    warmup, steps = WARMUP_AND_STEPS[args.device.split(":")[0]][model]
    job = {"model": model, "device": args.device, "batch_size": args.batch_size, "threads": args.threads}
    job |= {"warmup": warmup, "steps": steps, "precision": args.precision}
    if contender in ("eager", "tuned"):
        output, memory = run_for_json(bench_command(engine=contender, data="fashion", data_dir=folder, **job))
        run = output["runs"][0]
        if run["spec"]["device"].split(":")[0] != args.device.split(":")[0]:
            raise SystemExit(f"bench ran on {run['spec']['device']}, not on {args.device}")
        summary = run["summary"]
        return {
            "speed": summary["samples_per_s"],
            "memory": memory,
            "faults": len(faults_of(run)),
            "other": summary["other_s"] / summary["train_s"],
        }
    malloc = None if contender == "usual" else TUNED_MALLOC
    output, memory = run_fastest_build("pytorch_train.py", malloc, setup=contender, folder=folder, **job)
    return {"speed": output["samples_per_s"], "memory": memory}


def compare(model: str, folder: Path, args: argparse.Namespace, checks: Checks) -> None:
    targets = [target[1:] for target in TARGETS if target[0] == model and target[1] in args.engines]
    contenders = [name for engine, setup, _ in targets for name in (setup, engine)]
    contenders += COMPILED if args.compile else []
    runs: dict[str, list[dict[str, float]]] = {name: [] for name in contenders}
    for number in range(args.rounds):
        for name in contenders[:: 1 if number % 2 == 0 else -1]:
            runs[name].append(run_once(name, model, folder, args))

    print(
        f"\n{model} on {args.device} in {args.precision}, batch {args.batch_size}, {args.threads} threads, "
        f"{args.rounds} rounds"
    )
    sound = not any(run.get("faults") for name in contenders for run in runs[name])
    checks.that(sound, f"{model}: no run has a wrong time or a faulty kernel")
    if not sound:
        return
    for name in contenders:
        speeds = [run["speed"] for run in runs[name]]
        title = f"bench {name}" if name in ("eager", "tuned") else f"PyTorch {name}"
        print(
            f"  {title:24} {statistics.median(speeds):10,.1f} samples/s"
            f" ({min(speeds):,.1f} to {max(speeds):,.1f}),"
            f" peak host memory {max(run['memory'] for run in runs[name]) / 2**20:,.0f} MiB"
        )
    compiled = [("tuned", mode, 0.0) for mode in COMPILED if mode in runs and "tuned" in runs]
    for engine, setup, least in targets + compiled:
        ratios = [
            ours["speed"] / theirs["speed"] for ours, theirs in zip(runs[engine], runs[setup], strict=True)
        ]
        what = f"{model} {engine} over PyTorch {setup}"
        print(f"{FIGURE}{what}: {statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})")
        if args.no_targets or setup in COMPILED:
            continue
        if args.device == "cpu" and args.batch_size == 128 and args.precision == "fp32":
            checks.at_least(f"{what}, speed", statistics.median(ratios), least)
            memory = max(run["memory"] for run in runs[engine]) / max(run["memory"] for run in runs[setup])
            checks.at_most(f"{what}, peak memory", memory, 1)
        checks.at_most(f"{model} {engine}, share of other_s", max(run["other"] for run in runs[engine]), 0.01)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default="lenet,resnet")
    parser.add_argument("--engines", default="eager,tuned")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch_size", type=int, default=128)
    parser.add_argument("--threads", type=int, help="[bench's default]")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="add torch.compile's three modes")
    parser.add_argument("--no_targets", action="store_true", help="only report the figures")
    args = parser.parse_args()
    args.threads = args.threads or default_threads()
    checks = Checks()
    with tempfile.TemporaryDirectory() as scratch:
        folder = unpack_fashion(Path(scratch))
        for model in args.models.split(","):
            compare(model, folder, args, checks)
    checks.finish()


if __name__ == "__main__":
    main()
