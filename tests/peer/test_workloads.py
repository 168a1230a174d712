"""Check: the LSTM, a TorchScript file and two ranks train as Python PyTorch does."""

import argparse
import random
import tempfile
from pathlib import Path

import torch
from harness import Checks, bench, unpack_fashion
from networks import fashion_tensors, make_network, make_optimizer
from ranks import spawn
from safetensors.torch import load_file, save_file

from workloads import LanguageModel, State, numbered, train_window, windows

BATCH, WINDOW, HIDDEN = 6, 9, 40


def worst(ours: list[float], theirs: list[float]) -> float:
    return max(abs(a / b - 1) if b else float("inf") for a, b in zip(ours, theirs, strict=True))


def check_lstm(folder: Path, device: str, checks: Checks) -> None:
    draw = random.Random(0)
    texts = [
        "\n".join(" ".join(f"w{int(draw.paretovariate(0.6))}" for _ in range(7)) for _ in range(lines))
        for lines in (70, 30, 25)
    ]
    (folder / "text").mkdir()
    for name, text in zip(("train", "valid", "test"), texts, strict=True):
        (folder / "text" / f"{name}.txt").write_text(text)
    (train, *tested), vocabulary = numbered(*texts)
    model = LanguageModel(vocabulary, HIDDEN, 0, 0.4)  # large weights, so that the carried state matters
    save_file(model.state_dict(), folder / "start")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
    losses = []
    for _ in range(2):
        state: State = None
        for batch in windows(train, BATCH, WINDOW):
            loss, state = train_window(model, optimizer, batch, state)
            losses.append(loss.item())
    perplexities = []
    for words in tested:
        state, sums = None, []
        for batch in windows(words, BATCH, WINDOW):
            loss, state = model(*batch, state)
            sums.append(loss.detach())
        perplexities.append((torch.stack(sums).mean() / WINDOW).exp().item())
    for engine in ("eager", "tuned"):
        run = bench(
            model="lstm", preset="small", hidden_size=HIDDEN, num_steps=WINDOW, batch_size=BATCH, lr=0.2,
            epochs=2, engine=engine, device=device, data=folder / "text", init=folder / "start",
            precision="fp32",
        )  # fmt: skip
        checks.at_most(
            f"lstm {engine}, losses over {len(losses)} windows", worst(run["step_loss"], losses), 1e-4
        )
        ours = [run["summary"]["valid_metric"], run["summary"]["test_metric"]]
        checks.at_most(f"lstm {engine}, validation and test perplexity", worst(ours, perplexities), 1e-4)


def check_script(folder: Path, device: str, checks: Checks) -> None:
    """LeNet as TorchScript is the same job as bench's own LeNet."""
    network = make_network("lenet")
    save_file(network.state_dict(), folder / "start")
    torch.jit.script(network).save(str(folder / "scripted.pt"))
    torch.jit.trace(network, torch.rand(2, 1, 28, 28)).save(str(folder / "traced.pt"))
    job: dict[str, object] = {
        "data": "fashion",
        "data_dir": folder,
        "device": device,
        "precision": "fp32",
        "limit": 600,
        "epochs": 1,
        "lr": 0.05,
        "warmup": 2,
    }
    own = bench(model="lenet", init=folder / "start", **job)
    for name, engine in (("scripted.pt", "eager"), ("traced.pt", "tuned")):
        run = bench(model=folder / name, engine=engine, save=folder / "end", **job)
        checks.at_most(f"{name} {engine}, losses", worst(run["step_loss"], own["step_loss"]), 1e-4)
        checks.that(run["model"]["flops_per_sample"] == own["model"]["flops_per_sample"], f"{name}, FLOPs")
        network.load_state_dict(load_file(folder / "end"))
    check_scripted_lstm(folder, job, checks)


class RowReader(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(28, 10, batch_first=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        outputs: torch.Tensor = self.lstm(x[:, 0])[0]
        return outputs[:, 14]


def check_scripted_lstm(folder: Path, job: dict[str, object], checks: Checks) -> None:
    """It computes with a list of its weights, which has to follow them to the device."""
    network = RowReader()
    torch.jit.script(network).save(str(folder / "rows.pt"))
    optimizer = make_optimizer("adam", network)
    losses = []
    for x, y in zip(*(part.split(100) for part in fashion_tensors(str(folder), True, 600)), strict=True):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(network(x), y)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    run = bench(
        model=folder / "rows.pt", optimizer="adam", batch_size=100, no_shuffle=True, **job | {"lr": 0.001}
    )
    checks.at_most("a scripted LSTM, losses", worst(run["step_loss"], losses), 1e-4)


def train_in_parallel(rank: int, folder: Path, steps: int) -> None:
    network = make_network("resnet")
    network.load_state_dict(load_file(folder / "start"))
    parallel = torch.nn.parallel.DistributedDataParallel(network)
    optimizer = make_optimizer("sgd", parallel)
    inputs, targets = fashion_tensors(str(folder), train=True, limit=32 * steps)
    saved = {}
    for step, (x, y) in enumerate(zip(inputs.split(32), targets.split(32), strict=True)):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(parallel(x.chunk(2)[rank]), y.chunk(2)[rank])
        loss.backward()
        optimizer.step()
        torch.distributed.all_reduce(loss.detach_())
        saved[f"loss {step}"] = loss / 2
        if step == 0:
            saved |= {name: value.clone() for name, value in network.state_dict().items()}
    if rank == 0:
        save_file(saved, folder / "expected")


def check_ranks(folder: Path, device: str, checks: Checks) -> None:
    """As with one rank, weights are compared after one step, before ResNet-18 has magnified the rounding."""
    start = make_network("resnet").state_dict()
    save_file(start, folder / "start")
    spawn(train_in_parallel, 2, folder, 2)
    expected = load_file(folder / "expected")
    job = {
        "model": "resnet",
        "data": "fashion",
        "data_dir": folder,
        "device": device,
        "precision": "fp32",
        "ranks": 2,
        "threads": 1,
    }
    job |= {"batch_size": 32, "no_shuffle": True, "warmup": 0, "init": folder / "start"}
    for engine in ("eager", "tuned"):
        losses = bench(engine=engine, steps=2, **job)["step_loss"]
        theirs = [expected[f"loss {step}"].item() for step in range(2)]
        checks.at_most(f"resnet {engine} on 2 ranks, first loss", worst(losses[:1], theirs[:1]), 1e-5)
        checks.at_most(f"resnet {engine} on 2 ranks, second loss", worst(losses, theirs), 2e-3)
        bench(engine=engine, steps=1, save=folder / "end", **job)
        ours = load_file(folder / "end")
        miss, moved = (
            torch.cat([(other[name] - expected[name]).flatten() for name in start]).norm().item()
            for other in (ours, start)
        )
        checks.at_most(f"resnet {engine} on 2 ranks, trained weights and buffers", miss / moved, 5e-2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="bench's device; PyTorch stays on CPU")
    parser.add_argument("--ranks_device", default="cpu", help="for the two ranks, such as cuda:0+1")
    parser.add_argument("--checks", default="lstm,script,ranks")
    args = parser.parse_args()
    checks = Checks()
    with tempfile.TemporaryDirectory() as scratch:
        folder = unpack_fashion(Path(scratch))
        for name in args.checks.split(","):
            torch.manual_seed(0)
            check = {"lstm": check_lstm, "script": check_script, "ranks": check_ranks}[name]
            check(folder, args.ranks_device if name == "ranks" else args.device, checks)
    checks.finish()


if __name__ == "__main__":
    main()
