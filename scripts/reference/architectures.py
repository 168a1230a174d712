"""Others' architectures, without dropout, each with its inputs and its loss."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import torchvision
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

BATCH = 4
WORDS = 211


Loss = Callable[[Any, Tensor], Tensor]


def labels(*shape: int, classes: int) -> Callable[[], Tensor]:
    return lambda: torch.randint(classes, (BATCH, *shape))


def token_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return cross_entropy(logits.flatten(0, 1), targets.flatten())


@dataclass
class Example:
    module: nn.Module
    inputs: Callable[[], dict[str, Tensor]]
    loss: Loss = cross_entropy  # as bench is documented to choose it
    targets: Callable[[], Tensor] = labels(classes=1000)
    constants: dict[str, Any] = field(default_factory=dict)
    fixed: bool = False  # its batch

    def batch(self, device: str = "cpu") -> tuple[dict[str, Tensor], Tensor]:
        return {name: one.to(device) for name, one in self.inputs().items()}, self.targets().to(device)

    def loss_on(self, inputs: dict[str, Tensor], targets: Tensor) -> Tensor:
        return self.loss(self.module(**inputs, **self.constants), targets)

    def without_dropout(self) -> None:
        for part in self.module.modules():
            if isinstance(part, nn.modules.dropout._DropoutNd | torchvision.ops.StochasticDepth):
                part.p = 0.0

    def export(self, path: Path, decompose: bool = False) -> None:
        self.without_dropout()
        shapes = torch.export.ShapesCollection()
        inputs = self.inputs()
        for tensor in inputs.values():
            shapes[tensor] = {} if self.fixed else {0: torch.export.Dim.DYNAMIC}
        arguments = inputs | self.constants
        program = torch.export.export(self.module, (), arguments, dynamic_shapes=shapes)  # type: ignore[arg-type]
        torch.export.save(program.run_decompositions() if decompose else program, path)


class UNet(nn.Module):
    """After Ronneberger et al. (2015), with padding and BatchNorm."""

    def __init__(self, widths: tuple[int, ...] = (16, 32, 64), classes: int = 5) -> None:
        super().__init__()

        def block(given: int, width: int) -> nn.Module:
            stages = [torchvision.ops.Conv2dNormActivation(one, width) for one in (given, width)]
            return nn.Sequential(*stages)

        self.down = nn.ModuleList(map(block, (3, *widths), widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[-2::-1])
        self.merge = nn.ModuleList(block(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skipped: list[Tensor] = []
        for down in self.down:
            x = down(nn.functional.max_pool2d(x, 2) if skipped else x)
            skipped.append(x)
        for up, merge, skip in zip(self.up, self.merge, skipped[-2::-1], strict=True):
            x = merge(torch.cat([up(x), skip], 1))
        logits: Tensor = self.head(x)
        return logits


class WordLstm(nn.Module):
    """Its output layer is tied to its embedding."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, width)
        self.lstm = nn.LSTM(width, width, 2, batch_first=True)
        self.head = nn.Linear(width, WORDS)
        self.head.weight = self.words.weight

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        outputs, _ = self.lstm(self.words(tokens))
        return self.head(outputs), outputs


def narrow_mlp() -> nn.Module:
    first, second, third = (nn.Linear(*sizes, bias=False) for sizes in ((8, 32), (32, 32), (32, 1)))
    return nn.Sequential(first, nn.Tanh(), second, nn.Tanh(), third)


class Awkward(nn.Module):
    """What a graph can have beside layers: regions, a branch, constants, sizes, a mask and a number."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.norm, self.head = nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Linear(8, 3)
        self.first.bias.requires_grad_(False)
        self.gain = nn.Buffer(torch.rand(8), persistent=False)
        self.level = nn.Buffer(torch.zeros(8))
        self.ramp = torch.arange(8.0)

    def forward(self, x: Tensor, keep: Tensor, times: int) -> dict[str, Any]:
        with torch.no_grad():
            scale = self.first.weight.abs().mean() * self.gain
        with torch.autocast("cpu", enabled=False):
            y = self.norm(self.first(x * times)) * scale + self.ramp / x.shape[0]
        self.level.lerp_(y.detach().mean(0), 0.5)
        y = torch.cond(x.sum() > 0, torch.sin, torch.cos, (y - self.level,))
        y = y.masked_fill(~keep, -torch.inf).sigmoid() + y[keep].sum() / 100
        return {"nothing": None, "scores": self.head(y), "half": x.shape[0] // 2}


def pictures(side: int, name: str = "x") -> Callable[[], dict[str, Tensor]]:
    return lambda: {name: torch.randn(BATCH, 3, side, side)}


def from_torchvision(name: str, **options: Any) -> Callable[[], Example]:
    return lambda: Example(torchvision.models.get_model(name, **options), pictures(64))


def from_timm(name: str, **options: Any) -> Callable[[], Example]:
    def make() -> Example:
        import timm

        return Example(timm.create_model(name, **options), pictures(64))

    return make


def from_transformers(name: str, options: dict[str, Any], *example: Any) -> Callable[[], Example]:
    def make() -> Example:
        import transformers

        kind = getattr(transformers, name)
        return Example(kind(kind.config_class(**options)), *example)

    return make


def text(*names: str, length: int = 16) -> Callable[[], dict[str, Tensor]]:
    def make(name: str) -> Tensor:
        if name == "attention_mask":
            return (torch.arange(length) < length - torch.arange(BATCH).unsqueeze(1)).long()
        tokens = torch.randint(WORDS, (BATCH, length))
        return tokens.index_fill(1, torch.tensor(3), -100) if name == "labels" else tokens

    return lambda: {name: make(name) for name in names}


def own_loss(outputs: Any, _: Tensor) -> Tensor:
    loss: Tensor = outputs.loss
    return loss


def bert(options: dict[str, Any], length: int = 16) -> Callable[[], Example]:
    return from_transformers(
        "BertForSequenceClassification", options | {"num_labels": 3, "attention_probs_dropout_prob": 0.0},
        text("input_ids", "attention_mask", length=length),
        lambda outputs, targets: cross_entropy(outputs.logits, targets), labels(classes=3),
    )  # fmt: skip


def llama(options: dict[str, Any], length: int = 16) -> Callable[[], Example]:
    options = options | {"tie_word_embeddings": True, "use_cache": False}
    return from_transformers(
        "LlamaForCausalLM", options, text("input_ids", "labels", length=length), own_loss
    )


SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = SIZES | {"vocab_size": WORDS, "bos_token_id": 0, "eos_token_id": 1}

ARCHITECTURES: dict[str, Callable[[], Example]] = {
    "resnet18": from_torchvision("resnet18"),
    "mobilenet_v3": from_torchvision("mobilenet_v3_small"),
    "efficientnet_b0": from_torchvision("efficientnet_b0"),
    "densenet121": from_torchvision("densenet121"),
    "convnext_tiny": from_torchvision("convnext_tiny"),
    "shufflenet_v2": from_torchvision("shufflenet_v2_x0_5"),
    "swin_t": from_torchvision("swin_t"),
    "lraspp": lambda: Example(
        torchvision.models.get_model("lraspp_mobilenet_v3_large", weights_backbone=None),
        pictures(64, "input"),
        lambda outputs, targets: cross_entropy(outputs["out"], targets), labels(64, 64, classes=21),
    ),
    "vit_tiny": from_timm("vit_tiny_patch16_224", img_size=64),
    "mlp_mixer": from_timm("mixer_s32_224", img_size=64),
    "regnety": from_timm("regnety_002"),
    "bert": bert(TEXT),
    "llama": llama(TEXT | {"num_key_value_heads": 2}),
    "vit": from_transformers(
        "ViTForImageClassification", SIZES | {"image_size": 32, "patch_size": 8, "num_labels": 3},
        pictures(32, "pixel_values"), lambda outputs, targets: cross_entropy(outputs.logits, targets),
        labels(classes=3),
    ),
    "gpt2": from_transformers(
        "GPT2LMHeadModel", TEXT | {"use_cache": False}, text("input_ids"),
        lambda outputs, targets: token_loss(outputs.logits, targets), labels(16, classes=WORDS),
    ),
    "t5": from_transformers(
        "T5ForConditionalGeneration",
        {"d_model": 64, "d_ff": 128, "d_kv": 16, "num_layers": 2, "num_heads": 4, "vocab_size": WORDS,
         "dropout_rate": 0.0, "decoder_start_token_id": 0, "use_cache": False},
        lambda: text("input_ids")() | {"labels": text("words", length=8)()["words"]}, own_loss,
    ),
    "clip": from_transformers(
        "CLIPModel", {"text_config": TEXT, "vision_config": SIZES | {"image_size": 32, "patch_size": 8}},
        lambda: text("input_ids")() | pictures(32, "pixel_values")(),
        lambda out, targets: mse_loss(out.text_embeds, targets) + out.logits_per_image.square().mean(),
        lambda: torch.randn(BATCH, 512),
    ),
    "unet": lambda: Example(UNet(), pictures(32), targets=labels(32, 32, classes=5)),
    "lstm": lambda: Example(
        WordLstm(), text("tokens"), lambda outputs, targets: token_loss(outputs[0], targets),
        labels(16, classes=WORDS)
    ),
    "transformer": lambda: Example(
        nn.Transformer(32, 4, 2, 2, 64, 0.0, batch_first=True),
        lambda: {"src": torch.randn(BATCH, 10, 32), "tgt": torch.randn(BATCH, 7, 32)},
        mse_loss, lambda: torch.randn(BATCH, 7, 32), fixed=True,
    ),
    "mlp": lambda: Example(
        narrow_mlp(), lambda: {"input": torch.randn(BATCH, 8)}, mse_loss, lambda: torch.randn(BATCH, 1)
    ),
    "awkward": lambda: Example(
        Awkward(), lambda: {"x": torch.randn(BATCH, 8), "keep": torch.rand(BATCH, 8) > 0.3},
        lambda outputs, targets: cross_entropy(outputs["scores"], targets), labels(classes=3), {"times": 3},
    ),
}  # fmt: skip

# At their published sizes, on 128 tokens.
LARGE: dict[str, Callable[[], Example]] = {
    "bert_base": bert({}, 128),
    "llama_135m": llama(
        {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "num_attention_heads": 9,
         "num_key_value_heads": 3, "vocab_size": 49152}, 128,
    ),
}  # fmt: skip
