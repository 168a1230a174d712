"""Draws wide_speed's settings. A shape is flags that both bench and benchmarks.pytorch take."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from random import Random

from harness.program import Json

# A rough model of a step on two cores, which only bounds the sizes.
FLOPS_PER_S, VALUE_S, UPDATE_S = 300e9, 0.5e-9, 1e-9
MOST_STEP_S, MOST_BYTES = 0.6, 3e9
SYNTHETIC_TOKENS, SYNTHETIC_PICTURES = 900_000, 12_800  # that bench has at least


@dataclass
class Model:
    shape: Json
    parameters: float
    flops: float  # of a sample's forward pass
    values: float  # that its layers write in it
    most_batch: int
    samples: int | None = None  # that bench may go through in an epoch, unless its batches are always whole
    convolutional: bool = False


@dataclass
class Setting:
    command: str
    shape: Json
    limit: int | None  # of whole batches
    convolutional: bool
    step_s: float
    memory_bytes: float


def size(draw: Random, least: int, most: int, step: int = 1) -> int:
    """Even in the logarithm. Two in five are round: a power of two, or three times one."""
    value = math.exp(draw.uniform(math.log(least), math.log(most + 1)))
    if draw.random() < 0.4:
        power = 2 ** int(math.log2(value))
        value = power * 1.5 if value >= power * 1.5 else power
    return max(least, int(value) // step * step)


def dropout(draw: Random) -> float:
    return draw.choice((0.0, 0.0, 0.1, 0.2))


def blocks(layers: int, width: int, block: float, tokens: int, ends: float = 0) -> tuple[float, float]:
    """A transformer's FLOPs and values, with `block` weights in each layer and `ends` in its output layer."""
    flops = tokens * (2 * (layers * block + ends) + 4 * layers * tokens * width)
    return flops, tokens * (layers * (24 * width + tokens * width / 32) + 2 * ends / width)


def decoder(name: str, draw: Random) -> Model:
    heads, head_size = draw.randint(1, 14), draw.choice((16, 24, 32, 40, 48, 64, 64, 64, 80, 128))
    layers, width, length, words = (
        size(draw, 1, 24),
        heads * head_size,
        size(draw, 8, 2048),
        size(draw, 50, 60000),
    )
    shape = dict(model=name, preset="tiny", num_layers=layers, num_heads=heads, hidden_size=width)
    shape |= dict(seq_len=length, vocab_size=words, dropout=dropout(draw))
    block = 12 * width**2
    if name != "gpt2":
        shared = draw.choice([count for count in range(1, heads + 1) if heads % count == 0])
        inner = size(draw, 2 * width, 5 * width)
        shape |= dict(num_kv_heads=shared, intermediate_size=inner)
        shape |= dict(model_type=draw.choice(("qwen2", "qwen3"))) if name == "qwen" else {}
        block = width * (2 * width + 2 * shared * head_size + 3 * inner)
    work = blocks(layers, width, block, length, words * width)
    return Model(shape, layers * block + words * width, *work, 256, SYNTHETIC_TOKENS // length)


def vit(draw: Random) -> Model:
    heads, head_size = draw.randint(1, 12), draw.choice((32, 48, 64, 64, 80))
    layers, width, side = size(draw, 2, 12), heads * head_size, size(draw, 32, 384, 16)
    shape = dict(model="vit", preset="tiny", num_layers=layers, num_heads=heads, hidden_size=width)
    shape |= dict(image_size=side, dropout=dropout(draw))
    flops, values = blocks(layers, width, 12 * width**2, 1 + (side // 16) ** 2)
    parameters = width * (12 * layers * width + 1768)
    return Model(
        shape, parameters, flops + 6 * width * side**2, values + 6 * side**2, 256, SYNTHETIC_PICTURES
    )


def lenet(_: Random) -> Model:
    return Model(dict(model="lenet"), 6e4, 8e5, 2e4, 4096, 60000, convolutional=True)


def resnet(draw: Random) -> Model:
    side = draw.choice((None, size(draw, 16, 96)))  # without one the images are grey, of 28 x 28
    pixels = (side or 28) ** 2
    shape = dict(model="resnet", image_size=side)
    return Model(shape, 11e6, 1.2e6 * pixels, 1800 * pixels, 512, SYNTHETIC_PICTURES, convolutional=True)


def resnet50(draw: Random) -> Model:
    side = size(draw, 40, 320)
    shape = dict(model="resnet50", image_size=side)
    return Model(shape, 26e6, 1.7e5 * side**2, 640 * side**2, 256, SYNTHETIC_PICTURES, convolutional=True)


def lstm(draw: Random) -> Model:
    layers, width, window, words = (
        draw.randint(1, 3),
        size(draw, 32, 1500),
        size(draw, 4, 256),
        size(draw, 50, 30000),
    )
    shape = dict(model="lstm", preset="small", num_layers=layers, hidden_size=width, num_steps=window)
    shape |= dict(vocab_size=words, dropout=dropout(draw))
    weights = width * (8 * layers * width + words)
    return Model(
        shape, weights + words * width, 2 * window * weights, window * (16 * layers * width + 2 * words), 256
    )


def small_mlp(name: str, draw: Random) -> Model:
    width = size(draw, 8, 512 if name in ("mlp", "deep") else 256)
    depth = draw.randint(8, 16) if name == "deep" else draw.randint(1, 7)
    activations = (
        ("tanh", "tanh", "sigmoid") if name == "pinn" else ("relu", "relu", "relu", "tanh", "sigmoid")
    )
    shape = dict(model=name, width=width, depth=depth, activation=draw.choice(activations))
    weights, values = (depth + 1) * width**2, 2 * (depth + 1) * width
    if name == "image":
        return Model(shape, weights + 2**20, 2 * weights, values + 1500, 2**17, 2**18)
    if name == "nerf":
        return Model(shape, weights, 64 * weights, 32 * (values + 150), 2**13, 100_000)
    if name == "pinn":
        return Model(shape, weights, 12 * weights, 12 * values, 2**16, 2**17)
    return Model(shape, weights, 2 * weights, values, 2**17, min(2**19, 2**22 // width))


# Parameters; FLOPs and values for each pixel; the step of a side; and whether it is convolutional.
ON_IMAGES = {
    "resnet18": (12e6, 73e3, 140, 1, True),
    "mobilenet_v3": (2.5e6, 2.4e3, 90, 1, True),
    "efficientnet_b0": (5.3e6, 16e3, 450, 1, True),
    "densenet121": (8e6, 115e3, 1000, 1, True),
    "convnext_tiny": (29e6, 180e3, 600, 1, True),
    "shufflenet_v2": (1.4e6, 1.7e3, 80, 1, True),
    "swin_t": (28e6, 250e3, 1200, 1, False),
    "mnasnet0_5": (2.2e6, 4.4e3, 190, 1, True),
    "regnet_y_400mf": (4.3e6, 16e3, 250, 1, True),
    "lraspp": (3.2e6, 16e3, 400, 1, True),
    "vit_tiny": (5.7e6, 50e3, 250, 16, False),
    "mlp_mixer": (19e6, 40e3, 100, 32, False),
    "regnety": (3.2e6, 8e3, 140, 1, True),
    "vit": (1e5, 5e3, 100, 8, False),
    "clip": (2e5, 6e3, 120, 8, False),
    "unet": (1.2e5, 60e3, 450, 4, True),
}
# Layers, width, the weights of a layer, the output layer's words, and the longest sequence.
ON_SEQUENCES = {
    "bert": (2, 64, 33e3, 0, 512),
    "llama": (2, 64, 37e3, 211, 1024),
    "gpt2": (2, 64, 50e3, 211, 1024),
    "t5": (4, 64, 40e3, 211, 512),
    "lstm": (2, 32, 8e3, 211, 256),
    "transformer": (4, 32, 10e3, 0, 512),
    "bert_base": (12, 768, 7.1e6, 0, 512),
    "llama_135m": (30, 576, 3.5e6, 49152, 512),
}
WITH_DROPOUT = ("mobilenet_v3", "efficientnet_b0", "mnasnet0_5", "bert", "gpt2", "bert_base")


def exported(name: str, draw: Random) -> Model:
    shape: Json = dict(architecture=name)
    if name in WITH_DROPOUT and draw.random() < 0.5:
        shape["dropout"] = 1  # at the architecture's own rate
    if name in ON_IMAGES:
        parameters, flops, values, step, convolutional = ON_IMAGES[name]
        side = size(draw, max(40 // step * step, step), 256, step)  # BatchNorm needs more than one value
        return Model(
            shape | {"image_size": side},
            parameters,
            flops * side**2,
            values * side**2,
            256,
            None,
            convolutional,
        )
    if name in ON_SEQUENCES:
        layers, width, block, words, longest = ON_SEQUENCES[name]
        length = size(draw, 8, longest)
        work = blocks(layers, width, block, length, words * width)
        return Model(shape | {"seq_len": length}, layers * block + words * width, *work, 256)
    return Model(shape, 1300, 2600, 140, 2**16)


Family = Callable[[Random], Model]
DECODERS: list[Family] = [functools.partial(decoder, name) for name in ("gpt2", "llama", "qwen")]
BUILT_IN: list[Family] = [*DECODERS, vit, lenet, resnet, resnet50, lstm]
BUILT_IN += [functools.partial(small_mlp, name) for name in ("mlp", "deep", "image", "pinn", "nerf")]
# Not "awkward", whose torch.cond makes eager PyTorch no fair rival.
EXPORTED: list[Family] = [functools.partial(exported, name) for name in (*ON_IMAGES, *ON_SEQUENCES, "mlp")]


def sized(draw: Random, model: Model, command: str, more: Json) -> Setting | None:
    """With a batch that keeps it within the bounds, if there is one."""
    passes = 1 if command == "infer" else 2 if "lora" in more else 3
    sample_s, sample_bytes = (
        passes * (model.flops / FLOPS_PER_S + model.values * VALUE_S),
        2 * passes * model.values,
    )
    fixed_s, fixed_bytes = (
        model.parameters * UPDATE_S * passes / 3,
        model.parameters * (18 if passes == 3 else 6),
    )
    most = int(
        min((MOST_STEP_S - fixed_s) / sample_s, (MOST_BYTES - fixed_bytes) / sample_bytes, model.most_batch)
    )
    if most < 1:
        return None
    batch = 1 if draw.random() < 0.1 else size(draw, min(2, most), most)
    limit = model.samples and max(1, model.samples // batch) * batch
    shape = model.shape | {"batch_size": batch} | more
    return Setting(
        command,
        shape,
        limit,
        model.convolutional,
        fixed_s + batch * sample_s,
        fixed_bytes + batch * sample_bytes,
    )


def setting_of(seed: int, number: int, with_bf16: bool) -> Setting:
    """It depends on no other setting. Without bf16 it is the same one in fp32."""
    draw = Random(f"{seed}/{number}")
    (families,) = draw.choices((EXPORTED, BUILT_IN, DECODERS), (40, 48, 12))
    family, command = draw.choice(families), "infer" if draw.random() < 0.35 else "train"
    more: Json = {"precision": "bf16" if draw.random() < 0.4 and with_bf16 else "fp32"}
    if families is DECODERS:
        command, more["lora"] = "train", size(draw, 2, 64)
    while (setting := sized(draw, family(draw), command, more)) is None:
        pass
    return setting
