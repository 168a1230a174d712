"""Benchmark: with ten times the images or epochs, time grows in proportion and memory by the data."""

import struct
import tempfile
from pathlib import Path

from harness import Checks, Json, bench, unpack_fashion

IMAGE_BYTES = 28 * 28


def write_repeated(source: Path, folder: Path, times: int) -> None:
    folder.mkdir()
    for path in source.iterdir():
        content = path.read_bytes()
        if path.name.startswith("train"):
            start = 16 if "images" in path.name else 8
            content = (
                content[:4] + struct.pack(">I", 60_000 * times) + content[8:start] + content[start:] * times
            )
        (folder / path.name).write_bytes(content)


def main() -> None:
    checks = Checks()
    with tempfile.TemporaryDirectory() as scratch:
        raw = unpack_fashion(Path(scratch)) / "FashionMNIST" / "raw"
        write_repeated(raw, Path(scratch, "large"), 10)

        def run(data: Path, epochs: int) -> Json:
            job = {"model": "lenet", "engine": "tuned", "device": "cpu", "lr": 0.02}
            summary: Json = bench(data=data, epochs=epochs, **job)["summary"]
            return summary

        usual = run(raw, 3)
        for what, larger, data_bytes in (
            ("600,000 images", run(Path(scratch, "large"), 3), 540_000 * IMAGE_BYTES),
            ("ten times the epochs", run(raw, 30), 0),
        ):
            checks.at_most(f"{what}, times as long", larger["train_s"] / usual["train_s"], 12.5)
            growth = larger["peak_memory_bytes"] - usual["peak_memory_bytes"] - data_bytes
            checks.at_most(f"{what}, MiB of growth beyond the pixels", growth / 2**20, 32)
    checks.finish()


if __name__ == "__main__":
    main()
