"""Benchmark: GPT-2, Llama, ResNet-50, ViT and the folder loader in turn with Python PyTorch."""

import argparse
import functools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from harness import (
    FIGURE,
    Checks,
    Json,
    bench_command,
    default_threads,
    faults_of,
    flags,
    run_fastest_build,
    run_for_json,
)

# On a CPU the batches and windows are cut to what takes seconds.
JOBS: dict[str, dict[str, Json]] = {
    "cpu": {
        "gpt2": {"batch_size": 2, "seq_len": 256, "warmup": 2, "steps": 3},
        "llama": {"batch_size": 2, "seq_len": 256, "warmup": 2, "steps": 3},
        "resnet50": {"batch_size": 8, "warmup": 2, "steps": 3},
        "vit": {"batch_size": 4, "warmup": 2, "steps": 3},
    },
    "cuda": {
        "gpt2": {"batch_size": 8, "seq_len": 1024, "warmup": 5, "steps": 30},
        "llama": {"batch_size": 8, "seq_len": 1024, "warmup": 5, "steps": 30},
        "resnet50": {"batch_size": 64, "warmup": 5, "steps": 50},
        "vit": {"batch_size": 64, "warmup": 5, "steps": 30},
    },
}
NOISE = 0.95
Runs = dict[str, list[Json]]
Save = Callable[[Runs], None]
WRITE_PICTURES = """
import sys, torch, photos
for number in range(64):
    photos.photo(500, 375).save(f"{sys.argv[1]}/{number}.JPEG", quality=90)
model = torch.nn.Sequential(torch.nn.AvgPool2d(1, 112), torch.nn.Flatten(), torch.nn.Linear(12, 2))
torch.jit.script(model).save(f"{sys.argv[1]}/idle.pt")
"""


def in_bench(*words: str, **job: object) -> Json:
    output, memory = run_for_json(bench_command(*words, **job))
    run = output["runs"][0]
    if run["spec"]["device"].split(":")[0] != str(job["device"]).split(":")[0]:
        raise SystemExit(f"bench ran on {run['spec']['device']}, not on {job['device']}")
    return dict(
        run["summary"], memory=run["summary"]["peak_device_memory_bytes"] or memory, faults=faults_of(run)
    )


def in_pytorch(**job: object) -> Json:
    output, memory = run_fastest_build("pytorch_large.py", None, **job)
    return dict(output, memory=output["peak_device_memory_bytes"] or memory)


def faults_in(runs: Runs, *names: str) -> list[str]:
    return sorted({fault for name in names for run in runs[name] for fault in run.get("faults", [])})


def in_turn(
    title: str, contenders: dict[str, Callable[[], Json]], rounds: int, save: Save = lambda _: None
) -> Runs:
    print(f"\n{title}, {rounds} rounds", flush=True)
    runs: Runs = {name: [] for name in contenders}
    for number in range(rounds):
        for name in list(contenders)[:: 1 if number % 2 == 0 else -1]:
            runs[name].append(contenders[name]())
            save(runs)
            if number == rounds - 1:  # as they come, in case a time limit ends the rest
                mfu = runs[name][-1].get("mfu")
                speed = statistics.median(run["samples_per_s"] for run in runs[name])
                figures = f"{speed:10,.3f} samples/s" + (f", MFU {mfu:.1%}" if mfu else "")
                peak = max(run["memory"] for run in runs[name]) / 2**20
                shown = ", ".join(faults_in(runs, name)) or figures
                print(f"{FIGURE}{name:16} {shown}, peak {peak:,.0f} MiB", flush=True)
    return runs


def ratio(runs: Runs, ours: str, theirs: str) -> float:
    ratios = [a["samples_per_s"] / b["samples_per_s"] for a, b in zip(runs[ours], runs[theirs], strict=True)]
    if not faults_in(runs, ours, theirs):
        spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
        print(f"{FIGURE}{ours} over {theirs}: {statistics.median(ratios):.2f}x{spread}")
    return float(statistics.median(ratios))


def batch_that_fits(batch_size: int, device: str) -> int:
    """The largest job, Llama's, needs about 12 GB in half precision, and most of that goes with the batch."""
    command = bench_command(model="mlp", data="synthetic", batch_size=64, steps=1, warmup=0, device=device)
    memory = run_for_json(command)[0]["runs"][0]["machine"]["gpu_memory_bytes"]
    if memory is None:
        raise SystemExit(f"bench did not run on {device}")
    return batch_size if memory >= 20e9 else batch_size // 2 if memory >= 11e9 else batch_size // 4


def compare_model(model: str, args: argparse.Namespace, checks: Checks, save: Save) -> None:
    job = JOBS[args.device.split(":")[0]][model] | {"model": model, "device": args.device}
    job |= {"precision": args.precision, "threads": args.threads}
    if args.device != "cpu":
        job["batch_size"] = batch_that_fits(job["batch_size"], args.device)
    if args.brief:
        job |= {"batch_size": 2, "warmup": 1, "steps": 1} | ({"seq_len": 32} if "seq_len" in job else {})
    contenders: dict[str, Callable[[], Json]] = {
        "bench eager": lambda: in_bench(engine="eager", **job),
        "bench tuned": lambda: in_bench(engine="tuned", **job),
        "PyTorch": lambda: in_pytorch(setup="plain", **job),
    }
    if args.compile:
        contenders["torch.compile"] = lambda: in_pytorch(setup="compile", **job)
    runs = in_turn(" ".join(flags(**job)), contenders, args.rounds, save)
    speed = ratio(runs, "bench eager", "PyTorch")
    ratio(runs, "bench tuned", "torch.compile" if args.compile else "PyTorch")
    checks.that(not faults_in(runs, *runs), f"{model}: no run has a wrong time or a faulty kernel")
    if not args.no_targets:
        checks.at_least(f"{model} eager over PyTorch, speed", speed, NOISE)
        ours, theirs = (max(run["memory"] for run in runs[name]) for name in ("bench eager", "PyTorch"))
        checks.at_most(f"{model} eager over PyTorch, peak memory", ours / theirs, 1)


def compare_loader(args: argparse.Namespace, checks: Checks, save: Save) -> None:
    """bench feeds a model that does next to nothing."""
    job: Json = {
        "batch_size": 64,
        "steps": 32,
        "num_workers": args.num_workers,
        "threads": 1,
        "device": "cpu",
    }
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subprocess.run(
            [sys.executable, "-B", "-W", "ignore", "-c", WRITE_PICTURES, scratch],
            cwd=Path(__file__).parent,
            check=True,
        )
        for number in range(64 * 32 + 2):
            place = folder / ("train" if number > 1 else "val") / str(number % 2)
            place.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / f"{number % 64}.JPEG", place / f"{number}.JPEG")
        contenders: dict[str, Callable[[], Json]] = {
            "bench": lambda: in_bench("infer", model=folder / "idle.pt", data=folder, warmup=0, **job),
            "torchvision": lambda: in_pytorch(setup="loader", folder=folder, **job),
        }
        runs = in_turn(f"JPEGs of 500 x 375 with {args.num_workers} workers", contenders, args.rounds, save)
    speed = ratio(runs, "bench", "torchvision")
    if not args.no_targets:
        checks.at_least("the folder loader over torchvision's", speed, 1.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default="gpt2,llama,resnet50,vit,loader")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--threads", type=int, help="[bench's default]")
    parser.add_argument("--num_workers", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--compile", action="store_true", help="add torch.compile")
    parser.add_argument("--brief", action="store_true", help="one small step, to see that it all runs")
    parser.add_argument("--no_targets", action="store_true", help="only report the figures")
    parser.add_argument("--json", type=Path, help="save every run's figures")
    args = parser.parse_args()
    args.threads = args.threads or default_threads()
    checks = Checks()
    figures: dict[str, Runs] = {}

    def save(model: str, runs: Runs) -> None:
        figures[model] = runs
        if args.json:
            args.json.write_text(json.dumps(figures))

    for model in args.models.split(","):
        if model == "loader":
            compare_loader(args, checks, functools.partial(save, model))
        else:
            compare_model(model, args, checks, functools.partial(save, model))
    checks.finish()


if __name__ == "__main__":
    main()
