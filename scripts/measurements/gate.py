"""Benchmark: how often the gate of `bench ab` passes a sound change, and catches a 15% slowdown."""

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


def gate_outcomes(
    job: list[str], candidate: list[str], trials: int, **more: object
) -> tuple[list[str], float]:
    """For each trial "passed", or the verdict with which it failed; and how long the longest took."""
    outcomes = []
    longest_s = 0.0
    for _ in range(trials):
        began = time.monotonic()
        options = flags(fail_slower="5%", format="json", quiet=True, **more)
        command = [BENCH, "ab", shlex.join(job), shlex.join(candidate), *options]
        finished = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        took_s = time.monotonic() - began
        case = json.loads(finished.stdout)["comparisons"][0]["cases"][0]
        outcomes.append("passed" if finished.returncode == 0 else case["verdict"])
        print(
            f"  {case['ratio']:.3f} {outcomes[-1]} after {len(case['a'])} pairs, {took_s:.0f} s", flush=True
        )
        longest_s = max(longest_s, took_s)
    return outcomes, longest_s


def check_gate(job: list[str], slower: list[str], most_s: float, checks: Checks, **more: object) -> None:
    same, longest_same_s = gate_outcomes(job, job, 10, **more)
    checks.at_least("passes against itself in 10", same.count("passed"), 8)
    slowed, longest_s = gate_outcomes(job, [*slower, *job], 10, **more)
    checks.at_least("slowdowns caught in 10", slowed.count("slower"), 9)
    checks.at_most("seconds for the longest comparison", max(longest_s, longest_same_s), most_s)


def main() -> None:
    if sys.argv[1:2] == ["--slowed"]:
        run_slowed(0.15, sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--script", action="store_true", help="gate a Python training script by its wall time"
    )
    checks = Checks()
    if parser.parse_args().script:
        script = str(Path(__file__).with_name("train_script.py"))
        with tempfile.TemporaryDirectory() as folder:
            job = [sys.executable, "-B", script, str(unpack_fashion(Path(folder)))]
            check_gate(job, DELAYED, 300, checks, metric="wall")
    else:
        check_gate(JOB, SLOWED, 125, checks)
    checks.finish()


if __name__ == "__main__":
    main()
