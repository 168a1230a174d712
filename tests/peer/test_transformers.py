"""Check: small random decoders of each family train as in transformers and peft, which load what is saved."""

import copy

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, load_model
from torch.nn.functional import cross_entropy

from harness.program import bench
from helpers import absolute_error, in_batches, largest, train, update_error
from reference.language import adamw, rate_factor, windows, write_tokens

WORDS, LENGTH, BATCH, EPOCHS = 97, 16, 12, 3
ROTARY = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "hidden_size": 32}
ROTARY |= {"intermediate_size": 72}
LATE_WINDOW = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}
FAMILIES = {
    "gpt2": {"n_layer": 2, "n_head": 4, "n_embd": 32, "resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0},
    "llama": ROTARY | {"attention_bias": True, "mlp_bias": True, "head_dim": 12, "pad_token_id": 1},
    "mistral": ROTARY | {"sliding_window": 5},
    "qwen2": ROTARY | LATE_WINDOW | {"tie_word_embeddings": True},
    "qwen3": ROTARY | {"head_dim": 16, "tie_word_embeddings": True, "pad_token_id": 0},
}
# Three epochs are 123 steps, so the rate both rises and falls. The last batch of each has 7 windows.
TRAINING_WINDOWS = 40 * BATCH + 7


def random_model(name, **sizes):
    shared = {"vocab_size": WORDS, "bos_token_id": 0, "eos_token_id": 0, "use_cache": False}
    config = transformers.AutoConfig.for_model(name, **FAMILIES[name] | sizes, **shared)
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
        optimizer = adamw(self.trained, 1e-3, 0.95)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: rate_factor(step, len(self.batches))
        )
        self.losses = train(next_token_loss(self.trained), optimizer, self.batches, 1, schedule.step)

    def save_from_bench(self, saved, **values):
        job = {"model": self.folder / self.name, "data": self.folder / "tokens.bin", "no_shuffle": True}
        job |= {"seq_len": LENGTH, "batch_size": BATCH, "lr": 1e-3, "precision": "fp32"}
        return bench(**job | values, save=saved)

    def run_bench(self, **values):
        """bench's result, and the weights that it saved as transformers loads them."""
        saved = self.folder / "saved"
        run = self.save_from_bench(saved, **values)
        load_model(copy.deepcopy(self.start), saved / "model.safetensors")  # refuses any name that differs
        return run, transformers.AutoModelForCausalLM.from_pretrained(saved)


@pytest.fixture(scope="module", params=FAMILIES)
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


RECIPES = [{}, {"weights": "bf16", "checkpointing": "on"} | ACCUMULATED]
LORA_SETTINGS = [{"engine": engine} | more for engine in ("eager", "tuned") for more in RECIPES]


@pytest.mark.parametrize("settings", [*LORA_SETTINGS, {"device": "cpu", "ranks": 2}], ids=str)
def test_lora(peer, settings, device, tmp_path):
    """Both start from an adapter of peft's own making."""
    steps, rate = 5, 1.0
    base = copy.deepcopy(peer.start)
    if "weights" in settings:
        for matrix in (one for one in base.parameters() if one.dim() > 1):
            matrix.data = matrix.data.bfloat16().float()
    config = peft.LoraConfig(
        r=4, lora_alpha=8, target_modules="all-linear", fan_in_fan_out=peer.name == "gpt2"
    )
    theirs = peft.get_peft_model(copy.deepcopy(base), config)
    theirs.save_pretrained(tmp_path / "start")
    optimizer = adamw(theirs, rate, 0.95)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, steps))
    losses = train(next_token_loss(theirs), optimizer, peer.batches[:steps], 1, schedule.step)

    saved = tmp_path / "saved"
    run = peer.save_from_bench(
        saved, init=tmp_path / "start", steps=steps, lr=rate, **{"device": device} | settings
    )
    assert absolute_error(run["step_loss"], losses) <= 2e-5
    assert (
        run["model"]["trainable_parameters"],
        run["model"]["parameters"],
    ) == theirs.get_nb_trainable_parameters()
    start = load_file(tmp_path / "start/adapter_model.safetensors")
    assert load_file(saved / "adapter_model.safetensors").keys() == start.keys()
    ours = peft.PeftModel.from_pretrained(base, saved, torch_device="cpu")
    trained = [peft.get_peft_model_state_dict(model) for model in (ours, theirs)]
    assert update_error(*trained, start, start.keys()) <= 1e-3
    assert abs(next_token_loss(ours)(*peer.test) - next_token_loss(theirs)(*peer.test)).item() <= 2e-5


def test_lora_starts_as_the_model_was(peer, device, tmp_path):
    run = peer.save_from_bench(tmp_path / "saved", lora=32, steps=1, lr=1e-30, device=device)
    assert abs(run["step_loss"][0] - peer.losses[0]) <= 2e-5
    for name, factor in load_file(tmp_path / "saved/adapter_model.safetensors").items():
        spread = factor.abs().max().item() * factor.shape[1] ** 0.5  # peft's A is uniform within 1 of that
        assert 0.95 < spread < 1 if "lora_A" in name else spread < 1e-20
