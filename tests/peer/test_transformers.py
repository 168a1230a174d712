"""Check: small random GPT-2s and Llamas train as transformers' do, and their weights pass both ways."""

import copy
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_model
from torch.nn.functional import cross_entropy

from harness.program import bench
from helpers import absolute_error, in_batches, largest, train, update_error
from reference.language import adamw, rate_factor, windows, write_tokens

WORDS, LENGTH, BATCH, EPOCHS = 97, 16, 12, 3
SHAPE = {"preset": "tiny", "num_layers": 2, "num_heads": 4, "hidden_size": 32, "vocab_size": WORDS}
# Three epochs are 123 steps, so the rate both rises and falls. The last batch of each has 7 windows.
TRAINING_WINDOWS = 40 * BATCH + 7


def random_model(name):
    shared = {"vocab_size": WORDS, "bos_token_id": 0, "eos_token_id": 0, "use_cache": False}
    no_dropout = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    config = (
        transformers.GPT2Config(n_layer=2, n_head=4, n_embd=32, n_positions=64, **no_dropout, **shared)
        if name == "gpt2"
        else transformers.LlamaConfig(
            num_hidden_layers=2, num_attention_heads=4, num_key_value_heads=2, hidden_size=32,
            intermediate_size=352, rms_norm_eps=1e-5, tie_word_embeddings=True, **shared,
        )
    )  # fmt: skip
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():  # so that no bias is 0, no norm's weight is 1, and attention is far from even
        for weights in model.parameters():
            weights += 0.1 * torch.randn_like(weights)
    return model


def next_token_loss(model):
    return lambda inputs, targets: cross_entropy(model(inputs).logits.flatten(0, 1), targets.flatten())


class Peer:
    """A model before and after transformers has trained it."""

    def __init__(self, name, folder):
        torch.manual_seed(0)
        self.name, self.folder, self.start = name, folder, random_model(name)
        self.start.save_pretrained(folder / name)
        tokens = (WORDS * torch.rand((TRAINING_WINDOWS * LENGTH + 5) * 10 // 9) ** 3).long()
        write_tokens(folder / "tokens.bin", tokens)
        self.batches = in_batches(BATCH, *windows(tokens[: len(tokens) * 9 // 10], LENGTH)) * EPOCHS
        self.test = windows(tokens[len(tokens) * 9 // 10 :], LENGTH)
        self.trained = copy.deepcopy(self.start)
        optimizer = adamw(self.trained, 1e-3, 0.99)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: rate_factor(step, len(self.batches))
        )
        self.losses = train(next_token_loss(self.trained), optimizer, self.batches, 1, schedule.step)

    def run_bench(self, **values):
        """bench's result, and the weights that it saved as transformers loads them."""
        saved = self.folder / f"{self.name}-saved"
        saved.mkdir(exist_ok=True)
        shutil.copy(self.folder / self.name / "config.json", saved)
        run = bench(
            model=self.name, **SHAPE, seq_len=LENGTH, data=self.folder / "tokens.bin", no_shuffle=True,
            init=self.folder / self.name, save=saved / "model.safetensors", precision="fp32", **values,
        )  # fmt: skip
        load_model(copy.deepcopy(self.start), saved / "model.safetensors")  # refuses any name that differs
        return run, transformers.AutoModelForCausalLM.from_pretrained(saved)


@pytest.fixture(scope="module", params=["gpt2", "llama"])
def peer(request, folder):
    return Peer(request.param, folder)


def test_gradients(peer, engine, device):
    # The first step of SGD has a hundredth of the rate, so it moves each weight by its clipped gradient.
    _, moved = peer.run_bench(optimizer="sgd", lr=100, steps=1, device=device, engine=engine)
    exact = copy.deepcopy(peer.start).double()
    next_token_loss(exact)(*peer.batches[0]).backward()
    torch.nn.utils.clip_grad_norm_(exact.parameters(), 1)
    errors = [
        float((before - after - before.grad).detach().norm() / before.grad.norm())
        for before, after in zip(exact.parameters(), moved.parameters(), strict=True)
    ]
    assert largest(errors) <= 1e-4


ACCUMULATED = {"batch_size": 3, "accumulate": 4}
SETTINGS = [{"engine": engine} | more for engine in ("eager", "tuned") for more in ({}, ACCUMULATED)]


@pytest.mark.parametrize("settings", [*SETTINGS, {"device": "cpu", "ranks": 2} | ACCUMULATED], ids=str)
def test_steps(peer, settings, device):
    run, trained = peer.run_bench(epochs=EPOCHS, **{"device": device} | settings)
    assert absolute_error(run["step_loss"], peer.losses) <= 2e-5
    ours, theirs, start = (dict(model.named_parameters()) for model in (trained, peer.trained, peer.start))
    assert update_error(ours, theirs, start, start.keys()) <= 1e-3
    assert abs(run["epochs"][-1]["test_loss"] - next_token_loss(trained)(*peer.test).item()) <= 1e-5
