"""Check: an export gets the right samples, however its example inputs were made."""

import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers
from harness import BENCH, Checks, Json, bench, flags
from language import write_tokens
from PIL import Image
from safetensors.torch import save_file
from torch import Tensor, nn

ONE_STEP: Json = {"device": "cpu", "steps": 1, "warmup": 0, "no_shuffle": True}


def exported(path: Path, model: nn.Module, **inputs: Tensor) -> Path:
    torch.export.save(torch.export.export(model.train(), (), inputs), path)
    return path


def check_decoder(folder: Path, checks: Checks) -> None:
    sizes: dict[str, Any] = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(
        vocab_size=99, num_attention_heads=4, initializer_range=0.2, use_cache=False, **sizes
    )
    model = transformers.LlamaForCausalLM(config)
    tokens = torch.randint(99, (400,))
    write_tokens(folder / "tokens.bin", tokens)
    ids = tokens[:64].view(4, 16).clone()
    padded = torch.ones_like(ids)
    padded[0, :12] = 0
    expected = model(input_ids=ids, labels=ids).loss.item()
    same = exported(
        folder / "same.pt2", model, input_ids=ids, attention_mask=torch.ones_like(ids), labels=ids
    )
    masked = exported(folder / "padded.pt2", model, input_ids=ids, attention_mask=padded, labels=ids.clone())
    for what, path in (("its tokens as its labels", same), ("a padded example", masked)):
        loss = bench(model=path, data=folder / "tokens.bin", **ONE_STEP)["step_loss"][0]
        checks.at_most(f"a decoder with {what}, loss on a text", abs(loss - expected), 1e-5)

    masks = torch.cat([padded, torch.ones_like(ids)])
    samples = {"input_ids": ids.repeat(2, 1), "attention_mask": masks, "labels": ids.repeat(2, 1).flip(1)}
    save_file(samples, folder / "samples.safetensors")
    for data in ("synthetic", folder / "samples.safetensors"):
        summary = bench(model=masked, data=data, **ONE_STEP)["summary"]
        real = summary["tokens_per_s"] / summary["samples_per_s"]
        checks.that(
            abs(real - 13) < 1e-9 and summary["padding_share"] == 3 / 16, f"{real:g} real tokens of 16"
        )
    command = [BENCH, *flags(model=same, data=folder / "samples.safetensors", **ONE_STEP)]
    refused = subprocess.run(command, capture_output=True, text=True, check=False)
    checks.that(refused.returncode == 2 and "clone()" in refused.stderr, refused.stderr.strip())


def check_labels(folder: Path, checks: Checks) -> None:
    for number in range(36):
        place = folder / "pictures" / str(number % 3)
        place.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (20, 20), ("red", "green", "blue")[number % 3]).save(place / f"{number}.webp")
    sizes: dict[str, Any] = {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_labels": 3,
    }
    config = transformers.ViTConfig(num_attention_heads=4, image_size=16, patch_size=8, **sizes)
    example = {"pixel_values": torch.randn(3, 3, 16, 16), "labels": torch.tensor([0, 0, 0])}
    path = exported(folder / "vit.pt2", transformers.ViTForImageClassification(config), **example)
    for engine in ("eager", "tuned"):
        run = bench(model=path, data=folder / "pictures", epochs=3, device="cpu", engine=engine)
        checks.at_least(
            f"a ViT with its own loss gets the classes, {engine}", run["summary"]["best_test_accuracy"], 100
        )


class Weighted(nn.Module):
    """Its loss tells where each of its integers was."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.rand(4, 3))

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return (self.weight * (first + 100 * second)).mean()


def check_views(folder: Path, checks: Checks) -> None:
    model, numbers = Weighted(), torch.arange(16).view(4, 4)
    for what, (first, second) in {
        "transposes": (torch.arange(12).view(3, 4).t(), torch.arange(12).flip(0).view(3, 4).t()),
        "slices of one tensor": (numbers[:, :-1], numbers[:, 1:]),
    }.items():
        loss = bench(model=exported(folder / "views.pt2", model, first=first, second=second), **ONE_STEP)[
            "step_loss"
        ][0]
        checks.at_most(f"examples that are {what}", abs(loss / model(first, second).item() - 1), 1e-6)


class Sequence(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.words, self.layer = nn.Embedding(9, 8), layer

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.words(tokens)
        y: Tensor = (
            self.layer(x, x, x)[0] if isinstance(self.layer, nn.MultiheadAttention) else self.layer(x)[0]
        )
        return y


def check_time_first(folder: Path, checks: Checks) -> None:
    for what, layer, samples in (
        ("nn.LSTM", nn.LSTM(8, 8), 3),
        ("nn.GRU with batch_first", nn.GRU(8, 8, batch_first=True), 7),
        ("nn.MultiheadAttention", nn.MultiheadAttention(8, 2), 3),
        ("the same with batch_first", nn.MultiheadAttention(8, 2, batch_first=True), 7),
    ):
        path = exported(folder / "sequence.pt2", Sequence(layer), tokens=torch.randint(9, (7, 3)))
        counted = bench(model=path, **ONE_STEP)["summary"]["samples"]
        checks.that(counted == samples, f"{what} on 7 x 3 tokens has {counted} samples")


def main() -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    checks = Checks()
    with tempfile.TemporaryDirectory() as scratch:
        for check in (check_decoder, check_labels, check_views, check_time_first):
            check(Path(scratch), checks)
    checks.finish()


if __name__ == "__main__":
    main()
