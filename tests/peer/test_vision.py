"""Check: ResNet-50 and ViT train as torchvision's do, and class folders are read as by its ImageFolder."""

import copy

import pytest
import torch
import torchvision
from safetensors.torch import load_file, save_file
from torch import nn

from harness.program import bench
from helpers import (
    classifying,
    in_batches,
    largest,
    parameters_and_buffers,
    relative_error,
    train,
    update_error,
)
from reference.networks import imagenet_recipe
from reference.photos import image_folder, photo

SIDE, CLASSES, BATCH, STEPS = 48, 3, 8, 3
FLAGS = {
    "resnet50": {"model": "resnet50"},
    "vit": {"model": "vit", "preset": "tiny", "num_layers": 3},
}


def make_network(name, channels):
    if name == "resnet50":
        network = torchvision.models.resnet50(num_classes=CLASSES)
        network.conv1 = nn.Conv2d(channels, 64, 7, stride=2, padding=3, bias=False)
    else:
        network = torchvision.models.VisionTransformer(SIDE, 16, 3, 3, 192, 768, num_classes=CLASSES)
        network.conv_proj = nn.Conv2d(channels, 192, 16, stride=16)
    with torch.no_grad():
        for key, weights in network.named_parameters():
            if weights.dim() == 1 or not weights.any():
                weights.add_(0.05 * torch.randn_like(weights))
            if key.endswith("bn3.weight"):  # at full strength, the 16 branches turn rounding into chaos
                weights.mul_(0.1)
    return network


def write_idx(folder):
    """Grey pictures, which unlike a folder's are trained on as they are."""
    pixels = torch.randint(256, (BATCH * STEPS, SIDE, SIDE), dtype=torch.uint8)
    labels = (torch.arange(len(pixels)) % CLASSES).to(torch.uint8)
    for part in ("train", "t10k"):
        for name, values in (("images-idx3", pixels), ("labels-idx1", labels)):
            header = bytes([0, 0, 8, values.dim()]) + b"".join(
                size.to_bytes(4, "big") for size in values.shape
            )
            (folder / f"{part}-{name}-ubyte").write_bytes(header + values.numpy().tobytes())
    return pixels.unsqueeze(1).double() / 255, labels.long()


@pytest.mark.parametrize("name", FLAGS)
def test_training(name, device, tmp_path, tmp_path_factory):
    data = tmp_path_factory.mktemp(name)
    batches, start = in_batches(BATCH, *write_idx(data)), make_network(name, channels=1)
    before = start.state_dict()
    save_file(before, tmp_path / "start")
    first, trained = copy.deepcopy(start).double(), copy.deepcopy(start).double()
    optimizer, clip = imagenet_recipe(name, trained, lr=1e-3)
    losses = train(classifying(trained), optimizer, batches, clip)
    train(
        classifying(first), torch.optim.SGD(first.parameters(), lr=0), batches[:1], clip
    )  # for its gradients
    for engine in ("eager", "tuned"):
        job = dict(FLAGS[name], engine=engine, device=device, precision="fp32", data=data, batch_size=BATCH)
        job |= {"no_shuffle": True, "warmup": 1, "init": tmp_path / "start", "save": tmp_path / "end"}

        bench(optimizer="sgd", lr=100, steps=1, **job)
        moved, errors = load_file(tmp_path / "end"), []
        for key, weights in first.named_parameters():
            gradient = (before[key].double() - moved[key]) / 100 - 1e-4 * before[key]
            errors.append(float((gradient - weights.grad).norm() / weights.grad.norm()))
        # A ReLU that rounding puts on the other side of zero moves a gradient by up to a percent.
        assert largest(errors) <= (2e-2 if name == "resnet50" else 1e-4), engine

        run = bench(lr=1e-3, steps=STEPS, **job)
        assert relative_error(run["step_loss"][:1], losses[:1]) <= 1e-5, engine
        assert relative_error(run["step_loss"], losses) <= 1e-3, engine
        saved = load_file(tmp_path / "end")
        copy.deepcopy(start).load_state_dict(saved)  # refuses any name that differs
        for names in parameters_and_buffers(start):
            assert update_error(saved, trained.state_dict(), before, names) <= 2e-2, engine


def write_class_folders(folder):
    kinds = [
        ("RGB", "JPEG", "jpg"),
        ("L", "JPEG", "JPEG"),
        ("CMYK", "JPEG", "jpeg"),
        ("RGBA", "PNG", "JPEG"),
        ("P", "PNG", "PNG"),
        ("RGB", "WEBP", "webp"),
        ("P", "BMP", "bmp"),
    ]
    for part in ("train", "val"):
        for label in ("n10", "n2", "Zebra"):
            (folder / part / label).mkdir(parents=True)
            for number, (mode, kind, ending) in enumerate(kinds):
                picture = photo(*torch.randint(30, 200, (2,)).tolist()).convert(mode)
                if mode == "RGBA":
                    picture.putalpha(100)
                exif = picture.getexif()
                exif[0x0112] = 6  # on its side, which ImageFolder ignores
                picture.save(folder / part / label / f"{number}.{ending}", kind, exif=exif)


def test_class_folders(engine, device, tmp_path):
    write_class_folders(tmp_path / "pictures")
    network = make_network("vit", channels=3).eval()
    batch = torch.utils.data.default_collate(list(image_folder(tmp_path / "pictures/val", False, SIDE)))
    save_file(network.state_dict(), tmp_path / "start")
    run = bench(
        **FLAGS["vit"], engine=engine, device=device, data=tmp_path / "pictures", image_size=SIDE, epochs=1,
        batch_size=5, lr=1e-4, warmup=0, init=tmp_path / "start", save=tmp_path / "end",
    )  # fmt: skip
    network.load_state_dict(load_file(tmp_path / "end"))
    assert abs(run["epochs"][0]["test_loss"] / classifying(network)(*batch).item() - 1) <= 1e-3
    assert run["summary"]["samples"] == 21
    assert "damaged_pictures" not in str(run["notes"])
