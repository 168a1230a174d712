"""Benchmark: with ten times the images or epochs, time grows in proportion and memory by the data."""

import struct
from pathlib import Path

import pytest

from harness.program import bench, flags, seconds_for

IMAGE_BYTES = 28 * 28


def with_images_repeated(source: Path, folder: Path, times: int) -> Path:
    for path in source.iterdir():
        content = path.read_bytes()
        if path.name.startswith("train"):
            start, count = 16 if "images" in path.name else 8, struct.pack(">I", 60_000 * times)
            content = content[:4] + count + content[8:start] + content[start:] * times
        (folder / path.name).write_bytes(content)
    return folder


def test_200000_epochs_against_20000(tmp_path: Path) -> None:
    """Epochs of one tiny step, so that what is done for each epoch is most of the time."""
    job = flags(model="mlp", width=8, depth=1, engine="tuned", device="cpu", threads=1, limit=4, batch_size=4)

    def seconds(epochs: int) -> dict[str, float]:
        commands = {
            "a run": [*job, *flags(epochs=epochs, format="classic", json=f"{epochs}.json")],
            "export": ["export", f"{epochs}.json", "--format", "classic"],
            "report": ["report", f"{epochs}.json"],
        }
        return {name: seconds_for(*words, cwd=tmp_path) for name, words in commands.items()}

    few, many = seconds(20_000), seconds(200_000)
    for name in few:
        assert many[name] / few[name] <= 12.5, name


@pytest.mark.parametrize(("times", "epochs"), [(10, 3), (1, 30)], ids=["images", "epochs"])
def test_ten_times_as_many(times: int, epochs: int, fashion: Path, tmp_path: Path) -> None:
    raw = fashion / "FashionMNIST/raw"
    job = {"model": "lenet", "engine": "tuned", "device": "cpu", "lr": 0.02}
    usual = bench(data=raw, epochs=3, **job)["summary"]
    larger = bench(data=with_images_repeated(raw, tmp_path, times), epochs=epochs, **job)["summary"]
    assert larger["train_s"] / usual["train_s"] <= 12.5
    growth = larger["peak_memory_bytes"] - usual["peak_memory_bytes"] - (times - 1) * 60_000 * IMAGE_BYTES
    assert growth / 2**20 <= 32
