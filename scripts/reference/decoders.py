"""GPT-2 and Llama as a PyTorch user would write them for speed, with no library above PyTorch."""

import torch
from torch import Tensor, nn
from torch.nn import functional

# On a GPU only flash attention takes shared keys, and it needs half precision and Ampere.
SHARES_KEYS = torch.cuda.is_available() and torch.cuda.get_device_capability() >= (8, 0)


# layers, heads, width, context, dropout
GPT2_PRESETS = {"124m": (12, 12, 768, 1024, 0.0), "mini": (6, 6, 384, 256, 0.2), "tiny": (4, 4, 128, 64, 0.0)}


def heads_of(x: Tensor, size: int = 64) -> Tensor:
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
            queries, keys, values, dropout_p=self.dropout.p, is_causal=True
        )
        x = x + self.dropout(self.project(attended.transpose(1, 2).flatten(2)))
        y: Tensor = x + self.dropout(self.mlp(self.norm2(x)))
        return y


class GPT2(nn.Module):
    def __init__(self, preset: str, vocabulary: int) -> None:
        super().__init__()
        layers, heads, width, context, dropout = GPT2_PRESETS[preset]
        self.words, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(context, width)
        blocks = (GPT2Block(width, heads, dropout) for _ in range(layers))
        self.blocks = nn.Sequential(nn.Dropout(dropout), *blocks, nn.LayerNorm(width))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens) + self.positions.weight[: tokens.size(1)]
        return functional.linear(self.blocks(x), self.words.weight)


class Projections(nn.Module):
    """Several linear layers of one input, which `joined` makes one product."""

    def __init__(self, width: int, sizes: list[int], joined: bool) -> None:
        super().__init__()
        self.sizes, self.joined = sizes, joined
        self.layers = nn.ModuleList(
            nn.Linear(width, size, bias=False) for size in ([sum(sizes)] if joined else sizes)
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs = [layer(x) for layer in self.layers]
        return list(outputs[0].split(self.sizes, -1)) if self.joined else outputs


class LlamaBlock(nn.Module):
    def __init__(self, width: int, shared: int, inner: int, joined: bool) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        self.qkv = Projections(width, [width, shared, shared], joined)
        self.project = nn.Linear(width, width, bias=False)
        self.gate_up = Projections(width, [inner, inner], joined)
        self.down = nn.Linear(inner, width, bias=False)

    def forward(self, x: Tensor, turns: Tensor) -> Tensor:
        def turned(heads: Tensor) -> Tensor:
            first, second = heads.chunk(2, -1)
            return heads * turns[0] + torch.cat((-second, first), -1) * turns[1]

        queries, keys, values = (heads_of(part) for part in self.qkv(self.norm1(x)))
        queries, keys = turned(queries), turned(keys)
        if x.is_cuda and not (torch.is_autocast_enabled() and SHARES_KEYS):
            copies = queries.shape[1] // keys.shape[1]
            keys, values = keys.repeat_interleave(copies, 1), values.repeat_interleave(copies, 1)
        attended = functional.scaled_dot_product_attention(
            queries, keys, values, is_causal=True, enable_gqa=keys.shape != queries.shape
        )
        x = x + self.project(attended.transpose(1, 2).flatten(2))
        gate, up = self.gate_up(self.norm2(x))
        z: Tensor = x + self.down(functional.silu(gate) * up)
        return z


class Llama(nn.Module):
    """135m."""

    turns: Tensor

    def __init__(self, joined: bool) -> None:
        super().__init__()
        self.words, self.norm = nn.Embedding(49152, 576), nn.RMSNorm(576, 1e-5)
        self.blocks = nn.ModuleList(LlamaBlock(576, 192, 1536, joined) for _ in range(30))
        angles = torch.arange(1024.0).outer(100_000 ** (-torch.arange(0, 64, 2) / 64)).repeat(1, 2)
        self.register_buffer("turns", torch.stack((angles.cos(), angles.sin())))

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens)
        for block in self.blocks:
            x = block(x, self.turns[:, : tokens.size(1)])
        return functional.linear(self.norm(x), self.words.weight)


def make_decoder(
    name: str, preset: str = "124m", vocabulary: int = 50257, for_gpu: bool = False
) -> nn.Module:
    """`for_gpu` pads the vocabulary to a multiple of 64, as Llama's is, and joins Llama's products."""
    vocabulary += -vocabulary % 64 if for_gpu else 0
    network = GPT2(preset, vocabulary) if name == "gpt2" else Llama(joined=for_gpu)
    for weights in network.parameters():
        if weights.dim() > 1:
            nn.init.normal_(weights, std=0.02)
    return network
