"""Benchmark: what profiling and saving cost, and how long verify and the suites take."""

import argparse
import re
import subprocess
import tempfile
import time
from pathlib import Path

from harness import BENCH, Checks, bench, flags


def check_profiles(checks: Checks) -> None:
    for model, engine, steps in [
        ("lenet", "eager", 400),
        ("lenet", "tuned", 1200),
        ("resnet", "eager", 24),
        ("resnet", "tuned", 12),
    ]:
        run = bench("profile", model=model, engine=engine, data="synthetic", device="cpu", steps=steps)
        rows_s = sum(
            row["forward_s"] + row["backward_s"] for row in run["layers"] if row["name"] != "unattributed"
        )
        checks.at_most(
            f"{model} {engine}, share outside the rows", abs(1 - rows_s / run["profile"]["step_s"]), 0.03
        )
        checks.at_most(f"{model} {engine}, overhead", abs(run["profile"]["overhead"]), 0.05)


def check_durations(checks: Checks) -> None:
    for words, limit_s in [(["verify"], 60), (["suite", "--quick"], 15), (["suite"], 180)]:
        began = time.monotonic()
        subprocess.run([BENCH, *words, "--device", "cpu"], check=True)
        checks.at_most(f"seconds for bench {' '.join(words)}", time.monotonic() - began, limit_s)


def check_saving(checks: Checks) -> None:
    with tempfile.TemporaryDirectory(dir=".") as scratch:  # on a disk, which the temporary folder may not be
        job = flags(
            model="lenet",
            engine="tuned",
            data="synthetic",
            device="cpu",
            limit=1000,
            steps=3,
            warmup=0,
            threads=1,
        )
        command = [BENCH, *job, *flags(batch_size="1:1000", json=Path(scratch) / "sweep.json")]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    times = re.search(r"took ([\d.]+) s, of which saving took ([\d.]+) s", log)
    assert times is not None
    checks.at_most(f"share of saving in 1,000 cases ({times[1]} s)", float(times[2]) / float(times[1]), 0.05)


def main() -> None:
    parts = {"profiles": check_profiles, "durations": check_durations, "saving": check_saving}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    checks = Checks()
    for name, check in parts.items():
        if only in (None, name):
            check(checks)
    checks.finish()


if __name__ == "__main__":
    main()
