"""Check: every network, optimizer and engine trains as Python PyTorch does from the same weights."""

import copy
import itertools
from dataclasses import dataclass

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.nn.functional import cross_entropy
from torch.utils.flop_counter import FlopCounterMode

from harness.program import bench
from helpers import classifying, in_batches, parameters_and_buffers, relative_error, train, update_error
from reference.networks import fashion_tensors, make_network, make_optimizer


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


JOBS = {
    "lenet": Job("lenet", 600, 64, epochs=2, loss_error=1e-4, update_error={"sgd": 1e-3, "adam": 1e-2}),
    "resnet-weights": Job(
        "resnet", 32, 32, epochs=1, loss_error=1e-5, update_error={"sgd": 5e-2, "adam": 1e-1}
    ),
    "resnet-losses": Job("resnet", 56, 32, epochs=1, loss_error=2e-3, update_error=None),
}


@pytest.fixture(scope="module", params=list(itertools.product(JOBS, ["sgd", "adam"])), ids="-".join)
def peer(request, fashion):
    """A job and its optimizer, with PyTorch's weights before and after it, and its losses."""
    torch.manual_seed(0)
    job, optimizer_name = JOBS[request.param[0]], request.param[1]
    network = make_network(job.model)
    start, optimizer = copy.deepcopy(network.state_dict()), make_optimizer(optimizer_name, network)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, job.epochs)
    batches, losses = in_batches(job.batch_size, *fashion_tensors(fashion, True, job.limit)), []
    for _ in range(job.epochs):
        losses += train(classifying(network), optimizer, batches)
        schedule.step()
    return job, optimizer_name, start, network.state_dict(), losses


@pytest.mark.parametrize("model", ["lenet", "resnet"])
def test_memory_kept_for_the_backward_pass(model):
    network, kept = make_network(model), {}
    weights = {one.untyped_storage().data_ptr() for one in network.state_dict().values()}

    def count(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        cross_entropy(network(torch.rand(8, 1, 28, 28)), torch.zeros(8, dtype=torch.long))
    run = bench("profile", model=model, data="synthetic", device="cpu", batch_size=8, steps=1, warmup=0)
    ours = sum(layer["saved_bytes"] or 0 for layer in run["layers"])
    assert ours == sum(size for address, size in kept.items() if address not in weights)


def test_training(peer, engine, device, fashion, tmp_path):
    job, optimizer, start, trained, losses = peer
    save_file(start, tmp_path / "start")
    run = bench(
        model=job.model, optimizer=optimizer, engine=engine, device=device, data="fashion",
        limit=job.limit, batch_size=job.batch_size, epochs=job.epochs, warmup=1, no_shuffle=True,
        data_dir=fashion, init=tmp_path / "start", save=tmp_path / "end", precision="fp32",
    )  # fmt: skip
    assert relative_error(run["step_loss"][:1], losses[:1]) <= 1e-5
    assert relative_error(run["step_loss"], losses) <= job.loss_error
    saved, network = load_file(tmp_path / "end"), make_network(job.model)
    for names in parameters_and_buffers(network) if job.update_error else []:
        assert update_error(saved, trained, start, names) <= job.update_error[optimizer]

    network.eval().load_state_dict(saved)
    inputs, targets = fashion_tensors(fashion, False, job.limit)
    with torch.no_grad():
        outputs = network(inputs)
    accuracy = 100 * outputs.argmax(1).eq(targets).double().mean().item()
    assert abs(run["epochs"][-1]["test_loss"] / cross_entropy(outputs, targets).item() - 1) <= 1e-4
    assert abs(run["epochs"][-1]["test_accuracy"] - accuracy) <= 1e-6


@pytest.mark.parametrize("model", ["lenet", "resnet"])
def test_flops(model, device):
    with FlopCounterMode(display=False) as counter:
        network = make_network(model)
        network(torch.rand(2, 1, 28, 28)).sum().backward()
    # Its tally by module mixes up layers whose backward passes overlap, so each layer is counted alone.
    calls = {}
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
    assert run["model"]["flops_per_sample"] == counter.get_total_flops() // 2
    rows = run["layers"]
    for row in rows:
        rows += row["children"]
    counted = {row["name"]: row["flops_per_sample"] for row in rows if row["type"] in ("Conv2d", "Linear")}
    assert counted and counted == {name: expected[name] for name in counted}
