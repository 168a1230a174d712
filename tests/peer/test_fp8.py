"""Check: the tiny Llama trains in fp8 as under torchao's float8 layers, on a CPU."""

import copy

import pytest
import torch
import transformers
from torchao.float8 import Float8LinearConfig, convert_to_float8_training
from torchao.float8.float8_linear import Float8Linear

from harness.program import bench
from helpers import in_batches, train, update_error
from reference.language import adamw, rate_factor, windows, write_tokens
from test_transformers import LENGTH, WORDS, next_token_loss, random_model

TINY = {"num_hidden_layers": 4, "hidden_size": 128, "intermediate_size": 352, "head_dim": 32}
TINY |= {"attention_bias": False, "mlp_bias": False}
# A last bit of bf16 flips some of fp8's roundings, and those flip more in the next layer, so two sound
# programs share little but their weights' rounding. The rest averages out over a large batch.
BATCH, STEPS, RATE = 256, 8, 1e-3
MOST_SHARE = 0.8  # of bf16's distance from torchao


def in_float8(model):
    """torchao's default recipe, with one scale a tensor."""
    convert_to_float8_training(
        model, config=Float8LinearConfig(emulate=True), module_filter_fn=lambda _, name: name != "lm_head"
    )
    layers = [module for module in model.modules() if isinstance(module, Float8Linear)]
    assert len(layers) == 7 * model.config.num_hidden_layers
    for layer in layers:
        # It looks only for CUDA's autocast, and the CPU's would round its emulated product's operands again.
        layer.register_forward_pre_hook(lambda _, inputs: inputs[0].bfloat16())
        layer.forward = torch.autocast("cpu", enabled=False)(layer.forward)
    return model


def under_autocast(model):
    return torch.autocast("cpu", torch.bfloat16)(next_token_loss(model))


class Peer:
    def __init__(self, folder, **shape):
        torch.manual_seed(0)
        self.folder, self.start = folder, random_model("llama", **TINY | shape)
        self.start.save_pretrained(folder / "start")
        tokens = (WORDS * torch.rand(2 * STEPS * BATCH * LENGTH) ** 3).long()
        write_tokens(folder / "tokens.bin", tokens)
        self.batches = in_batches(BATCH, *windows(tokens, LENGTH))[:STEPS]

    def run_bench(self, **values):
        """Its steps' losses, and the weights that it ends with."""
        job = {"model": self.folder / "start", "data": self.folder / "tokens.bin", "no_shuffle": True}
        job |= {"seq_len": LENGTH, "batch_size": BATCH, "device": "cpu", "save": self.folder / "saved"}
        losses = torch.tensor(bench(**job | values)["step_loss"])
        return losses, transformers.AutoModelForCausalLM.from_pretrained(job["save"]).state_dict()


@pytest.fixture(scope="module")
def peer(folder):
    return Peer(folder)


def gradient_errors(peer, engine):
    """Of bench in fp8 and in bf16."""
    theirs, start = in_float8(copy.deepcopy(peer.start)), peer.start.state_dict()
    train(under_autocast(theirs), torch.optim.SGD(theirs.parameters(), 1), peer.batches[:1], 1)

    def error_in(precision):  # the first step of SGD has a hundredth of the rate
        _, ours = peer.run_bench(precision=precision, engine=engine, optimizer="sgd", lr=100, steps=1)
        return update_error(ours, theirs.state_dict(), start, start.keys())

    return error_in("fp8"), error_in("bf16")


def test_gradients(peer, engine):
    in_fp8, in_bf16 = gradient_errors(peer, engine)
    assert in_fp8 <= MOST_SHARE * in_bf16


def test_one_block_rounds_as_torchao_does(tmp_path):
    """Here few roundings flip, so a tensor that was not cast would show."""
    in_fp8, in_bf16 = gradient_errors(Peer(tmp_path, num_hidden_layers=1), "eager")
    assert in_fp8 <= 0.2 * in_bf16


def test_steps(peer, engine):
    theirs = in_float8(copy.deepcopy(peer.start))
    optimizer = adamw(theirs, RATE, 0.95)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, STEPS))
    losses = torch.tensor(train(under_autocast(theirs), optimizer, peer.batches, 1, schedule.step))

    def error_in(precision):
        ours, _ = peer.run_bench(precision=precision, engine=engine, lr=RATE, steps=STEPS)
        return (ours - losses).square().mean().sqrt().item()

    assert error_in("fp8") <= MOST_SHARE * error_in("bf16")
