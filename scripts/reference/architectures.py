"""Others' architectures, each with its inputs and its loss."""

from argparse import Namespace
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


@dataclass(frozen=True)
class Size:
    """Of a batch. A side or a length of 0 is the architecture's usual one."""

    batch: int = BATCH
    side: int = 0
    length: int = 0


USUAL = Size()
Loss = Callable[[Any, Tensor], Tensor]
Inputs = Callable[[], dict[str, Tensor]]


def labels(size: Size, *shape: int, classes: int) -> Callable[[], Tensor]:
    return lambda: torch.randint(classes, (size.batch, *shape))


def token_loss(logits: Tensor, targets: Tensor) -> Tensor:
    return cross_entropy(logits.flatten(0, 1), targets.flatten())


@dataclass
class Example:
    module: nn.Module
    inputs: Inputs
    loss: Loss = cross_entropy  # as bench is documented to choose it
    targets: Callable[[], Tensor] = labels(USUAL, classes=1000)
    constants: dict[str, Any] = field(default_factory=dict)
    fixed: bool = False  # its batch
    keeps_dropout: bool = False

    def batch(self, device: str = "cpu") -> tuple[dict[str, Tensor], Tensor]:
        return {name: one.to(device) for name, one in self.inputs().items()}, self.targets().to(device)

    def outputs_of(self, inputs: dict[str, Tensor]) -> Any:
        return self.module(**inputs, **self.constants)

    def loss_on(self, inputs: dict[str, Tensor], targets: Tensor) -> Tensor:
        return self.loss(self.outputs_of(inputs), targets)

    def settle_dropout(self) -> None:
        """Stochastic depth always goes, since an export would keep it in inference too."""
        for part in self.module.modules():
            is_dropout = isinstance(part, nn.modules.dropout._DropoutNd)
            if isinstance(part, torchvision.ops.StochasticDepth) or (is_dropout and not self.keeps_dropout):
                part.p = 0.0  # type: ignore[assignment]

    def export(self, path: Path, decompose: bool = False) -> None:
        self.settle_dropout()
        shapes = torch.export.ShapesCollection()
        inputs = self.inputs()
        for tensor in inputs.values():
            shapes[tensor] = {} if self.fixed or len(tensor) == 1 else {0: torch.export.Dim.DYNAMIC}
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


Maker = Callable[..., Example]  # of a Size, which may be left out


def pictures(size: Size, side: int, name: str = "x") -> Inputs:
    return lambda: {name: torch.randn(size.batch, 3, side, side)}


def text(size: Size, length: int, *names: str) -> Inputs:
    def make(name: str) -> Tensor:
        if name == "attention_mask":
            return (torch.arange(length) < length - torch.arange(size.batch).unsqueeze(1) % BATCH).long()
        tokens = torch.randint(WORDS, (size.batch, length))
        return tokens.index_fill(1, torch.tensor(3), -100) if name == "labels" else tokens

    return lambda: {name: make(name) for name in names}


def own_loss(outputs: Any, _: Tensor) -> Tensor:
    loss: Tensor = outputs.loss
    return loss


def logits_loss(outputs: Any, targets: Tensor) -> Tensor:
    return cross_entropy(outputs.logits, targets)


def classifier(module: nn.Module, size: Size) -> Example:
    return Example(module, pictures(size, size.side or 64), targets=labels(size, classes=1000))


def from_torchvision(name: str) -> Maker:
    return lambda size=USUAL: classifier(torchvision.models.get_model(name), size)


def from_timm(name: str, in_patches: bool = False) -> Maker:
    def make(size: Size = USUAL) -> Example:
        import timm

        options: dict[str, Any] = {"img_size": size.side or 64} if in_patches else {}
        return classifier(timm.create_model(name, **options), size)

    return make


def from_transformers(name: str, options: dict[str, Any]) -> nn.Module:
    import transformers

    kind = getattr(transformers, name)
    module: nn.Module = kind(kind.config_class(**options))
    return module


SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = SIZES | {"vocab_size": WORDS, "bos_token_id": 0, "eos_token_id": 1}


def bert(options: dict[str, Any], length: int = 16) -> Maker:
    options = options | {"num_labels": 3, "attention_probs_dropout_prob": 0.0}
    return lambda size=USUAL: Example(
        from_transformers("BertForSequenceClassification", options),
        text(size, size.length or length, "input_ids", "attention_mask"),
        logits_loss,
        labels(size, classes=3),
    )


def llama(options: dict[str, Any], length: int = 16) -> Maker:
    options = options | {"tie_word_embeddings": True, "use_cache": False}
    return lambda size=USUAL: Example(
        from_transformers("LlamaForCausalLM", options),
        text(size, size.length or length, "input_ids", "labels"),
        own_loss,
    )


def lraspp(size: Size = USUAL) -> Example:
    side = size.side or 64
    return Example(
        torchvision.models.get_model("lraspp_mobilenet_v3_large", weights_backbone=None),
        pictures(size, side, "input"),
        lambda outputs, targets: cross_entropy(outputs["out"], targets),
        labels(size, side, side, classes=21),
    )


def vit(size: Size = USUAL) -> Example:
    side = size.side or 32
    options = SIZES | {"image_size": side, "patch_size": 8, "num_labels": 3}
    module = from_transformers("ViTForImageClassification", options)
    return Example(module, pictures(size, side, "pixel_values"), logits_loss, labels(size, classes=3))


def gpt2(size: Size = USUAL) -> Example:
    length = size.length or 16
    return Example(
        from_transformers("GPT2LMHeadModel", TEXT | {"use_cache": False}),
        text(size, length, "input_ids"),
        lambda outputs, targets: token_loss(outputs.logits, targets),
        labels(size, length, classes=WORDS),
    )


def t5(size: Size = USUAL) -> Example:
    length = size.length or 16
    options = {"d_model": 64, "d_ff": 128, "d_kv": 16, "num_layers": 2, "num_heads": 4, "vocab_size": WORDS}
    others = {"dropout_rate": 0.0, "decoder_start_token_id": 0, "use_cache": False}
    return Example(
        from_transformers("T5ForConditionalGeneration", options | others),
        lambda: text(size, length, "input_ids")() | {"labels": text(size, length // 2, "words")()["words"]},
        own_loss,
    )


def clip(size: Size = USUAL) -> Example:
    side = size.side or 32
    vision = SIZES | {"image_size": side, "patch_size": 8}
    return Example(
        from_transformers("CLIPModel", {"text_config": TEXT, "vision_config": vision}),
        lambda: text(size, 16, "input_ids")() | pictures(size, side, "pixel_values")(),
        lambda out, targets: mse_loss(out.text_embeds, targets) + out.logits_per_image.square().mean(),
        lambda: torch.randn(size.batch, 512),
    )


def unet(size: Size = USUAL) -> Example:
    side = size.side or 32
    return Example(UNet(), pictures(size, side), targets=labels(size, side, side, classes=5))


def lstm(size: Size = USUAL) -> Example:
    length = size.length or 16
    return Example(
        WordLstm(),
        text(size, length, "tokens"),
        lambda outputs, targets: token_loss(outputs[0], targets),
        labels(size, length, classes=WORDS),
    )


def transformer(size: Size = USUAL) -> Example:
    length = size.length or 10
    source, target = (size.batch, length, 32), (size.batch, length - 3, 32)
    return Example(
        nn.Transformer(32, 4, 2, 2, 64, 0.0, batch_first=True),
        lambda: {"src": torch.randn(source), "tgt": torch.randn(target)},
        mse_loss,
        lambda: torch.randn(target),
        fixed=True,
    )


def mlp(size: Size = USUAL) -> Example:
    batch = size.batch
    return Example(
        narrow_mlp(), lambda: {"input": torch.randn(batch, 8)}, mse_loss, lambda: torch.randn(batch, 1)
    )


def awkward(size: Size = USUAL) -> Example:
    return Example(
        Awkward(),
        lambda: {"x": torch.randn(size.batch, 8), "keep": torch.rand(size.batch, 8) > 0.3},
        lambda outputs, targets: cross_entropy(outputs["scores"], targets),
        labels(size, classes=3),
        {"times": 3},
    )


ARCHITECTURES: dict[str, Maker] = {
    "resnet18": from_torchvision("resnet18"),
    "mobilenet_v3": from_torchvision("mobilenet_v3_small"),
    "efficientnet_b0": from_torchvision("efficientnet_b0"),
    "densenet121": from_torchvision("densenet121"),
    "convnext_tiny": from_torchvision("convnext_tiny"),
    "shufflenet_v2": from_torchvision("shufflenet_v2_x0_5"),
    "swin_t": from_torchvision("swin_t"),
    "mnasnet0_5": from_torchvision("mnasnet0_5"),
    "regnet_y_400mf": from_torchvision("regnet_y_400mf"),
    "lraspp": lraspp,
    "vit_tiny": from_timm("vit_tiny_patch16_224", in_patches=True),
    "mlp_mixer": from_timm("mixer_s32_224", in_patches=True),
    "regnety": from_timm("regnety_002"),
    "bert": bert(TEXT),
    "llama": llama(TEXT | {"num_key_value_heads": 2}),
    "vit": vit,
    "gpt2": gpt2,
    "t5": t5,
    "clip": clip,
    "unet": unet,
    "lstm": lstm,
    "transformer": transformer,
    "mlp": mlp,
    "awkward": awkward,
}

# At their published sizes, on 128 tokens.
LARGE: dict[str, Maker] = {
    "bert_base": bert({}, 128),
    "llama_135m": llama(
        {"hidden_size": 576, "intermediate_size": 1536, "num_hidden_layers": 30, "num_attention_heads": 9,
         "num_key_value_heads": 3, "vocab_size": 49152}, 128,
    ),
}  # fmt: skip


def example_for(flags: Namespace) -> Example:
    """By the flags of benchmarks.pytorch, of which any dropout stands for the architecture's own."""
    size = Size(flags.batch_size or BATCH, flags.image_size or 0, flags.seq_len or 0)
    example = (ARCHITECTURES | LARGE)[flags.architecture](size)
    example.keeps_dropout = bool(flags.dropout)
    return example
