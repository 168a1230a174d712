"""Check: the published GPT-2 and SmolLM2, which it downloads, give transformers' loss in bench."""

import shutil
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from torch.nn.functional import cross_entropy

from harness.program import ROOT, bench
from reference.language import windows, write_tokens

MODELS = {"gpt2": "openai-community/gpt2", "llama": "HuggingFaceTB/SmolLM2-135M-Instruct"}
TEXT = ROOT / "README.md"


def loss_in(folder, tokens):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    inputs, targets = (part[:2] for part in windows(tokens, 128))
    with torch.no_grad():
        return cross_entropy(model(inputs).logits.flatten(0, 1), targets.flatten()).item()


@pytest.mark.parametrize("name", MODELS)
def test_loss(name, device, tmp_path):
    published = Path(
        snapshot_download(MODELS[name], allow_patterns=["*.json", "merges.txt", "model.safetensors"])
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(published)
    tokens = torch.tensor(tokenizer(TEXT.read_text(), verbose=False).input_ids)
    job = {"model": name, "device": device, "data": write_tokens(tmp_path / "tokens.bin", tokens)}
    job |= {"precision": "fp32", "seq_len": 128, "batch_size": 2, "steps": 1, "no_shuffle": True}
    saved = tmp_path / name
    saved.mkdir()
    shutil.copy(published / "config.json", saved)

    expected = loss_in(published, tokens)
    for engine, init in (("eager", published), ("tuned", published / "model.safetensors")):
        run = bench(engine=engine, init=init, save=saved / "model.safetensors", **job)
        assert abs(run["step_loss"][0] - expected) <= 1e-3, engine
    after = loss_in(saved, tokens)
    assert abs(bench(init=saved, **job)["step_loss"][0] - after) <= 1e-3
    assert after < expected, "it has learned from that step"
