"""Benchmark: how quickly `bench plan` answers, and how well one run on a CPU predicts other shapes."""

import json
import statistics
from pathlib import Path

import pytest

from harness.program import FIGURE, Json, bench, captured, flags, seconds_for

ROUNDS = 3
# What is measured, and then what is predicted from it.
SHAPES: dict[str, tuple[Json, list[Json]]] = {
    "llama-tiny": (
        dict(model="llama", preset="tiny", batch_size=12),
        [dict(seq_len=256, num_layers=8), dict(seq_len=32, num_layers=12), dict(seq_len=1024, num_layers=2)],
    ),
    "gpt2-mini": (
        dict(model="gpt2", preset="mini", dropout=0, batch_size=4, seq_len=128, num_layers=3),
        [dict(seq_len=512, num_layers=6), dict(seq_len=64, num_layers=8)],
    ),
    "llama-135m": (
        dict(model="llama", batch_size=2, seq_len=128, num_layers=4),
        [dict(seq_len=512, num_layers=2), dict(seq_len=64, num_layers=16)],
    ),
}


def test_it_answers_in_under_a_second() -> None:
    words = flags(model="llama", preset="8b", tokens="1B", price=2.5)
    seconds = statistics.median(seconds_for("plan", *words) for _ in range(5))
    assert seconds <= 1


@pytest.mark.parametrize("model", SHAPES)
def test_one_run_predicts_other_lengths_and_depths(model: str, engine: str, tmp_path: Path) -> None:
    """The run is measured again in each round, since a shared machine's speed drifts."""
    measured, others = SHAPES[model]
    job = dict(data="synthetic", device="cpu", engine=engine, time=1.5, warmup=1)
    ratios: list[list[float]] = [[] for _ in others]
    for _ in range(ROUNDS):
        seconds_for(*flags(json=tmp_path / "run.json", **job, **measured))
        for shape, found in zip(others, ratios, strict=True):
            words = flags(format="json", lora=0, checkpointing="off", **{"from": tmp_path / "run.json"})
            (plan,) = json.loads(captured("plan", *words, *flags(**measured | shape)).stdout)["plans"]
            found.append(bench(**job, **measured | shape)["summary"]["tokens_per_s"] / plan["tokens_per_s"])
    medians = [statistics.median(found) for found in ratios]
    print(f"\n{FIGURE}{model}, {engine}: predicted over measured time", *(f"{one:.2f}" for one in medians))
    error = max(abs(one - 1) for one in medians)
    assert error <= 0.25
