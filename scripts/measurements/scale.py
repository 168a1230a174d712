"""Benchmark: with ten times the images or epochs, time grows in proportion and memory by the data."""

import struct
import subprocess
import tempfile
import time
from pathlib import Path

from harness import BENCH, Checks, Json, bench, flags, unpack_fashion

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


def check_many_epochs(folder: Path, checks: Checks) -> None:
    """Epochs of one tiny step, so that what is done for each epoch is most of the time."""
    job = flags(model="mlp", width=8, depth=1, engine="tuned", device="cpu", threads=1, limit=4, batch_size=4)

    def seconds(epochs: int) -> dict[str, float]:
        commands = {
            "a run": [*job, *flags(epochs=epochs, format="classic", json=f"{epochs}.json")],
            "export": ["export", f"{epochs}.json", "--format", "classic"],
            "report": ["report", f"{epochs}.json"],
        }
        times = {}
        for name, words in commands.items():
            began = time.monotonic()
            subprocess.run([Path(BENCH).resolve(), *words], cwd=folder, capture_output=True, check=True)
            times[name] = time.monotonic() - began
        return times

    few, many = seconds(20_000), seconds(200_000)
    for name in few:
        checks.at_most(
            f"{name} of 200,000 epochs against 20,000, times as long", many[name] / few[name], 12.5
        )


def main() -> None:
    checks = Checks()
    with tempfile.TemporaryDirectory() as scratch:
        check_many_epochs(Path(scratch), checks)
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
