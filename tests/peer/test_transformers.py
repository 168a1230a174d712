"""Check: small random GPT-2s and Llamas train as transformers' do, and their weights pass both ways."""

import argparse
import copy
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from harness import Checks, Json, bench
from language import adamw, rate_factor, windows, write_tokens
from safetensors.torch import load_model
from torch import Tensor
from torch.nn.functional import cross_entropy

WORDS, LENGTH, BATCH, EPOCHS = 97, 16, 12, 3
SHAPE = {"preset": "tiny", "num_layers": 2, "num_heads": 4, "hidden_size": 32, "vocab_size": WORDS}
# Three epochs are 123 steps, so the rate both rises and falls. The last batch of each has 7 windows.
TRAINING_WINDOWS = 40 * BATCH + 7


def random_model(name: str) -> Any:
    shared: dict[str, Any] = {"vocab_size": WORDS, "bos_token_id": 0, "eos_token_id": 0, "use_cache": False}
    no_dropout: dict[str, Any] = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}
    config: Any = (
        transformers.GPT2Config(n_layer=2, n_head=4, n_embd=32, n_positions=64, **no_dropout, **shared)
        if name == "gpt2"
        else transformers.LlamaConfig(
            num_hidden_layers=2, num_attention_heads=4, num_key_value_heads=2, hidden_size=32,
            intermediate_size=352, rms_norm_eps=1e-5, tie_word_embeddings=True, **shared,
        )
    )  # fmt: skip
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():  # so that no bias is 0, no norm's weight is 1, and attention is far from even
        for weights in model.parameters():
            weights += 0.1 * torch.randn_like(weights)
    return model


def loss_of(model: Any, inputs: Tensor, targets: Tensor) -> Tensor:
    return cross_entropy(model(inputs).logits.flatten(0, 1), targets.flatten())


def train(model: Any, inputs: Tensor, targets: Tensor) -> list[float]:
    batches = list(zip(inputs.split(BATCH), targets.split(BATCH), strict=True)) * EPOCHS
    optimizer = adamw(model, 1e-3, 0.99)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, len(batches)))
    losses = []
    for batch in batches:
        optimizer.zero_grad()
        loss = loss_of(model, *batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
    return losses


def flat(model: Any) -> Tensor:
    return torch.cat([weights.detach().double().flatten() for weights in model.parameters()])


class Comparison:
    def __init__(self, name: str, folder: Path, checks: Checks) -> None:
        torch.manual_seed(0)
        self.name, self.folder, self.checks = name, folder, checks
        self.start = random_model(name)
        self.start.save_pretrained(folder / name)
        tokens = (WORDS * torch.rand((TRAINING_WINDOWS * LENGTH + 5) * 10 // 9) ** 3).long()
        write_tokens(folder / "tokens.bin", tokens)
        self.training = windows(tokens[: len(tokens) * 9 // 10], LENGTH)
        self.test = windows(tokens[len(tokens) * 9 // 10 :], LENGTH)
        self.trained = copy.deepcopy(self.start)
        self.losses = train(self.trained, *self.training)

    def run(self, **values: object) -> tuple[Json, Any]:
        """bench's result, and the weights that it saved as transformers loads them."""
        saved = self.folder / f"{self.name}-saved"
        saved.mkdir(exist_ok=True)
        shutil.copy(self.folder / self.name / "config.json", saved)
        run = bench(
            model=self.name, **SHAPE, seq_len=LENGTH, data=self.folder / "tokens.bin", no_shuffle=True,
            init=self.folder / self.name, save=saved / "model.safetensors", precision="fp32", **values,
        )  # fmt: skip
        load_model(copy.deepcopy(self.start), saved / "model.safetensors")  # refuses any name that differs
        return run, transformers.AutoModelForCausalLM.from_pretrained(saved)

    def gradients(self, **values: object) -> None:
        # The first step of SGD has a hundredth of the rate, so it moves each weight by its clipped gradient.
        _, moved = self.run(optimizer="sgd", lr=100, steps=1, **values)
        exact = copy.deepcopy(self.start).double()
        loss_of(exact, self.training[0][:BATCH], self.training[1][:BATCH]).backward()
        torch.nn.utils.clip_grad_norm_(exact.parameters(), 1)
        errors = [
            float((before - after - before.grad).detach().norm() / before.grad.norm())
            for before, after in zip(exact.parameters(), moved.parameters(), strict=True)
        ]
        self.checks.at_most(f"{self.name} {values}, the worst of {len(errors)} gradients", max(errors), 1e-4)

    def steps(self, **values: object) -> None:
        what = f"{self.name} {values}"
        run, trained = self.run(epochs=EPOCHS, **values)
        errors = [abs(ours - theirs) for ours, theirs in zip(run["step_loss"], self.losses, strict=True)]
        self.checks.at_most(f"{what}, losses over {len(errors)} steps of AdamW", max(errors), 2e-5)
        error = (flat(trained) - flat(self.trained)).norm() / (flat(self.start) - flat(self.trained)).norm()
        self.checks.at_most(f"{what}, trained weights", float(error), 1e-3)
        test_loss = loss_of(trained, *self.test).item()
        self.checks.at_most(f"{what}, test loss", abs(run["epochs"][-1]["test_loss"] - test_loss), 1e-5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="bench's device; transformers stays on CPU")
    args = parser.parse_args()
    transformers.utils.logging.disable_progress_bar()
    checks = Checks()
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("gpt2", "llama"):
            comparison = Comparison(name, Path(scratch), checks)
            for engine in ("eager", "tuned"):
                comparison.gradients(device=args.device, engine=engine)
                comparison.steps(device=args.device, engine=engine)
                comparison.steps(device=args.device, engine=engine, batch_size=3, accumulate=4)
            comparison.steps(device="cpu", ranks=2, batch_size=3, accumulate=4)
    checks.finish()


if __name__ == "__main__":
    main()
