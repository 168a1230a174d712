"""The square MLP, and activation checkpointing."""

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint


def square_mlp(width: int, depth: int) -> nn.Module:
    layers: list[nn.Module] = []
    for _ in range(depth + 1):
        linear = nn.Linear(width, width, bias=False)
        nn.init.kaiming_uniform_(linear.weight, nonlinearity="relu")
        layers += [linear, nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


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
