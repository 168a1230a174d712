"""Writes a job's files that need PyTorch: `archive FILE FLAGS`, or `pictures FOLDER COUNT`.

The flags are those of benchmarks.pytorch.
"""

import shutil
import sys
from pathlib import Path

import torch
from torch import nn

from benchmarks.pytorch import arguments
from reference.architectures import example_for
from reference.photos import photo


def write_pictures(count: int, folder: Path) -> None:
    """Class folders of JPEGs, and a model that does next to nothing with them."""
    for number in range(64):
        photo(500, 375).save(folder / f"{number}.JPEG", quality=90)
    for number in range(count + 2):
        place = folder / ("train" if number > 1 else "val") / str(number % 2)
        place.mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / f"{number % 64}.JPEG", place / f"{number}.JPEG")
    idle = nn.Sequential(nn.AvgPool2d(1, 112), nn.Flatten(), nn.Linear(12, 2))
    torch.jit.script(idle).save(f"{folder}/idle.pt")


if __name__ == "__main__":
    kind, path, *words = sys.argv[1:]
    torch.manual_seed(0)
    if kind == "archive":
        example_for(arguments(words)).export(Path(path))
    else:
        write_pictures(int(words[0]), Path(path))
