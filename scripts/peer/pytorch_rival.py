"""One of bench's jobs under one mode of torch.compile, which stays up so that it compiles only once.

The model and the loss are compiled, the optimizer is fused, the data is on the device, images are
channels-last, and nothing is read back. It prints a line once it has warmed up. Then for each number on its
input it times that many steps, and prints JSON.
"""

import argparse
import contextlib
import fcntl
import json
import os
import sys
import time
from collections.abc import Iterator

import torch
from networks import make_network, make_optimizer
from pytorch_large import AUTOCAST, make_job
from torch import Tensor, nn
from torch._inductor.runtime.benchmarking import benchmarker

from workloads import square_mlp

WARMUP = 8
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

    loss_of = torch.compile(plain_loss, mode=args.mode)
    benchmarker.benchmark_gpu = alone_on_gpu()(benchmarker.benchmark_gpu)  # type: ignore[method-assign]

    def train(steps: int) -> float:
        total = torch.zeros((), device=device)
        began = time.perf_counter()
        for step in range(steps):
            optimizer.zero_grad()
            loss = loss_of(*batches[step % 4])
            scaler.scale(loss).backward()
            if args.model in ("gpt2", "llama", "vit"):
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(network.parameters(), 1)
            scaler.step(optimizer)
            scaler.update()
            total += loss.detach()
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
    if device.type == "cuda":  # as bench does, to leave out autotuning
        optimizer.zero_grad()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
    print("ready", flush=True)
    for line in sys.stdin:
        train(WARMUP)
        speed = train(int(line))
        memory = torch.cuda.max_memory_reserved(device) if device.type == "cuda" else 0
        print(json.dumps({"samples_per_s": speed, "memory": memory, "torch": torch.__version__}), flush=True)


if __name__ == "__main__":
    main()
