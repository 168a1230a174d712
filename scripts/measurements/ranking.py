"""Benchmark: a ranking against SciPy's arithmetic, and how long fifty files take."""

import argparse
import itertools
import json
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy
import scipy.stats
from harness import BENCH, Checks, copies_over_time, flags, run_for_json


def measure(folder: Path) -> list[Path]:
    setups = [([], 2, 0.2), ([], 1, 0.12), (["taskset", "-c", "0"], 2, 0.09)]
    files = [folder / f"{number}.json" for number in range(len(setups))]
    for (prefix, threads, price), file in zip(setups, files, strict=True):
        job = flags(device="cpu", threads=threads, price=price, label=file.stem, quiet=True, json=file)
        subprocess.run([*prefix, BENCH, "suite", *job], check=True)
    return files


def log_rounds(file: Path, by_money: bool) -> tuple[str, list[float]]:
    runs = json.loads(file.read_text())["runs"]
    rounds: dict[int, list[float]] = {}
    for run in runs:
        speed = run["summary"]["samples_per_s"]
        rounds.setdefault(run["repeat"], []).append(speed * 3600 / run["price"] if by_money else speed)
    return runs[0]["spec"]["label"], [float(numpy.log(values).mean()) for values in rounds.values()]


def check_places(files: list[Path], checks: Checks) -> None:
    ranking = run_for_json([BENCH, "compare", *map(str, files), "--format", "json"])[0]["rankings"][0]
    for name in ("speed", "money"):
        logs = dict(log_rounds(file, name == "money") for file in files)
        order = sorted(logs, key=lambda label: -numpy.mean(logs[label]))
        pairs = list(itertools.combinations(order, 2))
        apart = [
            (a, b)
            for a, b in pairs
            if scipy.stats.ttest_ind(logs[a], logs[b], equal_var=False).pvalue < 0.05 / len(pairs)
        ]
        for label, place in zip(order, ranking[name], strict=True):
            values = logs[label]
            interval = scipy.stats.t.interval(
                0.95, len(values) - 1, numpy.mean(values), scipy.stats.sem(values)
            )
            figures = numpy.exp([numpy.mean(values), *interval])
            places = [1 + sum(b == label for _, b in apart), len(order) - sum(a == label for a, _ in apart)]
            checks.that(
                (place["machine"], place["places"]) == (label, places)
                and numpy.allclose([place["value"], *place["interval"]], figures, rtol=1e-9),
                f"by {name}, {label} has places {places} with {figures.round()}",
            )


def check_time(file: Path, checks: Checks) -> None:
    for machines in (1, 5, 50):
        copies = copies_over_time(file, 50, slower_from=30, machines=machines)
        megabytes = sum(copy.stat().st_size for copy in copies) / 1e6
        for command in (["report", "-o", str(file.with_name("page.html"))], ["compare"]):
            began = time.monotonic()
            subprocess.run([BENCH, *command, *copies], check=True, capture_output=True)
            what = f"seconds for {command[0]} of 50 files ({megabytes:.0f} MB) from {machines} machines"
            checks.at_most(what, time.monotonic() - began, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files", nargs="*", type=Path, help="of suite 1, each with a label and a price [measures three]"
    )
    args = parser.parse_args()
    checks = Checks()
    with tempfile.TemporaryDirectory() as scratch:
        files = args.files or measure(Path(scratch))
        check_places(files, checks)
        check_time(Path(shutil.copy(files[0], Path(scratch, "night.json"))), checks)
    checks.finish()


if __name__ == "__main__":
    main()
