"""Check: bench plan's memory is within 8% of the dry GPU's for random decoders, and what it says fits does.

MEMORY_SEED and MEMORY_COUNT choose the cases.
"""

import itertools
import json
import math
import os
import random
import statistics
import subprocess

import pytest

from harness.program import FIGURE, ROOT, flags

SEED = int(os.environ.get("MEMORY_SEED", "0"))
COUNT = int(os.environ.get("MEMORY_COUNT", "30"))
TOLERANCE = 0.08
GIB = 1 << 30
MOST_PARAMETERS = 1.2e9  # the host draws each of them
MOST_TOKENS = 32768  # in a batch, so that the synthetic data has enough for two steps


def draw_shape(draw):
    family = draw.choice(["gpt2", "llama", "qwen2", "qwen3", "mistral"])
    size = draw.choice([32, 48, 64, 64, 64, 80, 96, 100, 128, 128, 128])
    heads = draw.randint(math.ceil(256 / size), 2560 // size)
    length = draw.choice([128, 256, 512, 1024, 1024, 2048, 4096, draw.randint(64, 3000)])
    shape = {
        "model_type": family,
        "num_layers": round(2 ** draw.uniform(1, 5)),
        "hidden_size": heads * size,
        "num_heads": heads,
        "intermediate_size": 64 * round(heads * size * draw.uniform(2, 5) / 64),
        "vocab_size": draw.choice([32000, 50257, 128256, 151936, *draw.sample(range(1000, 100000), 4)]),
        "seq_len": length,
        "lm_head": draw.choice(["tied", "untied"]),
        "dropout": draw.choice([0, 0, 0.1]),
    }
    if family != "gpt2":
        shape["num_kv_heads"] = draw.choice([count for count in range(1, heads + 1) if heads % count == 0])
        shape["head_dim"] = draw.choice([size, size, size, 128])
    if family == "mistral" or (family.startswith("qwen") and draw.random() < 0.25):
        shape["sliding_window"] = draw.randint(32, 2 * length)
    return shape


def parameters_of(shape):
    """Roughly."""
    width = shape["hidden_size"]
    block = width * (4 * width + 3 * shape["intermediate_size"])
    return shape["num_layers"] * block + 2 * width * shape["vocab_size"]


def draw_recipe(draw, length):
    ranks = draw.choice([1, 1, 1, 2, 3])
    accumulate = draw.choice([1, 1, 2, 4])
    most_samples = min(32, max(1, MOST_TOKENS // (length * ranks)))
    recipe = {
        "engine": draw.choice(["eager", "tuned"]),
        "precision": draw.choice(["bf16", "bf16", "bf16", "fp16", "tf32", "fp32"]),
        "weights": draw.choice(["fp32", "fp32", "bf16"]),
        "optimizer": draw.choice(["adamw", "adamw", "adam", "sgd"]),
        "lora": draw.choice([0, 0, 0, 0, 8, 16, 64]),
        "checkpointing": draw.choice(["off", "on"]),
        "batch_size": ranks * round(most_samples ** draw.random()),
        "accumulate": accumulate,
        "ranks": ranks,
        "shard": draw.choice(["none", "optimizer", "full"]) if ranks > 1 else "none",
    }
    if ranks > 1:
        recipe["exchange"] = draw.choice([None, None, "fp32", "bf16"])
    if recipe["precision"] == "fp16" and recipe["lora"] == 0:
        recipe["weights"] = "fp32"  # loss scaling needs gradients in float32
    return recipe


def draw_case(seed, number):
    draw = random.Random(f"{seed} {number}")
    while not 2e7 <= parameters_of(shape := draw_shape(draw)) <= MOST_PARAMETERS:
        pass
    return shape | draw_recipe(draw, shape["seq_len"])


def with_model(case, folder):
    """Mistral has no built-in model, so it gets a config.json."""
    family = case["model_type"]
    if family.startswith("qwen"):
        return case | {"model": "qwen"}
    if family != "mistral":
        return case | {"model": family, "model_type": None}
    names = {
        "model_type": "model_type",
        "num_layers": "num_hidden_layers",
        "num_heads": "num_attention_heads",
        "num_kv_heads": "num_key_value_heads",
        "dropout": "attention_dropout",
    } | {
        name: name
        for name in ("hidden_size", "intermediate_size", "vocab_size", "head_dim", "sliding_window")
    }
    config = {key: case[name] for name, key in names.items()} | {
        "tie_word_embeddings": case["lm_head"] == "tied"
    }
    (folder / "config.json").write_text(json.dumps(config))
    return case | dict.fromkeys([*names, "lm_head"]) | {"model": folder, "init": "random"}


@pytest.fixture(scope="module")
def dry_variables(build_environment):
    """With these, `bench` is the CUDA build, on the dry GPU."""
    names = ["PATH", "LD_PRELOAD", "BENCH_CACHE"]
    values = subprocess.check_output([ROOT / "scripts/dry-gpu", "printenv", *names], text=True).splitlines()
    return dict(zip(names, values, strict=True)) | {"BENCH_GPU_KERNELS": "always", "BENCH_OFFLINE": "1"}


@pytest.fixture(scope="module")
def errors():
    found = []
    yield found
    if found:
        median, worst = statistics.median(found), max(found)
        print(f"\n{FIGURE}{len(found)} cases of seed {SEED}: median error {median:.2%}, worst {worst:.2%}")


@pytest.mark.parametrize("number", range(COUNT))
def test_plan_against_the_allocator(number, dry_variables, errors, tmp_path):
    case = with_model(draw_case(SEED, number), tmp_path)
    ranks = case.pop("ranks")

    def bench(*words, **variables):
        command = ["bench", *words, *flags(**case)]
        environment = os.environ | dry_variables | variables
        ended = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert ended.returncode == 0, f"{variables} {' '.join(command)}\n{ended.stderr[-500:]}"
        return json.loads(ended.stdout)

    def plan(gibibytes=None):
        (only,) = bench("plan", *flags(gpu="h100", gpus=ranks, memory=gibibytes, format="json"))["plans"]
        return only

    planned = plan()["memory_bytes"]
    least = next(size for size in itertools.count(math.ceil(planned / GIB)) if plan(size)["fits"])
    log = tmp_path / "dry.log"
    log.touch()
    words = flags(ranks=ranks, steps=2, json="-", quiet=True)
    (run,) = bench(*words, DRY_GB=str(least), DRY_GPUS=str(ranks), DRY_LOG=str(log))["runs"]
    assert run["status"] == "ok"
    assert "BROKEN" not in log.read_text()
    error = abs(planned / run["summary"]["peak_device_memory_bytes"] - 1)
    errors.append(error)
    assert error <= TOLERANCE, case
