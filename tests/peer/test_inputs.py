"""Check: models, weights and pictures as PyTorch, safetensors and Pillow write them."""

import numpy
import pytest
import torch
import torchvision
from PIL import Image, ImageOps
from safetensors.torch import load_model, save_file, save_model
from torch import nn

from harness.program import bench
from helpers import refusal, scripted

JOB = {"data": "synthetic", "device": "cpu", "limit": 17, "batch_size": 4, "epochs": 1, "warmup": 0}
TYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float64 float8_e4m3fn float8_e5m2 complex64"


def classifier(*middle):
    """`middle` gets images of 6 x 1 x 1."""
    return nn.Sequential(nn.Conv2d(1, 6, 28), *middle, nn.Flatten(), nn.Linear(6, 10))


def quantized():
    return torch.ao.quantization.quantize_dynamic(classifier(), {nn.Linear})


IMAGES = torch.zeros(3, 1, 28, 28)
REFUSED = {
    "time it with 'bench infer'": lambda: torch.jit.script(quantized()),
    "optimize_for_inference": lambda: torch.jit.optimize_for_inference(torch.jit.script(classifier().eval())),
    "torchvision::deform_conv2d": lambda: torch.jit.trace(
        torchvision.ops.DeformConv2d(1, 1, 1), (IMAGES, torch.zeros(3, 2, 28, 28))
    ),
    "give --batch_size 3": lambda: torch.jit.trace(
        nn.Sequential(nn.Flatten(0), nn.Unflatten(0, (3, 784)), nn.Linear(784, 10)), IMAGES
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusal(cause, tmp_path):
    REFUSED[cause]().save(str(tmp_path / "model.pt"))
    assert cause in refusal(model=tmp_path / "model.pt", **JOB).replace(str(tmp_path), "")


def test_a_quantized_model_infers(tmp_path):
    run = bench("infer", model=scripted(quantized(), tmp_path / "model.pt"), **JOB)
    assert run["summary"]["samples"] == 17


def test_batch_norm_on_one_pixel(tmp_path):
    network = classifier(nn.BatchNorm2d(6))
    run = bench(model=scripted(network, tmp_path / "norm.pt"), save=tmp_path / "end", **JOB)
    assert run["summary"]["samples"] == 16, "it trains without the last sample"
    load_model(network, tmp_path / "end")
    assert network.state_dict()["1.num_batches_tracked"] == 4, "no probe moves its statistics"


def test_tied_weights_and_buffers_of_every_type_load(tmp_path):
    def tied():
        first, second = nn.Conv2d(6, 6, 1), nn.Conv2d(6, 6, 1)
        second.weight = first.weight
        network = classifier(first, second)
        for name in TYPES.split():
            network.register_buffer(f"of_{name}", torch.ones(3).to(getattr(torch, name)))
        return network

    network = tied()
    expected = bench(model=scripted(network, tmp_path / "own.pt"), **JOB)["step_loss"]
    other = scripted(tied(), tmp_path / "other.pt")
    save_model(network, str(tmp_path / "one twin"))
    wrapped = nn.DataParallel(torch.compile(network))
    save_file({name: value.clone() for name, value in wrapped.state_dict().items()}, tmp_path / "wrapped")
    for name in ("one twin", "wrapped"):
        assert bench(model=other, init=tmp_path / name, **JOB)["step_loss"] == expected, name


@pytest.mark.parametrize(("mode", "orientation"), [("CMYK", 1), *(("RGB", number) for number in range(2, 9))])
def test_a_jpeg_is_read_as_by_pillow(mode, orientation, tmp_path):
    noise = Image.fromarray(numpy.random.default_rng(0).integers(0, 256, (8, 16, 3), dtype=numpy.uint8))
    photo, exif = tmp_path / "photo.jpg", Image.Exif()
    exif[0x0112] = orientation
    noise.convert(mode).save(photo, exif=exif, subsampling=0)
    bench(model="image", pictures=tmp_path, **JOB | {"data": photo})
    theirs = numpy.asarray(ImageOps.exif_transpose(Image.open(photo)).convert("RGB"), dtype=int)
    ours = numpy.asarray(Image.open(tmp_path / "image-target.png"), dtype=int)
    assert ours.shape == theirs.shape
    assert abs(ours - theirs).max() <= 1
