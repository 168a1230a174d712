"""Benchmark: what profiling and saving cost, and how long verify and the suites take."""

import re
import tempfile
from pathlib import Path

import pytest

from harness.program import bench, captured, flags, seconds_for, share_outside_rows

PROFILES = [
    ("lenet", "eager", 400),
    ("lenet", "tuned", 1200),
    ("resnet", "eager", 24),
    ("resnet", "tuned", 12),
]


@pytest.mark.only("profiles")
@pytest.mark.parametrize(("model", "engine", "steps"), PROFILES)
def test_profile(model: str, engine: str, steps: int) -> None:
    run = bench("profile", model=model, engine=engine, data="synthetic", device="cpu", steps=steps)
    assert share_outside_rows(run) <= 0.03
    assert abs(run["profile"]["overhead"]) <= 0.05


@pytest.mark.only("durations")
@pytest.mark.parametrize(("command", "limit_s"), [("verify", 60), ("suite --quick", 15), ("suite", 180)])
def test_duration(command: str, limit_s: float) -> None:
    assert seconds_for(*command.split(), "--device", "cpu") <= limit_s


@pytest.mark.only("saving")
def test_share_of_saving_in_1000_cases() -> None:
    with tempfile.TemporaryDirectory(dir=".") as scratch:  # on a disk, which the temporary folder may not be
        job = flags(model="lenet", engine="tuned", data="synthetic", device="cpu", threads=1)
        sweep = flags(limit=1000, steps=3, warmup=0, batch_size="1:1000", json=Path(scratch) / "sweep.json")
        log = captured(*job, *sweep, check=True).stderr
    total_s, saving_s = re.findall(r"took ([\d.]+) s, of which saving took ([\d.]+) s", log)[0]
    print(f"they took {total_s} s")
    assert float(saving_s) / float(total_s) <= 0.05
