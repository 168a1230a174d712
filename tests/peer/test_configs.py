"""Check: weights that transformers saved, with other settings than a preset's, give its loss."""

import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from harness import Checks, bench
from language import write_tokens

WORDS, LENGTH = 97, 48
LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 1e4,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "another base": ("llama", {"rope_parameters": {"rope_type": "default", "rope_theta": 5e5}}),
    "llama3's scaling": ("llama", {"rope_parameters": LLAMA3}),
    "more heads": ("llama", {"num_attention_heads": 8, "num_key_value_heads": 4}),
    "a large epsilon, untied": ("llama", {"rms_norm_eps": 0.01, "tie_word_embeddings": False}),
    "eight heads": ("gpt2", {"n_head": 8}),
    "a narrow MLP, untied": (
        "gpt2",
        {"n_inner": 40, "layer_norm_epsilon": 0.01, "tie_word_embeddings": False},
    ),
}
SHAPES: dict[str, dict[str, Any]] = {
    "llama": {"hidden_size": 64, "intermediate_size": 80, "num_hidden_layers": 2, "num_attention_heads": 4},
    "gpt2": {"n_embd": 64, "n_layer": 2, "n_head": 4, "n_positions": LENGTH},
}


def check_case(what: str, folder: Path, checks: Checks) -> None:
    name, changes = CASES[what]
    # Large weights, so that a wrong setting shows.
    settings = SHAPES[name] | {"vocab_size": WORDS, "initializer_range": 0.2} | changes
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(name, **settings))
    model.eval().save_pretrained(folder, max_shard_size="100KB")
    tokens = torch.randint(WORDS, (LENGTH + 1,))
    for part in ("train", "val"):
        write_tokens(folder / f"{part}.bin", tokens)
    expected = torch.nn.functional.cross_entropy(model(tokens[None, :-1]).logits[0], tokens[1:]).item()
    job = {"model": name, "data": folder / "train.bin", "seq_len": LENGTH, "batch_size": 1, "steps": 1}
    job |= {"device": "cpu", "warmup": 0, "lr": 1e-30}
    saved = folder / "elsewhere" / "saved.safetensors"
    saved.parent.mkdir()
    for source, engine, more in (
        ("shards", "eager", {"init": folder, "save": saved}),
        ("--save", "tuned", {"init": saved}),
    ):
        loss = bench(engine=engine, **job, **more)["step_loss"][0]
        checks.at_most(f"{name} with {what}, {engine} from {source}", abs(loss - expected), 2e-5)


def main() -> None:
    torch.manual_seed(0)
    transformers.utils.logging.disable_progress_bar()
    transformers.utils.logging.set_verbosity_error()
    checks = Checks()
    for what in CASES:
        with tempfile.TemporaryDirectory() as scratch:
            check_case(what, Path(scratch), checks)
    checks.finish()


if __name__ == "__main__":
    main()
