"""One of bench's jobs under one mode of torch.compile, which stays up so that it compiles only once.

The model and the loss are compiled, the optimizer is fused, the data is on the device, images are
channels-last, and nothing is read back. It prints a line once it has warmed up. Then for each number on its
input it times that many steps, and prints JSON.

In each of torch.compile's modes, Python still launches the optimizer. The further mode "graphed" puts the
default mode's whole step into a CUDA graph by hand, which leaves the host nothing to do.
"""

import argparse
import contextlib
import fcntl
import functools
import itertools
import json
import os
import sys
import time
from collections.abc import Callable, Iterator

import torch
from networks import make_network, make_optimizer
from pytorch_large import AUTOCAST, make_job
from torch import Tensor, nn
from torch._inductor.runtime.benchmarking import benchmarker

from workloads import square_mlp

WARMUP = 16
GRAPHED = "graphed"
Step = Callable[[], None]
LOCK = os.open(__file__, os.O_RDONLY)


@contextlib.contextmanager
def alone_on_gpu() -> Iterator[None]:
    """Rivals compile side by side, and autotuning would choose badly while another used the GPU."""
    fcntl.flock(LOCK, fcntl.LOCK_EX)
    yield
    fcntl.flock(LOCK, fcntl.LOCK_UN)


def job_of(args: argparse.Namespace) -> tuple[nn.Module, torch.optim.Optimizer, Tensor, Tensor]:
    """With four batches of inputs and of targets."""
    if args.model == "mlp":
        network: nn.Module = square_mlp(64, 4).to(args.device)
        inputs = torch.randn(4, args.batch_size, 64)
        return network, torch.optim.Adam(network.parameters(), 0.003, fused=True), inputs, inputs.tanh()
    if args.model == "resnet":
        network = make_network("resnet").to(args.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        pictures, labels = torch.rand(4, args.batch_size, 1, 28, 28), torch.randint(10, (4, args.batch_size))
        return network, make_optimizer("sgd", network, fused=True), pictures, labels
    return make_job(argparse.Namespace(setup="compile", **vars(args)), fused=True)


def captured(calls: list[Step]) -> list[Step]:
    graphs = [torch.cuda.CUDAGraph() for _ in calls]
    pool = torch.cuda.graph_pool_handle()
    for graph, call in zip(graphs, calls, strict=True):
        with torch.cuda.graph(graph, pool):
            call()
    return [graph.replay for graph in graphs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "mode", "device", "precision"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("batch_size", "seq_len"):
        parser.add_argument(f"--{name}", type=int)
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = args.precision == "tf32"
    device = torch.device(args.device)
    network, optimizer, inputs, targets = job_of(args)
    layout = torch.channels_last if inputs.dim() == 5 else torch.contiguous_format
    batches = [
        (x.to(device, memory_format=layout), y.to(device)) for x, y in zip(inputs, targets, strict=True)
    ]
    scaler = torch.amp.GradScaler(device.type, enabled=args.precision == "fp16")

    def plain_loss(x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast(device.type, AUTOCAST.get(args.precision), enabled=args.precision in AUTOCAST):
            if args.model == "mlp":
                return nn.functional.mse_loss(network(x), y)
            return nn.functional.cross_entropy(network(x).flatten(0, -2), y.flatten())

    loss_of = torch.compile(plain_loss, mode="default" if args.mode == GRAPHED else args.mode)
    benchmarker.benchmark_gpu = alone_on_gpu()(benchmarker.benchmark_gpu)  # type: ignore[method-assign]
    for tensor in itertools.chain(*batches):
        torch._dynamo.mark_static_address(tensor, guard=False)  # or its graphs would copy each batch
    for group in optimizer.param_groups:
        group["capturable"] = args.mode == GRAPHED
    total = torch.zeros((), device=device)

    def step(x: Tensor, y: Tensor) -> None:
        optimizer.zero_grad()
        loss = loss_of(x, y)
        scaler.scale(loss).backward()
        if args.model in ("gpt2", "llama", "vit"):
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(network.parameters(), 1)
        scaler.step(optimizer)
        scaler.update()
        total.add_(loss.detach())

    calls: list[Step] = [functools.partial(step, *batch) for batch in batches]

    def train(steps: int) -> float:
        began = time.perf_counter()
        for number in range(steps):
            calls[number % 4]()
        total.item()  # waits for the device
        return float(steps * args.batch_size / (time.perf_counter() - began))

    if layout == torch.channels_last:
        with alone_on_gpu():  # cuDNN chooses its algorithms
            plain_loss(*batches[0]).backward()
            optimizer.zero_grad()
            torch.cuda.empty_cache()
    train(1)
    with alone_on_gpu():
        train(WARMUP)
        if args.mode == GRAPHED:
            calls = captured(calls)
    if device.type == "cuda":  # as bench does, to leave out autotuning
        optimizer.zero_grad()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
    print("ready", flush=True)
    for line in sys.stdin:
        train(WARMUP)
        speed = train(int(line))
        memory = torch.cuda.max_memory_reserved(device) if device.type == "cuda" else 0
        optimizer.zero_grad()
        torch.cuda.empty_cache()  # for the others
        print(json.dumps({"samples_per_s": speed, "memory": memory, "torch": torch.__version__}), flush=True)


if __name__ == "__main__":
    main()
