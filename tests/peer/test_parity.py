"""Check: every network, optimizer and engine trains as Python PyTorch does from the same weights."""

import argparse
import itertools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from harness import Checks, bench, unpack_fashion
from networks import fashion_tensors, make_network, make_optimizer
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.flop_counter import FlopCounterMode

State = dict[str, Tensor]


@dataclass(frozen=True)
class Job:
    """`update_error` is the distance between the two trained models over how far training moved them.

    Adam needs more room than SGD: it turns the sign of a gradient that is only rounding into a full step.
    ResNet-18 magnifies rounding so fast that PyTorch's own float32 is 6% to 15% from its float64 after two
    steps. Its weights are therefore compared after one, and its losses in a job of their own.
    """

    model: str
    limit: int
    batch_size: int
    epochs: int
    loss_error: float
    update_error: dict[str, float] | None


JOBS = [
    Job(
        "lenet", limit=600, batch_size=64, epochs=2, loss_error=1e-4, update_error={"sgd": 1e-3, "adam": 1e-2}
    ),
    Job(
        "resnet", limit=32, batch_size=32, epochs=1, loss_error=1e-5, update_error={"sgd": 5e-2, "adam": 1e-1}
    ),
    Job("resnet", limit=56, batch_size=32, epochs=1, loss_error=2e-3, update_error=None),
]


def train(job: Job, optimizer_name: str, start: State, folder: Path) -> tuple[list[float], State]:
    network = make_network(job.model)
    network.load_state_dict(start)
    optimizer = make_optimizer(optimizer_name, network)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, job.epochs)
    inputs, targets = fashion_tensors(str(folder), train=True, limit=job.limit)
    losses = []
    for _ in range(job.epochs):
        for x, y in zip(inputs.split(job.batch_size), targets.split(job.batch_size), strict=True):
            optimizer.zero_grad()
            loss = cross_entropy(network(x), y)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        schedule.step()
    return losses, network.state_dict()


def evaluate(job: Job, state: State, folder: Path) -> tuple[float, float]:
    network = make_network(job.model).eval()
    network.load_state_dict(state)
    inputs, targets = fashion_tensors(str(folder), train=False, limit=job.limit)
    with torch.no_grad():
        outputs = network(inputs)
    return cross_entropy(outputs, targets).item(), 100 * outputs.argmax(1).eq(targets).double().mean().item()


def distance(a: State, b: State, names: list[str]) -> float:
    return float(torch.cat([(a[name] - b[name]).double().flatten() for name in names]).norm())


def check(job: Job, optimizer: str, device: str, folder: Path, checks: Checks) -> None:
    torch.manual_seed(0)
    network = make_network(job.model)
    start = network.state_dict()
    save_file(start, folder / "start")
    losses, expected = train(job, optimizer, start, folder)
    for engine in ("eager", "tuned"):
        what = f"{job.model} {optimizer} {engine}"
        run = bench(
            model=job.model, optimizer=optimizer, engine=engine, device=device, data="fashion",
            limit=job.limit, batch_size=job.batch_size, epochs=job.epochs, warmup=1, no_shuffle=True,
            data_dir=folder, init=folder / "start", save=folder / "end", precision="fp32",
        )  # fmt: skip
        errors = [abs(ours / theirs - 1) for ours, theirs in zip(run["step_loss"], losses, strict=True)]
        checks.at_most(f"{what}, first loss", errors[0], 1e-5)
        checks.at_most(f"{what}, losses over {len(losses)} steps", max(errors), job.loss_error)
        saved = load_file(folder / "end")
        for kind, tensors in (
            ("parameters", network.named_parameters()),
            ("buffers", network.named_buffers()),
        ):
            names = [name for name, _ in tensors]
            if names and job.update_error:
                error = distance(saved, expected, names) / distance(start, expected, names)
                checks.at_most(f"{what}, trained {kind}", error, job.update_error[optimizer])
        test_loss, accuracy = evaluate(job, saved, folder)
        checks.at_most(f"{what}, test loss", abs(run["epochs"][-1]["test_loss"] / test_loss - 1), 1e-4)
        checks.at_most(f"{what}, test accuracy", abs(run["epochs"][-1]["test_accuracy"] - accuracy), 1e-6)


def check_flops(model: str, device: str, checks: Checks) -> None:
    with FlopCounterMode(display=False) as counter:
        network = make_network(model)
        network(torch.rand(2, 1, 28, 28)).sum().backward()
    # Its tally by module mixes up layers whose backward passes overlap, so each layer is counted alone.
    calls: dict[str, tuple[torch.nn.Module, Tensor]] = {}
    for name, layer in network.named_modules():
        layer.register_forward_pre_hook(lambda module, x, name=name: calls.update({name: (module, x[0])}))
    network(torch.rand(1, 1, 28, 28))
    expected = {}
    for name, (layer, x) in dict(calls).items():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            with FlopCounterMode(display=False) as alone:
                layer(x.detach().requires_grad_(x.requires_grad)).sum().backward()
            expected[name] = alone.get_total_flops()
    run = bench("profile", model=model, device=device, data="synthetic", batch_size=2, steps=1, warmup=0)
    total = run["model"]["flops_per_sample"]
    checks.that(
        total == counter.get_total_flops() // 2,
        f"{model}, {total:,} FLOPs a sample as FlopCounterMode has it",
    )
    rows = run["layers"]
    for row in rows:
        rows += row["children"]
    counted = {row["name"]: row["flops_per_sample"] for row in rows if row["type"] in ("Conv2d", "Linear")}
    wrong = [name for name, flops in counted.items() if flops != expected[name]]
    checks.that(bool(counted) and not wrong, f"{model}, the FLOPs of {len(counted)} layers {wrong or ''}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="bench's device; PyTorch stays on CPU")
    args = parser.parse_args()
    checks = Checks()
    with tempfile.TemporaryDirectory() as scratch:
        folder = unpack_fashion(Path(scratch))
        for job, optimizer in itertools.product(JOBS, ("sgd", "adam")):
            check(job, optimizer, args.device, folder, checks)
    for model in ("lenet", "resnet"):
        check_flops(model, args.device, checks)
    checks.finish()


if __name__ == "__main__":
    main()
