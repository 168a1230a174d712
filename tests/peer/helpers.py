"""PyTorch's training loop, and the ways in which bench's results are compared with it."""

import math

import torch
from torch.nn.functional import cross_entropy

from harness.program import captured, flags


def train(loss_of, optimizer, batches, clip=None, after_step=lambda: None):
    """Each step's loss."""
    weights = [one for group in optimizer.param_groups for one in group["params"]]
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        loss = loss_of(*batch)
        loss.backward()
        if clip:
            torch.nn.utils.clip_grad_norm_(weights, clip)
        optimizer.step()
        after_step()
        losses.append(loss.item())
    return losses


def classifying(network):
    return lambda inputs, targets: cross_entropy(network(inputs), targets)


def in_batches(size, inputs, targets):
    return list(zip(inputs.split(size), targets.split(size), strict=True))


def largest(errors):
    """Unlike max, it never passes over a NaN."""
    return torch.tensor(list(errors), dtype=torch.float64).max().item()


def absolute_error(ours, theirs):
    return largest(abs(a - b) for a, b in zip(ours, theirs, strict=True))


def relative_error(ours, theirs):
    return largest(abs(a / b - 1) if b else math.inf for a, b in zip(ours, theirs, strict=True))


def update_error(ours, theirs, start, names):
    """The distance between two trained models over how far training moved them. With no update it is 1."""
    miss, moved = (
        torch.cat([(one[name].double() - theirs[name].cpu().double()).flatten() for name in names]).norm()
        for one in (ours, start)
    )
    return (miss / moved).item()


def parameters_and_buffers(network):
    """The names of each kind that it saves, if it has any."""
    saved, kinds = network.state_dict(), (network.named_parameters(), network.named_buffers())
    return [names for kind in kinds if (names := [name for name, _ in kind if name in saved])]


def refusal(**values):
    """The one line with which bench refuses these flags."""
    ended = captured(*flags(**values), "--quiet")
    assert ended.returncode == 2 and ended.stderr.count("\n") == 1, ended.stderr
    return ended.stderr


def scripted(network, path):
    torch.jit.script(network).save(str(path))
    return path
