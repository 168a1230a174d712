"""Check: ResNet-50 and ViT train as torchvision's do, and class folders are read as by its ImageFolder."""

import argparse
import copy
import tempfile
from pathlib import Path

import torch
import torchvision
from harness import Checks, bench
from photos import image_folder, photo
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

SIDE, CLASSES, BATCH, STEPS = 48, 3, 8, 3
FLAGS: dict[str, dict[str, object]] = {
    "resnet50": {"model": "resnet50"},
    "vit": {"model": "vit", "preset": "tiny", "num_layers": 3},
}


def make_network(name: str, channels: int) -> nn.Module:
    network: nn.Module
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


def write_idx(folder: Path) -> tuple[Tensor, Tensor]:
    """Grey pictures, which unlike a folder's are trained on as they are."""
    pixels = torch.randint(256, (BATCH * STEPS, SIDE, SIDE), dtype=torch.uint8)
    labels = (torch.arange(len(pixels)) % CLASSES).to(torch.uint8)
    folder.mkdir()
    for part in ("train", "t10k"):
        for name, values in (("images-idx3", pixels), ("labels-idx1", labels)):
            header = bytes([0, 0, 8, values.dim()]) + b"".join(
                size.to_bytes(4, "big") for size in values.shape
            )
            (folder / f"{part}-{name}-ubyte").write_bytes(header + values.numpy().tobytes())
    return pixels.unsqueeze(1).double() / 255, labels.long()


def train(name: str, network: nn.Module, inputs: Tensor, targets: Tensor, lr: float) -> list[float]:
    optimizer = (
        torch.optim.SGD(network.parameters(), lr=lr, momentum=0.9, weight_decay=1e-4)
        if name == "resnet50"
        else torch.optim.AdamW(network.parameters(), lr=lr, weight_decay=0.05)
    )
    losses = []
    for x, y in zip(inputs.split(BATCH), targets.split(BATCH), strict=True):
        optimizer.zero_grad()
        loss = cross_entropy(network(x), y)
        loss.backward()
        if name == "vit":
            nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        losses.append(loss.item())
    return losses


def check_training(name: str, device: str, folder: Path, checks: Checks) -> None:
    inputs, targets = write_idx(folder / name)
    start = make_network(name, channels=1)
    save_file(start.state_dict(), folder / "start")
    first, trained = copy.deepcopy(start).double(), copy.deepcopy(start).double()
    train(name, first, inputs[:BATCH], targets[:BATCH], lr=0)
    losses = train(name, trained, inputs, targets, lr=1e-3)
    before, expected = start.state_dict(), trained.state_dict()
    for engine in ("eager", "tuned"):
        what = f"{name} {engine}"
        job = FLAGS[name] | {
            "engine": engine,
            "device": device,
            "precision": "fp32",
            "data": folder / name,
            "batch_size": BATCH,
        }
        job |= {"no_shuffle": True, "warmup": 1, "init": folder / "start", "save": folder / "end"}

        bench(optimizer="sgd", lr=100, steps=1, **job)
        moved = load_file(folder / "end")
        errors = []
        for key, weights in first.named_parameters():
            assert weights.grad is not None
            gradient = (before[key].double() - moved[key]) / 100 - 1e-4 * before[key]
            errors.append(float((gradient - weights.grad).norm() / weights.grad.norm()))
        # A ReLU that rounding puts on the other side of zero moves a gradient by up to a percent.
        checks.at_most(
            f"{what}, the worst of {len(errors)} gradients", max(errors), 2e-2 if name == "resnet50" else 1e-4
        )

        run = bench(lr=1e-3, steps=STEPS, **job)
        errors = [abs(ours / theirs - 1) for ours, theirs in zip(run["step_loss"], losses, strict=True)]
        checks.at_most(f"{what}, first loss", errors[0], 1e-5)
        checks.at_most(f"{what}, losses over {STEPS} steps of {run['spec']['optimizer']}", max(errors), 1e-3)
        saved = load_file(folder / "end")
        copy.deepcopy(start).load_state_dict(saved)  # refuses any name that differs
        for kind, tensors in (("parameters", start.named_parameters()), ("buffers", start.named_buffers())):
            if keys := [key for key, _ in tensors]:
                off, far = (
                    torch.cat([(one[key] - expected[key]).flatten() for key in keys])
                    for one in (saved, before)
                )
                checks.at_most(f"{what}, trained {kind}", float(off.norm() / far.norm()), 2e-2)


def write_class_folders(folder: Path) -> None:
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


def check_folder(name: str, device: str, folder: Path, checks: Checks) -> None:
    network = make_network(name, channels=3).eval()
    inputs, targets = torch.utils.data.default_collate(
        list(image_folder(folder / "pictures/val", False, SIDE))
    )
    save_file(network.state_dict(), folder / "start")
    for engine in ("eager", "tuned"):
        run = bench(
            **FLAGS[name], engine=engine, device=device, data=folder / "pictures", image_size=SIDE, epochs=1,
            batch_size=5, lr=1e-4, warmup=0, init=folder / "start", save=folder / "end",
        )  # fmt: skip
        network.load_state_dict(load_file(folder / "end"))
        with torch.no_grad():
            loss = cross_entropy(network(inputs), targets).item()
        error = abs(run["epochs"][0]["test_loss"] / loss - 1)
        checks.at_most(f"{name} {engine}, test loss on class folders", error, 1e-3)
        checks.that(
            run["summary"]["samples"] == 21 and "damaged_pictures" not in str(run["notes"]),
            "all 21 were trained on",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="bench's device; torchvision stays on CPU")
    args = parser.parse_args()
    torch.manual_seed(0)
    checks = Checks()
    with tempfile.TemporaryDirectory() as scratch:
        write_class_folders(Path(scratch, "pictures"))
        for name in FLAGS:
            check_training(name, args.device, Path(scratch), checks)
        check_folder("vit", args.device, Path(scratch), checks)
    checks.finish()


if __name__ == "__main__":
    main()
