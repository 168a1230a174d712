"""Benchmark: how often the gate of `bench ab` passes a sound change, and catches a 15% slowdown."""

import json
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness.program import BENCH, ROOT, flags

JOB = [BENCH, *flags(model="lenet", engine="tuned", data="synthetic", device="cpu", limit=6400, time=0.4)]
SLOWED = [sys.executable, "-B", str(Path(__file__).with_name("slowed.py"))]
# Runs a command, and then waits for 15% of the time that it took.
DELAYED = [
    "bash", "-c", 'a=${EPOCHREALTIME/[.,]}; "$@"; sleep $(((${EPOCHREALTIME/[.,]} - a) * 15 / 100))e-6',
    "delayed",
]  # fmt: skip


@pytest.mark.parametrize(("wanted", "least"), [("passed", 8), ("slower", 9)])
def test_ten_comparisons(wanted: str, least: int, request: pytest.FixtureRequest) -> None:
    job, slower, metric, most_s = JOB, SLOWED, None, 125
    if request.config.getoption("script"):
        fashion = request.getfixturevalue("fashion")
        job = [sys.executable, "-B", str(ROOT / "scripts/reference/train_script.py"), str(fashion)]
        slower, metric, most_s = DELAYED, "wall", 300
    sides = [shlex.join(job), shlex.join([*slower, *job] if wanted == "slower" else job)]
    options = flags(fail_slower="5%", format="json", quiet=True, metric=metric)
    outcomes, times_s = [], []
    for _ in range(10):
        began = time.monotonic()
        ended = subprocess.run([BENCH, "ab", *sides, *options], stdout=subprocess.PIPE)
        times_s.append(time.monotonic() - began)
        case = json.loads(ended.stdout)["comparisons"][0]["cases"][0]
        outcomes.append("passed" if ended.returncode == 0 else case["verdict"])
        print(f"  {case['ratio']:.3f} {outcomes[-1]} after {len(case['a'])} pairs, {times_s[-1]:.0f} s")
    assert outcomes.count(wanted) >= least
    assert max(times_s) <= most_s
