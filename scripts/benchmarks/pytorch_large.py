"""Times Python PyTorch on one of the large models at its default preset, and prints JSON.

plain:   what bench's eager engine does: the default optimizer, a copy to the device at each step, and nothing
         read back. Its batches are ready in pinned memory, so it has no loader to pay for.
compile: the model and the loss under torch.compile, a fused optimizer, the data on the device, and ResNet-50
         in channels-last.
loader:  no model, only torchvision's ImageFolder of --folder through a DataLoader.
"""

import argparse
import itertools
import json
import time
from collections.abc import Callable
from pathlib import Path

import torch
from decoders import make_decoder
from language import adamw
from torch import Tensor, nn

AUTOCAST = {"bf16": torch.bfloat16, "fp16": torch.float16}


def make_job(
    args: argparse.Namespace, fused: bool | None
) -> tuple[nn.Module, torch.optim.Optimizer, Tensor, Tensor]:
    if args.model in ("gpt2", "llama"):
        network = make_decoder(args.model).to(args.device)
        tokens = (49152 ** torch.rand(2, 4, args.batch_size, args.seq_len)).long() - 1  # by Zipf's law
        return network, adamw(network, 6e-5, 0.95, fused), tokens[0], tokens[1]
    import torchvision  # a script for a language model would not have it in memory

    pictures, labels = torch.rand(4, args.batch_size, 3, 224, 224), torch.randint(10, (4, args.batch_size))
    if args.model == "vit":
        network = torchvision.models.vit_b_16().to(args.device)
        return (
            network,
            torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=0.05, fused=fused),
            pictures,
            labels,
        )
    layout = torch.channels_last if args.setup == "compile" else torch.contiguous_format
    network = torchvision.models.resnet50().to(args.device, memory_format=layout)
    return (
        network,
        torch.optim.SGD(network.parameters(), 0.1, momentum=0.9, weight_decay=1e-4, fused=fused),
        pictures,
        labels,
    )


def time_training(args: argparse.Namespace) -> float:
    device = torch.device(args.device)
    compiled = args.setup == "compile"
    network, optimizer, inputs, targets = make_job(
        args, True if compiled or args.precision == "fp16" else None
    )
    if device.type == "cuda":
        inputs, targets = (part.to(device) if compiled else part.pin_memory() for part in (inputs, targets))
    scaler = torch.amp.GradScaler(device.type, enabled=args.precision == "fp16")

    def loss_of(x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast(device.type, AUTOCAST.get(args.precision), enabled=args.precision in AUTOCAST):
            return nn.functional.cross_entropy(network(x).flatten(0, -2), y.flatten())

    forward: Callable[[Tensor, Tensor], Tensor] = torch.compile(loss_of) if compiled else loss_of

    def train(steps: int) -> float:
        total = torch.zeros((), device=device)
        began = time.perf_counter()
        for step in range(steps):
            optimizer.zero_grad()
            loss = forward(
                inputs[step % 4].to(device, non_blocking=True),
                targets[step % 4].to(device, non_blocking=True),
            )
            scaler.scale(loss).backward()
            if args.model != "resnet50":
                scaler.unscale_(optimizer)
                nn.utils.clip_grad_norm_(network.parameters(), 1)
            scaler.step(optimizer)
            scaler.update()
            total += loss.detach()
        total.item()  # waits for the device
        return float(steps * args.batch_size / (time.perf_counter() - began))

    train(args.warmup)
    if device.type == "cuda":  # as bench does, to leave out cuDNN's autotuning
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
        train(1)
    return train(args.steps)


def time_loader(args: argparse.Namespace) -> float:
    from photos import image_folder

    loader = torch.utils.data.DataLoader(
        image_folder(args.folder / "train", True), args.batch_size, shuffle=True, num_workers=args.num_workers
    )
    batches = iter(loader)  # starting its processes is not timed, although they begin to decode
    began = time.perf_counter()
    pictures = sum(len(labels) for _, labels in itertools.islice(batches, args.steps))
    return pictures / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--setup", required=True, choices=("plain", "compile", "loader"))
    parser.add_argument("--model")
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fp32", choices=("fp32", "tf32", *AUTOCAST))
    for name in ("batch_size", "seq_len", "threads", "num_workers", "warmup", "steps"):
        parser.add_argument(f"--{name}", type=int)
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(args.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = args.precision == "tf32"
    speed = time_loader(args) if args.setup == "loader" else time_training(args)
    memory = torch.cuda.max_memory_reserved(args.device) if args.device != "cpu" else None
    print(json.dumps({"samples_per_s": speed, "peak_device_memory_bytes": memory}))


if __name__ == "__main__":
    main()
