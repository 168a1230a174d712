"""Times Python PyTorch at its best on the LSTM, the MLP or data-parallel ResNet-18, and prints JSON.

Data is in one tensor, the optimizer is fused, and nothing is read back.
"""

import argparse
import itertools
import json
import time
from collections.abc import Callable

import torch
from networks import make_network, make_optimizer
from ranks import spawn

from workloads import LSTM_PRESETS, LanguageModel, State, square_mlp, train_window, windows


def samples_per_s(step: Callable[[], object], batch: int, args: argparse.Namespace) -> float:
    for _ in range(args.warmup):
        step()
    began = time.perf_counter()
    for _ in range(args.steps):
        step()
    return float(batch * args.steps / (time.perf_counter() - began))


def lstm(args: argparse.Namespace) -> float:
    hidden, window, dropout, init_scale = LSTM_PRESETS[args.preset]
    model = LanguageModel(10000, hidden, dropout, init_scale)
    optimizer = torch.optim.SGD(model.parameters(), lr=1, fused=True)
    words = (10001 ** torch.rand(200_000)).long() - 1  # Zipf's law
    batches = itertools.cycle(windows(words, 20, window))
    state: State = None

    def step() -> None:
        nonlocal state
        _, state = train_window(model, optimizer, next(batches), state)

    return samples_per_s(step, 20, args)


def mlp(args: argparse.Namespace) -> float:
    model = square_mlp(args.width, 4)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003, fused=True)
    inputs = torch.randn(4 * args.batch_size, args.width)
    batches = itertools.cycle(
        zip(inputs.split(args.batch_size), inputs.tanh().split(args.batch_size), strict=True)
    )

    def train() -> None:
        x, targets = next(batches)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x), targets).backward()
        optimizer.step()

    @torch.inference_mode()
    def infer() -> None:
        model(next(batches)[0])

    return samples_per_s(infer if args.infer else train, args.batch_size, args)


def resnet(_rank: int, args: argparse.Namespace) -> None:
    network = torch.nn.parallel.DistributedDataParallel(make_network("resnet"), gradient_as_bucket_view=True)
    optimizer = make_optimizer("sgd", network)
    inputs, targets = torch.rand(args.batch_size, 1, 28, 28), torch.randint(10, (args.batch_size,))

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(inputs), targets).backward()
        optimizer.step()

    speed = samples_per_s(step, args.batch_size * args.ranks, args)
    if torch.distributed.get_rank() == 0:
        print(json.dumps({"samples_per_s": speed}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=("lstm", "mlp", "resnet"), required=True)
    parser.add_argument("--preset")
    parser.add_argument("--infer", action="store_true")
    for name in ("width", "batch_size", "ranks", "threads", "warmup", "steps"):
        parser.add_argument(f"--{name}", type=int)
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(args.threads)
    if args.model == "resnet":
        spawn(resnet, args.ranks, args)
    else:
        print(json.dumps({"samples_per_s": (lstm if args.model == "lstm" else mlp)(args)}))


if __name__ == "__main__":
    main()
