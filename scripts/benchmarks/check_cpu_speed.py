"""Benchmark: the tuned engine on a CPU in turn with PyTorch and torch.compile, and in bf16 with itself."""

import argparse
import contextlib
import functools
import json
import os
import statistics
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from check_gpu_speed import answer_of, time_rival
from check_large_speed import NOISE, Runs, in_turn, ratio
from harness import (
    BENCH,
    BUILDS,
    HUGE_PAGES,
    TUNED_MALLOC,
    Checks,
    Json,
    bench_command,
    default_threads,
    flags,
    for_compile,
    run_for_json,
)

TUNED, TUNED_BF16, EAGER_BF16 = "tuned", "tuned bf16", "eager bf16"


@dataclass(frozen=True)
class Job:
    shape: Json
    steps: int
    least_ratio: float | None = None
    least_share: float | None = None  # of the ceiling; such a job may also take no more memory than PyTorch
    least_gain_in_bf16: float = NOISE
    data: str = "synthetic"


def decoder(model: str, preset: str, batch_size: int, seq_len: int, vocab_size: int) -> Json:
    return {
        "model": model,
        "preset": preset,
        "batch_size": batch_size,
        "seq_len": seq_len,
        "vocab_size": vocab_size,
    }


JOBS = {
    "gpt2-tiny": Job(decoder("gpt2", "tiny", 12, 64, 65), 100, 1.8),
    "gpt2-mini": Job(decoder("gpt2", "mini", 8, 256, 65), 5, 1.3, 0.75, least_gain_in_bf16=1.4),
    "gpt2-124m": Job(decoder("gpt2", "124m", 2, 256, 50257), 3, 1.3, 0.75),
    "llama-135m": Job(decoder("llama", "135m", 2, 256, 49152), 3, 1.3),
    "vit-tiny": Job({"model": "vit", "preset": "tiny", "batch_size": 16}, 5, 1.3),
    "resnet50": Job({"model": "resnet50", "batch_size": 16}, 3, 1.4),
    "lenet": Job({"model": "lenet", "batch_size": 128}, 468, 5, data="fashion"),
    "resnet": Job({"model": "resnet", "batch_size": 128}, 4, 2.25, data="fashion"),
    "mlp-64": Job({"model": "mlp", "width": 64, "batch_size": 2**17}, 24, 1.8),
    "mlp-16": Job({"model": "mlp", "width": 16, "batch_size": 2**17}, 120),
    "lstm-small": Job({"model": "lstm", "preset": "small", "batch_size": 20}, 60, 1.4),
    "lstm-medium": Job({"model": "lstm", "preset": "medium", "batch_size": 20}, 10, 1.2),
}


def time_bench(job: Job, engine: str, precision: str, threads: int) -> Json:
    command = bench_command(
        engine=engine,
        precision=precision,
        device="cpu",
        threads=threads,
        data=job.data,
        steps=job.steps,
        warmup=2 + job.steps // 20,
        **job.shape,
    )
    output, memory = run_for_json(command)
    return {name: output["runs"][0]["summary"][name] for name in ("samples_per_s", "flops_per_s")} | {
        "memory": memory
    }


def start_rival(
    job: Job, python: str, threads: int, environment: dict[str, str], **more: object
) -> subprocess.Popen[str]:
    script = str(Path(__file__).with_name("pytorch_cpu.py"))
    rival = subprocess.Popen(
        [python, "-B", script, *flags(threads=threads, **job.shape, **more)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
    )
    if not answer_of(rival):
        raise SystemExit("PyTorch failed; its message is above. Without a C++ compiler, give --no_compile")
    return rival


def ceilings(threads: int) -> dict[str, float]:
    rates = run_for_json([BENCH, "devices", *flags(threads=threads, ranks=1, json="-")])[0]["devices"][0][
        "matrix"
    ]
    return {rate["precision"]: rate["flops_per_s"] for rate in rates if rate["precision"] != "fp16"}


def median_of(runs: list[Json], name: str) -> float:
    return float(statistics.median(run[name] for run in runs))


def compare(name: str, args: argparse.Namespace, in_bf16: bool, checks: Checks) -> Runs:
    job = JOBS[name]
    contenders: dict[str, Callable[[], Json]] = {}
    if in_bf16:
        contenders[EAGER_BF16] = lambda: time_bench(job, "eager", "bf16", args.threads)
        contenders[TUNED_BF16] = lambda: time_bench(job, "tuned", "bf16", args.threads)
    contenders[TUNED] = lambda: time_bench(job, "tuned", "fp32", args.threads)
    setups: dict[str, tuple[str, Json]] = {build: (python, {}) for build, python in BUILDS.items()}
    if not args.no_compile:
        setups |= {f"{build}, compiled": (python, {"compile": True}) for build, python in BUILDS.items()}
    with contextlib.ExitStack() as stack:
        for setup, (python, more) in setups.items():
            environment = TUNED_MALLOC | HUGE_PAGES | for_compile(python)
            rival = stack.enter_context(start_rival(job, python, args.threads, environment, **more))
            contenders[setup] = functools.partial(time_rival, rival, job.steps)
        runs = in_turn(name, contenders, args.rounds)
    speed = ratio(runs, TUNED, max(setups, key=lambda setup: median_of(runs[setup], "samples_per_s")))
    if job.least_ratio:
        checks.at_least(f"{name} over the fastest PyTorch", speed, job.least_ratio)
    if in_bf16:
        checks.at_least(f"{name} in bf16 over fp32", ratio(runs, TUNED_BF16, TUNED), job.least_gain_in_bf16)
        checks.at_least(f"{name} in bf16 over eager", ratio(runs, TUNED_BF16, EAGER_BF16), 1)
    if job.least_share:
        # glibc's usual settings take the least memory.
        with start_rival(job, BUILDS["PyTorch"], args.threads, {}) as rival:
            runs["PyTorch, usual malloc"] = [time_rival(rival, 1)]
        leanest = min(runs[setup][-1]["memory"] for setup in [*setups, "PyTorch, usual malloc"])
        checks.at_most(
            f"{name}, memory over the leanest PyTorch's",
            max(run["memory"] for run in runs[TUNED]) / leanest,
            1,
        )
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", default=",".join(JOBS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, help="[bench's default]")
    parser.add_argument("--no_compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--no_bf16", action="store_true", help="leave out bf16")
    parser.add_argument("--json", type=Path, help="save every run's figures")
    args = parser.parse_args()
    if unknown := set(args.jobs.split(",")) - set(JOBS):
        parser.error(f"there is no job {min(unknown)}; choose from {', '.join(JOBS)}")
    args.threads = args.threads or default_threads()
    checks = Checks()
    figures = {}
    in_bf16 = not args.no_bf16 and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    # A ceiling is what the machine does undisturbed, so it is the best of those measured between the jobs.
    ceiling = ceilings(args.threads)
    for name in args.jobs.split(","):
        figures[name] = compare(name, args, in_bf16, checks)
        ceiling = {
            precision: max(rate, ceiling[precision]) for precision, rate in ceilings(args.threads).items()
        }
        if args.json:
            args.json.write_text(json.dumps({"ceilings": ceiling, "jobs": figures}, indent=1))

    print(
        "\nCeilings: " + ", ".join(f"{rate / 1e9:,.0f} GFLOP/s in {name}" for name, rate in ceiling.items())
    )
    for name, runs in figures.items():
        shares = {
            precision: median_of(runs[contender], "flops_per_s") / ceiling[precision]
            for precision, contender in (("fp32", TUNED), ("bf16", TUNED_BF16))
            if contender in runs
        }
        print(
            f"  {name:16} " + ", ".join(f"{share:.0%} in {precision}" for precision, share in shares.items())
        )
        if least := JOBS[name].least_share:
            checks.at_least(f"{name}, share of the ceiling", shares["fp32"], least)
    checks.finish()


if __name__ == "__main__":
    main()
