"""Times Python PyTorch on bench's job and prints JSON.

usual:   torchvision's data set, a DataLoader with two workers, and the loss read at every step.
best:    all data in one tensor on the device, fused SGD, nothing read back, and channels-last or, on a GPU,
         whichever layout is faster.
compile, reduce-overhead, max-autotune: best, under that mode of torch.compile.

TF32, autocast, loss scaling and cuDNN's autotuning are as bench sets them for the precision.
"""

import argparse
import contextlib
import itertools
import json
import time
from collections.abc import Callable, Iterator

import torch
import torchvision
from networks import fashion_tensors, make_network, make_optimizer
from torch import Tensor

Batches = Iterator[tuple[Tensor, Tensor]]
COMPILE_MODES = {"compile": "default", "reduce-overhead": "reduce-overhead", "max-autotune": "max-autotune"}
AUTOCAST = {"bf16": torch.bfloat16, "fp16": torch.float16}


def loaded_batches(folder: str, size: int, device: torch.device) -> Batches:
    data = torchvision.datasets.FashionMNIST(folder, transform=torchvision.transforms.ToTensor())
    loader = torch.utils.data.DataLoader(
        data, size, shuffle=True, num_workers=2, pin_memory=device.type == "cuda"
    )
    while True:
        for inputs, targets in loader:
            yield inputs.to(device, non_blocking=True), targets.to(device, non_blocking=True)


def resident_batches(folder: str, size: int, device: torch.device, layout: torch.memory_format) -> Batches:
    inputs, targets = (tensor.to(device) for tensor in fashion_tensors(folder, train=True))
    while True:
        # Whole batches only, which spares torch.compile a second compilation inside the timed steps.
        for indices in torch.randperm(len(inputs), device=device)[: len(inputs) // size * size].split(size):
            yield inputs.index_select(0, indices).to(memory_format=layout), targets[indices]


def samples_per_s(args: argparse.Namespace, layout: torch.memory_format) -> float:
    torch.manual_seed(0)
    device = torch.device(args.device)
    usual = args.setup == "usual"
    network = make_network(args.model).to(device, memory_format=layout)  # type: ignore[call-overload]
    optimizer = make_optimizer("sgd", network, fused=None if usual else True)
    scaler = torch.amp.GradScaler(device.type, enabled=args.precision == "fp16")
    forward: Callable[[Tensor], Tensor] = network
    if args.setup in COMPILE_MODES:
        torch.compiler.reset()
        forward = torch.compile(network, mode=COMPILE_MODES[args.setup])
    if usual:
        batches = loaded_batches(args.folder, args.batch_size, device)
    else:
        batches = resident_batches(args.folder, args.batch_size, device, layout)

    def train(steps: int) -> float:
        samples = 0
        totals = torch.zeros(2, device=device)
        began = time.perf_counter()
        for inputs, targets in itertools.islice(batches, steps):
            optimizer.zero_grad()
            half = AUTOCAST.get(args.precision)
            with torch.autocast(device.type, half) if half else contextlib.nullcontext():
                outputs = forward(inputs)
                loss = torch.nn.functional.cross_entropy(outputs, targets)
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            correct = outputs.argmax(1).eq(targets).sum()
            if usual:
                loss.item(), correct.item()
            else:
                totals += torch.stack((loss.detach(), correct))
            samples += len(targets)
        totals.tolist()  # waits for the device
        return samples / (time.perf_counter() - began)

    train(args.warmup)
    return train(args.steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("setup", "model", "folder", "device"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("batch_size", "threads", "warmup", "steps"):
        parser.add_argument(f"--{name}", type=int, required=True)
    parser.add_argument("--precision", default="fp32", choices=("fp32", "tf32", *AUTOCAST))
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = args.precision == "tf32"
    layouts = [torch.contiguous_format] if args.setup == "usual" else [torch.channels_last]
    if args.setup != "usual" and args.device != "cpu":
        layouts.append(torch.contiguous_format)
    speed = max(samples_per_s(args, layout) for layout in layouts)
    print(json.dumps({"samples_per_s": speed, "version": torch.__version__}))


if __name__ == "__main__":
    main()
