"""Made-up photographs, and torchvision's usual way to load a folder of them."""

from pathlib import Path

import torch
from PIL import Image
from torchvision import datasets, transforms

FINISH = [transforms.ToTensor(), transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))]


def photo(columns: int, rows: int) -> Image.Image:
    """Detail at every scale. At 500 x 375 and quality 90 it takes about 100 kB, as ImageNet's do."""
    shades = torch.full((1, 3, rows, columns), 0.5)
    for cell in (1, 2, 4, 16, 64):
        noise = torch.randn(1, 3, rows // cell + 2, columns // cell + 2) * (0.04 if cell < 16 else 0.12)
        shades += torch.nn.functional.interpolate(noise, (rows, columns), mode="bilinear")
    picture: Image.Image = transforms.functional.to_pil_image(shades[0].clamp(0, 1))
    return picture


def image_folder(folder: str | Path, training: bool, side: int = 224) -> datasets.ImageFolder:
    crop = (
        [transforms.RandomResizedCrop(side), transforms.RandomHorizontalFlip()]
        if training
        else [transforms.Resize(side * 256 // 224), transforms.CenterCrop(side)]
    )
    return datasets.ImageFolder(str(folder), transforms.Compose(crop + FINISH))
