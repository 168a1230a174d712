"""Benchmark: how often the gate of `bench ab` cries wolf, and how often it catches a 15% slowdown."""

import argparse
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import BENCH, Checks, flags, unpack_fashion

JOB = [BENCH, *flags(model="lenet", engine="tuned", data="synthetic", device="cpu", limit=6400, time=0.4)]
PERIOD_S = 0.04
SLOWED = [sys.executable, "-B", __file__, "--slowed"]
# Runs a command, and then waits for 15% of the time that it took.
DELAYED = [
    "bash", "-c", 'a=${EPOCHREALTIME/[.,]}; "$@"; sleep $(((${EPOCHREALTIME/[.,]} - a) * 15 / 100))e-6',
    "delayed",
]  # fmt: skip


def run_slowed(share: float, command: list[str]) -> None:
    """Runs the command with its processes stopped for `share` of the time, too briefly for a pause."""
    with subprocess.Popen(command, start_new_session=True) as child:
        while child.poll() is None:
            os.killpg(child.pid, signal.SIGSTOP)
            time.sleep(share * PERIOD_S)
            os.killpg(child.pid, signal.SIGCONT)
            time.sleep((1 - share) * PERIOD_S)
    sys.exit(child.returncode)


def gate_failures(
    job: list[str], candidate: list[str], trials: int, budget_s: float, **more: object
) -> tuple[int, float]:
    """How many of the trials fail the gate, and how long the longest takes."""
    failures = 0
    longest_s = 0.0
    for _ in range(trials):
        began = time.monotonic()
        options = flags(fail_slower="5%", budget=budget_s, format="json", quiet=True, **more)
        command = [BENCH, "ab", shlex.join(job), shlex.join(candidate), *options]
        finished = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        took_s = time.monotonic() - began
        case = json.loads(finished.stdout)["comparisons"][0]["cases"][0]
        print(
            f"  {case['ratio']:.3f} {case['verdict']} after {len(case['a'])} pairs, {took_s:.0f} s",
            flush=True,
        )
        failures += finished.returncode == 3 and case["verdict"] == "slower"
        longest_s = max(longest_s, took_s)
    return failures, longest_s


def check_script(budget_s: float, checks: Checks) -> None:
    with tempfile.TemporaryDirectory() as folder:
        job = [
            sys.executable,
            "-B",
            str(Path(__file__).with_name("train_script.py")),
            str(unpack_fashion(Path(folder))),
        ]
        caught, _ = gate_failures(job, [*DELAYED, *job], 10, budget_s, metric="wall")
        checks.at_least("slowdowns caught in 10", caught, 9)
        checks.at_most("false alarms in 10", gate_failures(job, job, 10, budget_s, metric="wall")[0], 0)


def main() -> None:
    if sys.argv[1:2] == ["--slowed"]:
        run_slowed(0.15, sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=115, help="seconds for each comparison with itself")
    parser.add_argument(
        "--script", action="store_true", help="gate a Python training script by its wall time"
    )
    args = parser.parse_args()
    checks = Checks()
    if args.script:
        check_script(args.budget, checks)
        checks.finish()
    caught, longest_s = gate_failures(JOB, [*SLOWED, *JOB], 10, 115)
    checks.at_least("slowdowns caught in 10", caught, 9)
    alarms, longest_same_s = gate_failures(JOB, JOB, 20, args.budget)
    checks.at_most("false alarms in 20", alarms, 1)
    checks.at_most("seconds for the longest comparison", max(longest_s, longest_same_s), 120)
    checks.finish()


if __name__ == "__main__":
    main()
