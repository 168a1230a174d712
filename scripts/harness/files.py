"""Writes the files that bench is given."""

import datetime
import gzip
import json
import subprocess
from pathlib import Path

from harness.program import BENCH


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
