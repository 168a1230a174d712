"""Check: an export gets the right samples, however its example inputs were made."""

import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from torch import nn

from harness.program import bench
from helpers import refusal
from reference.language import write_tokens

ONE_STEP = {"device": "cpu", "steps": 1, "warmup": 0, "no_shuffle": True}
SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4}


def exported(path, model, **inputs):
    torch.export.save(torch.export.export(model.train(), (), inputs), path)
    return path


def test_a_decoder_with_shared_or_padded_examples(tmp_path):
    config = transformers.LlamaConfig(vocab_size=99, initializer_range=0.2, use_cache=False, **SIZES)
    model = transformers.LlamaForCausalLM(config)
    tokens = torch.randint(99, (400,))
    text = write_tokens(tmp_path / "tokens.bin", tokens)
    ids = tokens[:64].view(4, 16).clone()
    whole, padded = torch.ones_like(ids), torch.ones_like(ids)
    padded[0, :12] = 0
    expected = model(input_ids=ids, labels=ids).loss.item()
    same = exported(tmp_path / "same.pt2", model, input_ids=ids, attention_mask=whole, labels=ids)
    masked = exported(
        tmp_path / "padded.pt2", model, input_ids=ids, attention_mask=padded, labels=ids.clone()
    )
    for path in (same, masked):
        assert abs(bench(model=path, data=text, **ONE_STEP)["step_loss"][0] - expected) <= 1e-5

    masks, samples = torch.cat([padded, whole]), tmp_path / "samples.safetensors"
    save_file(
        {"input_ids": ids.repeat(2, 1), "attention_mask": masks, "labels": ids.repeat(2, 1).flip(1)}, samples
    )
    for data in ("synthetic", samples):
        summary = bench(model=masked, data=data, **ONE_STEP)["summary"]
        assert abs(summary["tokens_per_s"] / summary["samples_per_s"] - 13) < 1e-9
        assert summary["padding_share"] == 3 / 16
    assert "clone()" in refusal(model=same, data=samples, **ONE_STEP)


def test_a_vit_with_its_own_loss_gets_the_classes(tmp_path):
    for number in range(36):
        place = tmp_path / "pictures" / str(number % 3)
        place.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (20, 20), ("red", "green", "blue")[number % 3]).save(place / f"{number}.webp")
    config = transformers.ViTConfig(image_size=16, patch_size=8, num_labels=3, **SIZES)
    example = {"pixel_values": torch.randn(3, 3, 16, 16), "labels": torch.tensor([0, 0, 0])}
    path = exported(tmp_path / "vit.pt2", transformers.ViTForImageClassification(config), **example)
    for engine in ("eager", "tuned"):
        run = bench(model=path, data=tmp_path / "pictures", epochs=3, device="cpu", engine=engine)
        assert run["summary"]["best_test_accuracy"] == 100, engine


class Weighted(nn.Module):
    """Its loss tells where each of its integers was."""

    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(4, 3))

    def forward(self, first, second):
        return (self.weight * (first + 100 * second)).mean()


NUMBERS = torch.arange(16).view(4, 4)
VIEWS = {
    "transposes": (torch.arange(12).view(3, 4).t(), torch.arange(12).flip(0).view(3, 4).t()),
    "slices of one tensor": (NUMBERS[:, :-1], NUMBERS[:, 1:]),
}


@pytest.mark.parametrize(("first", "second"), VIEWS.values(), ids=VIEWS)
def test_examples_that_are_views(first, second, tmp_path):
    model = Weighted()
    run = bench(model=exported(tmp_path / "views.pt2", model, first=first, second=second), **ONE_STEP)
    assert abs(run["step_loss"][0] / model(first, second).item() - 1) <= 1e-6


class Sequence(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.words, self.layer = nn.Embedding(9, 8), layer

    def forward(self, tokens):
        x = self.words(tokens)
        return self.layer(x, x, x)[0] if isinstance(self.layer, nn.MultiheadAttention) else self.layer(x)[0]


@pytest.mark.parametrize(
    ("kind", "size", "batch_first"),
    [
        (nn.LSTM, 8, False),
        (nn.GRU, 8, True),
        (nn.MultiheadAttention, 2, False),
        (nn.MultiheadAttention, 2, True),
    ],
)
def test_samples_are_counted_along_the_batch(kind, size, batch_first, tmp_path):
    model = Sequence(kind(8, size, batch_first=batch_first))
    path = exported(tmp_path / "sequence.pt2", model, tokens=torch.randint(9, (7, 3)))
    assert bench(model=path, **ONE_STEP)["summary"]["samples"] == (7 if batch_first else 3)
