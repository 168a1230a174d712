"""The bias-free MLP, LoRA, and activation checkpointing."""

import functools
import itertools

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

ACTIVATIONS = {"relu": functools.partial(nn.ReLU, inplace=True), "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}


def plain_mlp(inputs: int, width: int, depth: int, outputs: int, activation: str) -> nn.Module:
    layers: list[nn.Module] = []
    for sizes in itertools.pairwise([inputs, *[width] * depth, outputs]):
        linear = nn.Linear(*sizes, bias=False)
        nn.init.kaiming_uniform_(linear.weight, nonlinearity="relu")
        layers += [linear, ACTIVATIONS[activation]()]  # type: ignore[operator]
    return nn.Sequential(*layers[:-1])


class Adapted(nn.Module):
    """As in peft, with an alpha of twice the rank."""

    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Linear(base.in_features, rank, bias=False)
        self.up = nn.Linear(rank, base.out_features, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(self.base(x), self.up(self.down(x)), alpha=2)


def add_lora(network: nn.Module, rank: int, frozen_type: torch.dtype) -> None:
    """Freezes it and adapts every linear layer. Autocast would cast frozen matrices anew at each step."""
    network.requires_grad_(False)
    for name, module in list(network.named_modules()):
        if isinstance(module, nn.Linear):
            network.set_submodule(name, Adapted(module.to(frozen_type), rank))


class Checkpointed(nn.Module):
    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.block = block

    def forward(self, *inputs: Tensor) -> Tensor:
        outputs: Tensor = checkpoint(self.block, *inputs, use_reentrant=False)
        return outputs


def checkpoint_blocks(network: nn.Module) -> None:
    """Each of a transformer's blocks is then recomputed in the backward pass."""
    for name, module in list(network.named_modules()):
        if type(module).__name__ in ("GPT2Block", "LlamaBlock", "EncoderBlock"):
            network.set_submodule(name, Checkpointed(module))
