"""Runs everything that needs a GPU, within a time limit, and writes one folder of results."""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from harness import BENCH, Checks, bench, flags

TOTAL_S = 470


def usable_gpus() -> int:
    run = bench(model="lenet", data="synthetic", device="cuda:all", independent=True, steps=1, warmup=0)
    return int(run["spec"]["ranks"])


def stages(args: argparse.Namespace) -> list[tuple[str, list[str], int]]:
    """A name, a command and its time limit. The most telling come first."""
    out: Path = args.out
    gpu = args.device != "cpu"
    job = flags(device=args.device, data="fashion", quiet=True)
    short = flags(model="resnet,lenet", time=1) if gpu else flags(model="lenet", steps=2)
    precisions = "fp32,tf32,bf16,fp16" if gpu else "fp32,bf16,fp16"
    tests = ["env", f"BENCH_TEST_DEVICE={args.device}"] if gpu else []
    speed = flags(device=args.device, rounds=1, compile=True, models="lenet,resnet" if gpu else "lenet")

    def peer(script: str, *words: str) -> list[str]:
        return [sys.executable, "-B", str(Path(__file__).with_name(script)), *words]

    profile = flags(model="resnet" if gpu else "lenet", depth=2, ops=True, trace=out / "trace.json")
    sweep = flags(engine="eager,tuned", precision=precisions, json=out / "precisions.json")
    others = flags(
        model="lstm,mlp,image,pinn,nerf",
        data="synthetic",
        engine="eager,tuned",
        time=0.5,
        json=out / "models.json",
    )
    functions = flags(builtin="1e3", batch_size="1,32768", time=0.2, json=out / "functions.json")
    # On one GPU a second rank cannot be had, and the device tests run NCCL with one.
    count = usable_gpus() if gpu else 2
    ranks = flags(
        device="cuda:all" if gpu else "cpu",
        ranks=f"1,{count}",
        scaling="weak",
        engine="tuned",
        json=out / "ranks.json",
    )
    both = flags(device=args.device, ranks_device="cuda:0+1" if gpu and count > 1 else "cpu")
    return [
        ("devices", [BENCH, "devices", *flags(json=out / "devices.json")], 40),
        ("device tests", [*tests, args.tests, "--gtest_filter=Accelerator*"], 120),
        ("verify", [BENCH, "verify", *flags(device=args.device)], 60),
        ("engines and precisions", [BENCH, *job, *short, *sweep], 130),
        ("the other models", [BENCH, *flags(device=args.device, quiet=True), *others], 60),
        ("functions", [BENCH, "function", *flags(device=args.device, quiet=True), *functions], 60),
        ("ranks", [BENCH, *job, *short, *ranks], 70),
        ("profile", [BENCH, "profile", *job, *profile, *flags(steps=40, json=out / "profile.json")], 40),
        ("the other models and two ranks as PyTorch", peer("check_workloads.py", *both), 90),
        ("beside PyTorch", peer("check_speed.py", *speed, *flags(no_targets=True)), 240),
        ("the same training as PyTorch", peer("check_parity.py", *flags(device=args.device)), 120),
    ]


def run_stage(command: list[str], limit_s: float) -> tuple[bool, str]:
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as child:
        try:
            output = child.communicate(timeout=limit_s)[0]
        except (subprocess.TimeoutExpired, KeyboardInterrupt) as reason:
            os.killpg(child.pid, signal.SIGKILL)
            if isinstance(reason, KeyboardInterrupt):
                raise SystemExit(130) from None
            output = child.communicate()[0] + f"\nstopped at its limit of {limit_s:.0f} s\n"
    return child.returncode == 0, output


def main() -> None:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="cuda:N, or cpu to rehearse")
    parser.add_argument("--out", type=Path, default=Path("gpu-results"))
    parser.add_argument("--only", default="", help="the stages with this in their names")
    parser.add_argument("--tests", required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    args.device = (
        "cuda:0" if args.device in ("cuda", "gpu") else args.device
    )  # a numbered GPU never falls back
    deadline = time.monotonic() + TOTAL_S
    usable, why = run_stage([BENCH, *flags(model="lenet", data="synthetic", device=args.device, steps=1)], 90)
    if not usable:
        print(why.strip(), file=sys.stderr)
        raise SystemExit(2)

    args.out.mkdir(parents=True, exist_ok=True)
    checks = Checks()
    with (args.out / "log.txt").open("w") as log:
        for name, command, limit_s in stages(args):
            began = time.monotonic()
            if args.only not in name:
                continue
            if deadline - began < limit_s / 3:
                print(f"not run, for lack of time: {name}; run it with --only '{name}'", flush=True)
                continue
            passed, output = run_stage(command, max(0.0, min(limit_s, deadline - began)))
            print(f"== {name}: {'ok' if passed else 'FAILED'}\n{output}", file=log, flush=True)
            checks.that(passed, f"{name} ({time.monotonic() - began:.0f} s)")
    print(f"Results for {args.device} are in {args.out}; start with log.txt.")
    checks.finish()


if __name__ == "__main__":
    main()
