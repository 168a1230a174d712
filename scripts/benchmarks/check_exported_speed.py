"""Benchmark: torch.export archives in turn with their modules in Python PyTorch, and their profiles' sums."""

import argparse
import functools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from check_large_speed import NOISE, in_bench, in_turn, ratio
from harness import TUNED_MALLOC, Checks, Json, bench, flags, run_fastest_build

STEPS = {"resnet18": 20, "mobilenet_v3": 40, "unet": 100, "lstm": 500, "bert_base": 3, "llama_135m": 3}
WARMUP = 3


def time_module(name: str, device: str, steps: int, archive: Path) -> None:
    """A plain loop with AdamW, on a batch that is already on the device. The first call exports it too."""
    import torch
    from architectures import ARCHITECTURES, BATCH, LARGE

    torch.manual_seed(0)
    torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
    example = (ARCHITECTURES | LARGE)[name]()
    example.without_dropout()
    if not archive.exists():
        example.export(archive)
        return
    optimizer = torch.optim.AdamW(example.module.to(device).parameters(), 1e-4)
    inputs = {key: one.to(device) for key, one in example.inputs().items()}
    targets = example.targets().to(device)

    def train(count: int) -> float:
        began = time.perf_counter()
        [example.step(optimizer, inputs, targets) for _ in range(count)][-1].item()
        return float(count * BATCH / (time.perf_counter() - began))

    train(WARMUP)
    speed = train(steps)
    memory = torch.cuda.max_memory_reserved(device) if device != "cpu" else 0
    print(json.dumps({"samples_per_s": speed, "memory": memory}))


def in_python(**job: object) -> Json:
    output, memory = run_fastest_build(Path(__file__).name, TUNED_MALLOC, **job)
    return dict(output, memory=output.get("memory") or memory)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default=",".join(STEPS))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, help="[about two seconds' worth on two cores]")
    parser.add_argument("--archive", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.archive:
        time_module(args.models, args.device, args.steps, args.archive)
        return
    if unknown := set(args.models.split(",")) - set(STEPS):
        parser.error(f"there is no model {min(unknown)}; choose from {', '.join(STEPS)}")
    checks = Checks()
    for name in args.models.split(","):
        with tempfile.TemporaryDirectory() as folder:
            archive = Path(folder, f"{name}.pt2")
            job = {"device": args.device, "steps": args.steps or STEPS[name]}
            python = functools.partial(in_python, models=name, archive=archive, **job)
            subprocess.run([sys.executable, "-B", __file__, *flags(models=name, archive=archive)], check=True)
            job |= {"model": archive, "warmup": WARMUP, "lr": 1e-4, "precision": "fp32"}
            ours = {
                engine: functools.partial(in_bench, engine=engine, **job) for engine in ("eager", "tuned")
            }
            runs = in_turn(name, {"Python": python, **ours}, args.rounds)
            checks.at_least(f"{name}, eager over Python", ratio(runs, "eager", "Python"), NOISE)
            ratio(runs, "tuned", "Python")
            run = bench("profile", **job)
            rows_s = sum(
                row["forward_s"] + row["backward_s"] for row in run["layers"] if row["name"] != "unattributed"
            )
            checks.at_most(
                f"{name}, the share of a step in no row", abs(1 - rows_s / run["profile"]["step_s"]), 0.02
            )
    checks.finish()


if __name__ == "__main__":
    main()
