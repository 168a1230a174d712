"""Benchmark: a ranking against SciPy's arithmetic, and how long fifty files take."""

import itertools
import json
import shutil
import subprocess
from pathlib import Path

import numpy
import pytest
import scipy.stats

from harness.files import copies_over_time
from harness.program import BENCH, captured, flags, seconds_for


@pytest.fixture(scope="module")
def files(folder: Path, pytestconfig: pytest.Config) -> list[Path]:
    if given := pytestconfig.getoption("files"):
        return list(given)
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


@pytest.mark.parametrize("name", ["speed", "money"])
def test_places(name: str, files: list[Path]) -> None:
    ranking = json.loads(captured("compare", *files, "--format", "json", check=True).stdout)["rankings"][0]
    logs = dict(log_rounds(file, name == "money") for file in files)
    order = sorted(logs, key=lambda label: -numpy.mean(logs[label]))
    p_values = {
        (a, b): scipy.stats.ttest_ind(logs[a], logs[b], equal_var=False).pvalue
        for a, b in itertools.combinations(order, 2)
    }
    apart = [pair for pair, p_value in p_values.items() if p_value < 0.05 / len(p_values)]
    for label, place in zip(order, ranking[name], strict=True):
        values = logs[label]
        interval = scipy.stats.t.interval(0.95, len(values) - 1, numpy.mean(values), scipy.stats.sem(values))
        places = [1 + sum(b == label for _, b in apart), len(order) - sum(a == label for a, _ in apart)]
        assert (place["machine"], place["places"]) == (label, places)
        figures = numpy.exp([numpy.mean(values), *interval])
        assert numpy.allclose([place["value"], *place["interval"]], figures, rtol=1e-9)


@pytest.mark.parametrize("machines", [1, 5, 50])
def test_seconds_for_fifty_files(machines: int, files: list[Path], tmp_path: Path) -> None:
    copies = copies_over_time(Path(shutil.copy(files[0], tmp_path / "night.json")), 50, 30, machines)
    print(f"{sum(copy.stat().st_size for copy in copies) / 1e6:.0f} MB")
    assert seconds_for("report", "-o", tmp_path / "page.html", *copies) <= 2
    assert seconds_for("compare", *copies) <= 2
