"""Benchmark: the tuned engine on a GPU in turn with each mode of torch.compile.

The rivals all compile at once, which takes minutes and is meant for a GPU of 80 GB. On a smaller one,
give --jobs one at a time. Nothing is timed until they have finished.
"""

import argparse
import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from check_large_speed import Runs, faults_in, in_turn, ratio
from harness import Checks, Json, bench, faults_of, flags

OURS = "bench tuned"
UNFUSED = "bench tuned, without its kernels"
GRAPHED = "graphed"  # not one of torch.compile's own modes, so it has no target


@dataclass(frozen=True)
class Job:
    shape: Json
    steps: int
    least_ratio: float | None = None
    data: str = "synthetic"

    def modes(self, wanted: str) -> list[str]:
        """A long step gains nothing from a graph made by hand, and it would take much memory."""
        return [mode for mode in wanted.split(",") if mode != GRAPHED or self.steps > 100]


JOBS = {
    "gpt2": Job({"model": "gpt2", "batch_size": 8, "seq_len": 1024}, 60, 1.1),
    "resnet50": Job({"model": "resnet50", "batch_size": 128}, 50, 1.1),
    "resnet": Job({"model": "resnet", "batch_size": 128}, 460, 1.3, "fashion"),
    "mlp": Job({"model": "mlp", "batch_size": 4096}, 2000, 5),
    "mlp-large": Job({"model": "mlp", "batch_size": 2**17}, 2000, 5),
    "llama": Job({"model": "llama", "batch_size": 8, "seq_len": 1024}, 40),
    "vit": Job({"model": "vit", "batch_size": 64}, 50),
}


def start_rival(job: Job, mode: str, args: argparse.Namespace) -> subprocess.Popen[str]:
    words = flags(mode=mode, device=args.device, precision=args.precision, **job.shape)
    # Each would otherwise start a compiler for every core.
    workers = max(1, (os.cpu_count() or 1) // (3 if mode == "max-autotune" else 8))
    return subprocess.Popen(
        [sys.executable, "-B", str(Path(__file__).with_name("pytorch_rival.py")), *words],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env={"TORCHINDUCTOR_COMPILE_THREADS": str(workers)} | os.environ,
    )


def answer_of(rival: subprocess.Popen[str]) -> str:
    assert rival.stdout is not None
    line: str = rival.stdout.readline()
    return line


def time_rival(rival: subprocess.Popen[str], steps: int) -> Json:
    print(steps, file=rival.stdin, flush=True)
    if not (line := answer_of(rival)):
        raise SystemExit("torch.compile failed; its message is above")
    figures: Json = json.loads(line)
    return figures


def time_bench(job: Job, steps: int, args: argparse.Namespace, kernels: str = "race") -> Json:
    os.environ["BENCH_GPU_KERNELS"] = kernels
    run = bench(
        engine="tuned", device=args.device, precision=args.precision, data=job.data, steps=steps, **job.shape
    )
    if run["spec"]["device"].split(":")[0] != args.device.split(":")[0]:
        raise SystemExit(f"bench ran on {run['spec']['device']}, not on {args.device}")
    summary = run["summary"]
    figures = {name: summary[name] for name in ("samples_per_s", "steps", "mfu", "warmup_s")}
    return (
        figures
        | {"memory": summary["peak_device_memory_bytes"] or 0, "faults": faults_of(run)}
        | {name: run[name] for name in ("status", "machine", "optimisations", "notes")}
    )


def compare(
    name: str, rivals: dict[str, subprocess.Popen[str]], args: argparse.Namespace, checks: Checks
) -> Runs:
    job = JOBS[name]
    steps = args.steps or job.steps
    contenders: dict[str, Callable[[], Json]] = {OURS: lambda: time_bench(job, steps, args)}
    if args.unfused:
        contenders[UNFUSED] = lambda: time_bench(job, steps, args, "never")
    contenders |= {mode: functools.partial(time_rival, rival, steps) for mode, rival in rivals.items()}
    runs = in_turn(" ".join(flags(precision=args.precision, **job.shape)), contenders, args.rounds)
    checks.that(not faults_in(runs, *runs), f"{name}: no run has a wrong time or a faulty kernel")
    for other in (UNFUSED, GRAPHED):
        if other in runs:
            ratio(runs, OURS, other)
    modes = [mode for mode in rivals if mode != GRAPHED]
    if not modes:
        return runs
    best = max(modes, key=lambda mode: statistics.median(run["samples_per_s"] for run in runs[mode]))
    speed = ratio(runs, OURS, best)
    if job.least_ratio and not args.no_targets:
        checks.at_least(f"{name} over the best mode", speed, job.least_ratio)
    if name == "gpt2" and not args.no_targets:
        least = min(run["memory"] for mode in modes for run in runs[mode])
        checks.at_most(
            "gpt2, memory over the leanest mode's", max(run["memory"] for run in runs[OURS]) / least, 1
        )
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", default="gpt2,resnet50,resnet,mlp,mlp-large", help=f"of {', '.join(JOBS)}")
    parser.add_argument("--modes", default="default,reduce-overhead,max-autotune,graphed")
    parser.add_argument("--unfused", action="store_true", help="also time bench without its kernels")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--precision", default="bf16")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--steps", type=int, help="[about a second's worth on an H100]")
    parser.add_argument("--no_targets", action="store_true", help="only report the figures")
    parser.add_argument("--json", type=Path, help="save every run's figures")
    args = parser.parse_args()
    if unknown := set(args.jobs.split(",")) - set(JOBS):
        parser.error(f"there is no job {min(unknown)}; choose from {', '.join(JOBS)}")
    checks = Checks()
    figures = {}
    with contextlib.ExitStack() as stack:
        rivals = {
            name: {
                mode: stack.enter_context(start_rival(JOBS[name], mode, args))
                for mode in JOBS[name].modes(args.modes)
            }
            for name in args.jobs.split(",")
        }
        for name, by_mode in rivals.items():
            for mode in list(by_mode):
                if not answer_of(by_mode[mode]):
                    checks.that(False, f"{name} compiles in {mode} mode")
                    del by_mode[mode]
        for name, by_mode in rivals.items():
            figures[name] = compare(name, by_mode, args, checks)
            for rival in by_mode.values():
                rival.communicate()  # it ends, and frees its memory
            if args.json:
                args.json.write_text(json.dumps(figures, indent=1))
    checks.finish()


if __name__ == "__main__":
    main()
