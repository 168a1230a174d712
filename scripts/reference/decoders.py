"""GPT-2, Llama and Qwen as a PyTorch user would write them for speed, with no library above PyTorch."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional

# On a GPU only flash attention takes shared keys, and it needs half precision and Ampere.
SHARES_KEYS = torch.cuda.is_available() and torch.cuda.get_device_capability() >= (8, 0)


@dataclass(frozen=True)
class Shape:
    """Under the names of bench's flags."""

    num_layers: int
    num_heads: int
    hidden_size: int
    seq_len: int
    vocab_size: int
    dropout: float = 0.0
    num_kv_heads: int = 0  # this and the rest are not GPT-2's
    intermediate_size: int = 0
    rope_theta: float = 1e4
    model_type: str = "llama"


TINY_LLAMA = Shape(4, 4, 128, 64, 65, 0.0, 2, 352)
# The first of each is its default.
PRESETS = {
    "gpt2": {
        "124m": Shape(12, 12, 768, 1024, 50257),
        "mini": Shape(6, 6, 384, 256, 65, 0.2),
        "tiny": Shape(4, 4, 128, 64, 65),
    },
    "llama": {"135m": Shape(30, 9, 576, 1024, 49152, 0.0, 3, 1536, 1e5), "tiny": TINY_LLAMA},
    "qwen": {"tiny": replace(TINY_LLAMA, model_type="qwen3")},
}


def heads_of(x: Tensor, size: int) -> Tensor:
    return torch.unflatten(x, 2, (-1, size)).transpose(1, 2)


class GPT2Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.size, self.dropout = width // heads, nn.Dropout(dropout)
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.mix, self.project = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        queries, keys, values = (heads_of(part, self.size) for part in self.mix(self.norm1(x)).chunk(3, 2))
        attended = functional.scaled_dot_product_attention(
            queries, keys, values, dropout_p=self.dropout.p if self.training else 0.0, is_causal=True
        )
        x = x + self.dropout(self.project(attended.transpose(1, 2).flatten(2)))
        y: Tensor = x + self.dropout(self.mlp(self.norm2(x)))
        return y


class GPT2(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width, dropout = shape.hidden_size, shape.dropout
        self.words, self.positions = nn.Embedding(shape.vocab_size, width), nn.Embedding(shape.seq_len, width)
        blocks = (GPT2Block(width, shape.num_heads, dropout) for _ in range(shape.num_layers))
        self.blocks = nn.Sequential(nn.Dropout(dropout), *blocks, nn.LayerNorm(width))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens) + self.positions.weight[: tokens.size(1)]
        return functional.linear(self.blocks(x), self.words.weight)


class Projections(nn.Module):
    """Several linear layers of one input, which `joined` makes one product."""

    def __init__(self, width: int, sizes: list[int], joined: bool, bias: bool = False) -> None:
        super().__init__()
        self.sizes, self.joined = sizes, joined
        self.layers = nn.ModuleList(
            nn.Linear(width, size, bias=bias) for size in ([sum(sizes)] if joined else sizes)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs = [layer(x) for layer in self.layers]
        return list(outputs[0].split(self.sizes, -1)) if self.joined else outputs


class LlamaBlock(nn.Module):
    def __init__(self, shape: Shape, joined: bool) -> None:
        super().__init__()
        width, inner = shape.hidden_size, shape.intermediate_size
        self.size, self.dropout = width // shape.num_heads, shape.dropout
        shared, normed = shape.num_kv_heads * self.size, shape.model_type == "qwen3"
        self.norm1, self.norm2 = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        self.qkv = Projections(width, [width, shared, shared], joined, bias=shape.model_type == "qwen2")
        self.head_norms = nn.ModuleList(nn.RMSNorm(self.size, 1e-5) for _ in range(2 if normed else 0))
        self.project = nn.Linear(width, width, bias=False)
        self.gate_up = Projections(width, [inner, inner], joined)
        self.down = nn.Linear(inner, width, bias=False)

    def forward(self, x: Tensor, turns: Tensor) -> Tensor:
        def turned(heads: Tensor) -> Tensor:
            first, second = heads.chunk(2, -1)
            return heads * turns[0] + torch.cat((-second, first), -1) * turns[1]

        queries, keys, values = (heads_of(part, self.size) for part in self.qkv(self.norm1(x)))
        if self.head_norms:
            queries, keys = self.head_norms[0](queries.float()), self.head_norms[1](keys.float())
        queries, keys = turned(queries), turned(keys)
        if x.is_cuda and not (torch.is_autocast_enabled() and SHARES_KEYS):
            copies = queries.shape[1] // keys.shape[1]
            keys, values = keys.repeat_interleave(copies, 1), values.repeat_interleave(copies, 1)
        dropout = self.dropout if self.training else 0.0
        attended = functional.scaled_dot_product_attention(
            queries, keys, values, dropout_p=dropout, is_causal=True, enable_gqa=keys.shape != queries.shape
        )
        x = x + self.project(attended.transpose(1, 2).flatten(2))
        gate, up = self.gate_up(self.norm2(x))
        z: Tensor = x + self.down(functional.silu(gate) * up)
        return z


class Llama(nn.Module):
    turns: Tensor

    def __init__(self, shape: Shape, joined: bool) -> None:
        super().__init__()
        width, size = shape.hidden_size, shape.hidden_size // shape.num_heads
        self.words, self.norm = nn.Embedding(shape.vocab_size, width), nn.RMSNorm(width, 1e-5)
        self.blocks = nn.ModuleList(LlamaBlock(shape, joined) for _ in range(shape.num_layers))
        rates = shape.rope_theta ** (-torch.arange(0, size, 2) / size)
        angles = torch.arange(float(shape.seq_len)).outer(rates).repeat(1, 2)
        self.register_buffer("turns", torch.stack((angles.cos(), angles.sin())))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens)
        for block in self.blocks:
            x = block(x, self.turns[:, : tokens.size(1)])
        return functional.linear(self.norm(x), self.words.weight)


def make_decoder(name: str, shape: Shape, for_gpu: bool = False) -> nn.Module:
    """`for_gpu` pads the vocabulary to a multiple of 64, as Llama's is, and joins Llama's products."""
    if for_gpu:
        shape = replace(shape, vocab_size=shape.vocab_size + -shape.vocab_size % 64)
    network = GPT2(shape) if name == "gpt2" else Llama(shape, joined=for_gpu)
    for weights in network.parameters():
        if weights.dim() > 1:
            nn.init.normal_(weights, std=0.02)
    return network
