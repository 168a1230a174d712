"""Check: models, weights and pictures as PyTorch, safetensors and Pillow write them."""

import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy
import torch
import torchvision
from harness import BENCH, Checks, bench, flags
from PIL import Image, ImageOps
from safetensors.torch import load_model, save_file, save_model
from torch import nn

JOB: dict[str, object] = {
    "data": "synthetic",
    "device": "cpu",
    "limit": 17,
    "batch_size": 4,
    "epochs": 1,
    "warmup": 0,
}
TYPES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float64 float8_e4m3fn float8_e5m2 complex64"


def classifier(*middle: nn.Module) -> nn.Sequential:
    """`middle` gets images of 6 x 1 x 1."""
    return nn.Sequential(nn.Conv2d(1, 6, 28), *middle, nn.Flatten(), nn.Linear(6, 10))


def scripted(network: nn.Module, path: Path) -> Path:
    torch.jit.script(network).save(str(path))
    return path


def check_refusals(folder: Path, checks: Checks) -> None:
    image = torch.zeros(3, 1, 28, 28)
    offsets = torch.zeros(3, 2, 28, 28)
    quantized = torch.ao.quantization.quantize_dynamic(classifier(), {nn.Linear})
    modules = {
        "time it with 'bench infer'": torch.jit.script(quantized),
        "optimize_for_inference": torch.jit.optimize_for_inference(torch.jit.script(classifier().eval())),
        "torchvision::deform_conv2d": torch.jit.trace(
            torchvision.ops.DeformConv2d(1, 1, 1), (image, offsets)
        ),
        "give --batch_size 3": torch.jit.trace(
            nn.Sequential(nn.Flatten(0), nn.Unflatten(0, (3, 784)), nn.Linear(784, 10)), image
        ),
    }
    for cause, module in modules.items():
        module.save(str(folder / "model.pt"))
        command = [BENCH, *flags(model=folder / "model.pt", **JOB)]
        ended = subprocess.run(command, capture_output=True, text=True, check=False)
        refused = ended.returncode == 2 and cause in ended.stderr and ended.stderr.count("\n") == 1
        checks.that(refused, f"refused with {cause} {'' if refused else ended.stderr}")
    run = bench("infer", model=scripted(quantized, folder / "model.pt"), **JOB)
    checks.that(run["summary"]["samples"] == 17, "a quantized model infers")


def check_batch_norm(folder: Path, checks: Checks) -> None:
    network = classifier(nn.BatchNorm2d(6))
    run = bench(model=scripted(network, folder / "norm.pt"), save=folder / "end", **JOB)
    checks.that(run["summary"]["samples"] == 16, "BatchNorm on 1 x 1 trains without the last sample")
    load_model(network, folder / "end")
    checks.that(network.state_dict()["1.num_batches_tracked"] == 4, "and no probe moves its statistics")


def check_weights(folder: Path, checks: Checks) -> None:
    def tied() -> nn.Module:
        first, second = nn.Conv2d(6, 6, 1), nn.Conv2d(6, 6, 1)
        second.weight = first.weight
        network = classifier(first, second)
        for name in TYPES.split():
            network.register_buffer(f"of_{name}", torch.ones(3).to(getattr(torch, name)))
        return network

    network = tied()
    expected = bench(model=scripted(network, folder / "own.pt"), **JOB)["step_loss"]
    other = scripted(tied(), folder / "other.pt")
    save_model(network, str(folder / "one twin"))
    wrapped = nn.DataParallel(torch.compile(network))  # type: ignore[type-var]
    save_file({name: value.clone() for name, value in wrapped.state_dict().items()}, folder / "wrapped")
    for name in ("one twin", "wrapped"):
        losses = bench(model=other, init=folder / name, **JOB)["step_loss"]
        checks.that(losses == expected, f"tied weights and buffers of every type load from '{name}'")


def check_pictures(folder: Path, checks: Checks) -> None:
    noise = Image.fromarray(numpy.random.default_rng(0).integers(0, 256, (8, 16, 3), dtype=numpy.uint8))
    for mode, orientation in [("CMYK", 1), *(("RGB", number) for number in range(2, 9))]:
        exif = Image.Exif()
        exif[0x0112] = orientation
        noise.convert(mode).save(folder / "photo.jpg", exif=exif, subsampling=0)
        bench(model="image", pictures=folder, **JOB | {"data": folder / "photo.jpg"})
        theirs = numpy.asarray(
            ImageOps.exif_transpose(Image.open(folder / "photo.jpg")).convert("RGB"), dtype=int
        )
        ours = numpy.asarray(Image.open(folder / "image-target.png"), dtype=int)
        same = ours.shape == theirs.shape and abs(ours - theirs).max() <= 1
        checks.that(bool(same), f"a {mode} JPEG with orientation {orientation} is Pillow's picture")


def main() -> None:
    warnings.simplefilter("ignore")  # PyTorch has deprecated TorchScript and this way to quantize
    torch.manual_seed(0)
    checks = Checks()
    with tempfile.TemporaryDirectory() as scratch:
        for check in (check_refusals, check_batch_norm, check_weights, check_pictures):
            check(Path(scratch), checks)
    checks.finish()


if __name__ == "__main__":
    main()
