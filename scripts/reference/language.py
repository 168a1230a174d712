"""Token files, and the decoders' recipe as a PyTorch user writes it."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn


def write_tokens(path: Path, tokens: Tensor) -> Path:
    tokens.numpy().astype(np.uint16).tofile(path)
    return path


def windows(tokens: Tensor, length: int) -> tuple[Tensor, Tensor]:
    count = (len(tokens) - 1) // length
    return tokens[: count * length].view(count, length), tokens[1 : count * length + 1].view(count, length)


def adamw(network: nn.Module, lr: float, beta2: float, fused: bool | None = None) -> torch.optim.Optimizer:
    groups = [
        {"params": [weights for weights in network.parameters() if weights.dim() > 1], "weight_decay": 0.1},
        {"params": [weights for weights in network.parameters() if weights.dim() < 2], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, lr=lr, betas=(0.9, beta2), fused=fused)


def rate_factor(step: int, steps: int) -> float:
    if step < 100:
        return (step + 1) / 100
    return 0.1 + 0.45 * (1 + math.cos(math.pi * (step - 100) / max(1, steps - 100)))
