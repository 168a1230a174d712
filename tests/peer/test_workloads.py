"""Check: the LSTM, a TorchScript file and two ranks train as Python PyTorch does."""

import copy
import itertools
import random

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

from harness.program import bench
from helpers import classifying, in_batches, relative_error, scripted, train, update_error
from reference import lstm
from reference.networks import fashion_tensors, make_network, make_optimizer
from reference.ranks import spawn

BATCH, WINDOW, HIDDEN = 6, 9, 40
FASHION = {"data": "fashion", "precision": "fp32"}


@pytest.mark.checks("lstm")
def test_lstm(engine, device, tmp_path):
    draw = random.Random(0)
    texts = [
        "\n".join(" ".join(f"w{int(draw.paretovariate(0.6))}" for _ in range(7)) for _ in range(lines))
        for lines in (70, 30, 25)
    ]
    (tmp_path / "text").mkdir()
    for name, text in zip(("train", "valid", "test"), texts, strict=True):
        (tmp_path / "text" / f"{name}.txt").write_text(text)
    (training, *tested), vocabulary = lstm.numbered(*texts)
    model = lstm.LanguageModel(vocabulary, HIDDEN, 0, 0.4)  # large weights, so that the carried state matters
    save_file(model.state_dict(), tmp_path / "start")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
    batches, losses, perplexities = list(lstm.windows(training, BATCH, WINDOW)), [], []
    for _ in range(2):
        losses += train(lstm.carrying_state(model), optimizer, batches, lstm.CLIP)
    for words in tested:
        sums = list(itertools.starmap(lstm.carrying_state(model), lstm.windows(words, BATCH, WINDOW)))
        perplexities.append((torch.stack(sums).mean() / WINDOW).exp().item())
    job = dict(model="lstm", preset="small", hidden_size=HIDDEN, num_steps=WINDOW, batch_size=BATCH, lr=0.2)
    job |= dict(epochs=2, engine=engine, device=device, precision="fp32")
    run = bench(data=tmp_path / "text", init=tmp_path / "start", **job)
    assert relative_error(run["step_loss"], losses) <= 1e-4
    ours = [run["summary"]["valid_metric"], run["summary"]["test_metric"]]
    assert relative_error(ours, perplexities) <= 1e-4


@pytest.fixture
def job(fashion, device):
    return dict(FASHION, data_dir=fashion, device=device, limit=600, epochs=1, warmup=2)


@pytest.mark.checks("script")
def test_lenet_as_torchscript_is_the_same_job_as_the_built_in_one(engine, job, tmp_path):
    network = make_network("lenet")
    save_file(network.state_dict(), tmp_path / "start")
    module = network if engine == "eager" else torch.jit.trace(network, torch.rand(2, 1, 28, 28))
    own = bench(model="lenet", init=tmp_path / "start", lr=0.05, **job)
    run = bench(
        model=scripted(module, tmp_path / "lenet.pt"), engine=engine, save=tmp_path / "end", lr=0.05, **job
    )
    assert relative_error(run["step_loss"], own["step_loss"]) <= 1e-4
    assert run["model"]["flops_per_sample"] == own["model"]["flops_per_sample"]
    network.load_state_dict(load_file(tmp_path / "end"))


class RowReader(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(28, 10, batch_first=True)

    def forward(self, x):
        return self.lstm(x[:, 0])[0][:, 14]


@pytest.mark.checks("script")
def test_scripted_lstm(job, fashion, tmp_path):
    """It computes with a list of its weights, which has to follow them to the device."""
    network = RowReader()
    model = scripted(network, tmp_path / "rows.pt")
    batches = in_batches(100, *fashion_tensors(fashion, True, 600))
    losses = train(classifying(network), make_optimizer("adam", network), batches)
    run = bench(model=model, optimizer="adam", batch_size=100, no_shuffle=True, lr=0.001, **job)
    assert relative_error(run["step_loss"], losses) <= 1e-4


def train_in_parallel(rank, folder, fashion):
    network = make_network("resnet")
    network.load_state_dict(load_file(folder / "start"))
    parallel = nn.parallel.DistributedDataParallel(network)
    optimizer = make_optimizer("sgd", parallel)
    first, second = in_batches(16, *fashion_tensors(fashion, True, 64))[rank::2]
    losses = train(classifying(parallel), optimizer, [first])
    saved = copy.deepcopy(network.state_dict())
    losses = torch.tensor(losses + train(classifying(parallel), optimizer, [second]))
    torch.distributed.all_reduce(losses)
    if rank == 0:
        save_file(saved | {"losses": losses / 2}, folder / "expected")


@pytest.fixture(scope="module")
def two_ranks(folder, fashion):
    """The weights at the start, and those after one step with the losses of two."""
    torch.manual_seed(0)
    save_file(make_network("resnet").state_dict(), folder / "start")
    spawn(train_in_parallel, 2, folder, fashion)
    return load_file(folder / "start"), load_file(folder / "expected")


@pytest.mark.checks("ranks")
def test_two_ranks(engine, two_ranks, folder, fashion, pytestconfig):
    """As with one rank, weights are compared after one step, before ResNet-18 has magnified the rounding."""
    start, expected = two_ranks
    job = dict(FASHION, model="resnet", engine=engine, device=pytestconfig.getoption("ranks_device"))
    job |= dict(data_dir=fashion, ranks=2, threads=1, batch_size=32, no_shuffle=True, warmup=0)
    losses = bench(steps=2, init=folder / "start", **job)["step_loss"]
    bench(steps=1, init=folder / "start", save=folder / "end", **job)
    assert relative_error(losses[:1], expected["losses"][:1].tolist()) <= 1e-5
    assert relative_error(losses, expected["losses"].tolist()) <= 2e-3
    assert update_error(load_file(folder / "end"), expected, start, start.keys()) <= 5e-2
