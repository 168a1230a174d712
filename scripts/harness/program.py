"""Runs bench and keeps score. Imports no PyTorch, so that a benchmark's own process stays small and idle."""

import datetime
import gzip
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

BENCH = os.environ.get("BENCH_PROGRAM", "build/bench")
Json = dict[str, Any]
FIGURE = "=> "  # starts a line that gpu-check's summary repeats
# What bench sets for itself. PyTorch's best set-ups get it too.
TUNED_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
# And what its tuned engine has, on top of that.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
# The builds of PyTorch that a speed is set against. Which is the fastest depends on the CPU and the model.
BUILDS = {"PyTorch": sys.executable}
if "BENCH_OPENBLAS_PYTHON" in os.environ:
    BUILDS["PyTorch on OpenBLAS"] = os.environ["BENCH_OPENBLAS_PYTHON"]


def for_compile(python: str = sys.executable) -> dict[str, str]:
    """conda's PyTorch has Sleef apart. Unless that is loaded, torch.compile's probe for vector instructions
    fails, and it silently writes scalar code at half the speed."""
    sleef = Path(python).parents[1] / "lib" / "libsleef.so"
    return {"LD_PRELOAD": str(sleef)} if sleef.exists() else {}


def flags(**values: object) -> list[str]:
    words: list[str] = []
    for name, value in values.items():
        words += [f"--{name}"] if value is True else [f"--{name}", str(value)]
    return words


def run_for_json(command: Sequence[str], environment: dict[str, str] | None = None) -> tuple[Json, int]:
    """The command's JSON output, and the peak resident bytes of its largest process."""
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env={**os.environ, **(environment or {})}
    ) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {' '.join(command)}")
    return json.loads(output), usage.ru_maxrss * 1024


def run_fastest_build(
    script: str, environment: dict[str, str] | None = None, **values: object
) -> tuple[Json, int]:
    """Runs a script of this folder under each of the BUILDS, and gives the fastest run and its memory."""
    words = ["-B", str(Path(__file__).with_name(script)), *flags(**values)]
    runs = [
        run_for_json([python, *words], for_compile(python) | (environment or {}))
        for python in BUILDS.values()
    ]
    return max(runs, key=lambda run: run[0]["samples_per_s"])


def bench_command(*words: str, **values: object) -> list[str]:
    return [BENCH, *words, *flags(**values), "--quiet", "--json", "-"]


def bench(*words: str, **values: object) -> Json:
    """One run's result. Its weights are at `save`, where bench would keep earlier ones if the loss rose."""
    if "save" in values and values["save"] != values.get("init"):
        Path(str(values["save"])).unlink(missing_ok=True)
    run: Json = run_for_json(bench_command(*words, **values))[0]["runs"][0]
    return run


def faults_of(run: Json) -> list[str]:
    """The warnings after which its speed is not the one that was wanted."""
    return sorted({note["code"] for note in run["notes"]} & {"exceeds_peak", "paused", "kernel_fault"})


def default_threads() -> int:
    return int(
        bench(model="lenet", data="synthetic", device="cpu", limit=1, steps=1, warmup=0)["spec"]["threads"]
    )


def unpack_fashion(folder: Path) -> Path:
    """Lays Fashion-MNIST out under `folder` as torchvision does, and returns `folder`."""
    raw = folder / "FashionMNIST" / "raw"
    raw.mkdir(parents=True)
    listing = subprocess.run(
        [BENCH, "data", "fetch", "fashion"], stdout=subprocess.PIPE, text=True, check=False
    )
    if listing.returncode != 0:
        raise SystemExit(listing.returncode)
    for line in listing.stdout.splitlines():
        path = Path(line.split(maxsplit=2)[2])
        content = path.read_bytes()
        name = path.name.removesuffix(".gz").replace(".idx", "-idx")
        (raw / name).write_bytes(gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content)
    return folder


def copies_over_time(path: Path, count: int, slower_from: int, machines: int = 1) -> list[Path]:
    """As if measured each night from 1 January 2026, on `machines` in turn. Later ones are 30% slower."""
    result = json.loads(path.read_text())
    steady = {run["case_id"]: run["summary"]["samples_per_s"] for run in result["runs"]}
    speeds = [steady[run["case_id"]] * (1 + run["repeat"] / 100) for run in result["runs"]]
    copies = []
    for night in range(count):
        for run, speed in zip(result["runs"], speeds, strict=True):
            run["date"] = f"{datetime.date(2026, 1, 1) + datetime.timedelta(night)}T03:00:00Z"
            run["run_id"] += "n"
            run["summary"]["samples_per_s"] = (
                speed * (1 + night % 3 / 100) * (0.7 if night >= slower_from else 1)
            )
            if machines > 1:
                run["spec"]["label"] = f"machine {night % machines}"
        copies.append(path.with_stem(f"{path.stem}-{night}"))
        copies[-1].write_text(json.dumps(result, separators=(",", ":")))
    return copies


def use_setup_cache() -> None:
    """For a check that builds: in CI, scripts/measure hides the cache with the compilers and libraries."""
    if "BENCH_SETUP_CACHE" in os.environ:
        os.environ["BENCH_CACHE"] = os.environ["BENCH_SETUP_CACHE"]


class Checks:
    def __init__(self) -> None:
        self.passed = 0
        self.failed = 0

    def that(self, holds: bool, text: str) -> None:
        self.passed += holds
        self.failed += not holds
        print(f"{'ok  ' if holds else 'FAIL'} {text}", flush=True)

    def at_most(self, what: str, value: float, limit: float) -> None:
        self.that(value <= limit, f"{what}: {value:.3g} (at most {limit:g})")

    def at_least(self, what: str, value: float, limit: float) -> None:
        self.that(value >= limit, f"{what}: {value:.4g} (at least {limit:g})")

    def finish(self) -> None:
        print(f"{self.passed} passed, {self.failed} failed")
        raise SystemExit(1 if self.failed else 0)
