"""Times Python PyTorch on bench's job and prints JSON.

usual:   torchvision's data set, a DataLoader with two workers, and the loss read at every step.
best:    all data in one tensor on the device, channels-last, fused SGD, and nothing read back.
compile: best, under torch.compile.
"""

import argparse
import itertools
import json
import time
from collections.abc import Callable, Iterator

import torch
import torchvision
from networks import fashion_tensors, make_network, make_optimizer
from torch import Tensor

Batches = Iterator[tuple[Tensor, Tensor]]


def loaded_batches(folder: str, size: int, device: torch.device) -> Batches:
    data = torchvision.datasets.FashionMNIST(folder, transform=torchvision.transforms.ToTensor())
    loader = torch.utils.data.DataLoader(
        data, size, shuffle=True, num_workers=2, pin_memory=device.type == "cuda"
    )
    while True:
        for inputs, targets in loader:
            yield inputs.to(device, non_blocking=True), targets.to(device, non_blocking=True)


def resident_batches(folder: str, size: int, device: torch.device) -> Batches:
    inputs, targets = (tensor.to(device) for tensor in fashion_tensors(folder, train=True))
    while True:
        # Whole batches only, which spares torch.compile a second compilation inside the timed steps.
        for indices in torch.randperm(len(inputs), device=device)[: len(inputs) // size * size].split(size):
            yield inputs.index_select(0, indices).to(memory_format=torch.channels_last), targets[indices]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("setup", "model", "folder", "device"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("batch_size", "threads", "warmup", "steps"):
        parser.add_argument(f"--{name}", type=int, required=True)
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(args.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    device = torch.device(args.device)
    usual = args.setup == "usual"
    network = make_network(args.model).to(device)
    if not usual:
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = make_optimizer("sgd", network, fused=None if usual else True)
    forward: Callable[[Tensor], Tensor] = network
    if args.setup == "compile":
        forward = torch.compile(network, mode="reduce-overhead" if device.type == "cuda" else None)
    batches = (loaded_batches if usual else resident_batches)(args.folder, args.batch_size, device)

    def train(steps: int) -> float:
        samples = 0
        totals = torch.zeros(2, device=device)
        began = time.perf_counter()
        for inputs, targets in itertools.islice(batches, steps):
            optimizer.zero_grad()
            outputs = forward(inputs)
            loss = torch.nn.functional.cross_entropy(outputs, targets)
            loss.backward()
            optimizer.step()
            correct = outputs.argmax(1).eq(targets).sum()
            if usual:
                loss.item(), correct.item()
            else:
                totals += torch.stack((loss.detach(), correct))
            samples += len(targets)
        totals.tolist()  # waits for the device
        return samples / (time.perf_counter() - began)

    train(args.warmup)
    print(json.dumps({"samples_per_s": train(args.steps), "version": torch.__version__}))


if __name__ == "__main__":
    main()
