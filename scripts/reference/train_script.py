"""A training script as anyone might write it, for `bench ab --metric`: train_script.py FASHION_FOLDER."""

import sys
import time
from pathlib import Path

import torch
from torch import nn

BATCH, STEPS = 128, 50


def read(name: str, header: int) -> torch.Tensor:
    content = Path(sys.argv[1], "FashionMNIST", "raw", name).read_bytes()
    return torch.frombuffer(bytearray(content), dtype=torch.uint8, offset=header)


images = read("train-images-idx3-ubyte", 16).view(-1, 1, 28, 28)
labels = read("train-labels-idx1-ubyte", 8).long()
model = nn.Sequential(
    nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2),
    nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2),
    nn.Flatten(), nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 10),
)  # fmt: skip
torch.set_num_threads(1)
began = time.perf_counter()
for step, batch in enumerate(torch.randperm(len(images)).split(BATCH)[:STEPS], 1):
    model.zero_grad()
    loss = nn.functional.cross_entropy(model(images[batch] / 255), labels[batch])
    loss.backward()
    with torch.no_grad():  # torch.optim takes longer to import than this takes to train
        for weight in model.parameters():
            weight.sub_(weight.grad, alpha=0.05)  # type: ignore[arg-type]
    speed = step * BATCH / (time.perf_counter() - began)
    print(
        f"step {step} of {STEPS}: loss {loss.item():.3f}, {speed:,.1f} samples/s", end="\r", file=sys.stderr
    )
