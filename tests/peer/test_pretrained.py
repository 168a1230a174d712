"""Check: the published GPT-2 and SmolLM2, which it downloads, give transformers' loss in bench."""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from harness import Checks, bench
from huggingface_hub import snapshot_download
from language import windows, write_tokens
from torch.nn.functional import cross_entropy

MODELS = {"gpt2": "openai-community/gpt2", "llama": "HuggingFaceTB/SmolLM2-135M-Instruct"}
TEXT = Path(__file__).parents[2] / "docs/timing.md"


def loss_in(folder: Path, tokens: torch.Tensor) -> float:
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    inputs, targets = (part[:2] for part in windows(tokens, 128))
    with torch.no_grad():
        return cross_entropy(model(inputs).logits.flatten(0, 1), targets.flatten()).item()


def check(name: str, device: str, scratch: Path, checks: Checks) -> None:
    folder = Path(
        snapshot_download(MODELS[name], allow_patterns=["*.json", "merges.txt", "model.safetensors"])
    )
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = torch.tensor(tokenizer(TEXT.read_text(), verbose=False).input_ids)
    job = {
        "model": name,
        "device": device,
        "precision": "fp32",
        "data": write_tokens(scratch / "tokens.bin", tokens),
    }
    job |= {"seq_len": 128, "batch_size": 2, "steps": 1, "no_shuffle": True}
    saved = scratch / name
    saved.mkdir()
    shutil.copy(folder / "config.json", saved)

    expected = loss_in(folder, tokens)
    for engine, init in (("eager", folder), ("tuned", folder / "model.safetensors")):
        loss = bench(engine=engine, init=init, save=saved / "model.safetensors", **job)["step_loss"][0]
        checks.at_most(f"{name} {engine}, {loss:.5f} against {expected:.5f}", abs(loss - expected), 1e-3)
    loss, after = bench(init=saved, **job)["step_loss"][0], loss_in(saved, tokens)
    checks.at_most(f"{name} as saved after a step, {loss:.5f} against {after:.5f}", abs(loss - after), 1e-3)
    checks.that(after < expected, f"{name} has learned from that step")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="bench's device; transformers stays on CPU")
    args = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()
    checks = Checks()
    with tempfile.TemporaryDirectory() as scratch:
        for name in MODELS:
            check(name, args.device, Path(scratch), checks)
    checks.finish()


if __name__ == "__main__":
    main()
