"""One of bench's jobs in Python PyTorch at its best on a CPU. It stays up, so that it compiles only once.

The optimizer is fused, the data is in one tensor, convolutions are channels-last, and nothing is read back.
With --compile the model and the loss are under torch.compile. It prints a line once it has warmed up. Then
for each number on its input it times that many steps, and prints JSON.
"""

import argparse
import json
import resource
import sys
import time
from collections.abc import Callable

import torch
from decoders import make_decoder
from language import adamw
from torch import Tensor, nn
from torch.nn import functional

from workloads import LSTM_PRESETS, LanguageModel, State, square_mlp, train_window, windows

Step = Callable[[int], None]
Loss = Callable[[Tensor, Tensor], Tensor]


def step_of(
    loss: Loss, batch: Callable[[int], tuple[Tensor, Tensor]], optimizer: torch.optim.Optimizer,
    args: argparse.Namespace, clip: float | None = None,
) -> Step:  # fmt: skip
    loss_of: Loss = torch.compile(loss) if args.compile else loss
    weights = [one for group in optimizer.param_groups for one in group["params"]]

    def step(number: int) -> None:
        optimizer.zero_grad()
        loss_of(*batch(number)).backward()
        if clip:
            nn.utils.clip_grad_norm_(weights, clip, foreach=True)
        optimizer.step()

    return step


def decoder(args: argparse.Namespace) -> Step:
    network = make_decoder(args.model, args.preset, args.vocab_size)
    tokens = (args.vocab_size ** torch.rand(4, 2, args.batch_size, args.seq_len)).long() - 1  # by Zipf's law
    return step_of(
        lambda x, y: functional.cross_entropy(network(x).flatten(0, 1), y.flatten()),
        lambda number: (tokens[number % 4, 0], tokens[number % 4, 1]),
        adamw(network, 6e-5, 0.95, fused=True),
        args,
        clip=1,
    )


def classifier(args: argparse.Namespace) -> Step:
    import torchvision  # a script for another model would not have it in memory
    from networks import make_network, make_optimizer

    small = args.model in ("lenet", "resnet")
    if small:
        network = make_network(args.model)
    elif args.model == "vit":
        network = torchvision.models.VisionTransformer(224, 16, 12, 3, 192, 768)  # tiny
    else:
        network = torchvision.models.resnet50()
    layout = torch.contiguous_format if args.model == "vit" else torch.channels_last
    network = network.to(memory_format=layout)  # type: ignore[call-overload]
    shape = (60000, 1, 28, 28) if small else (4 * args.batch_size, 3, 224, 224)
    pictures, labels = torch.rand(shape).to(memory_format=layout), torch.randint(10, shape[:1])
    order = torch.randperm(len(labels))[: len(labels) // args.batch_size * args.batch_size]
    batches = order.split(args.batch_size)

    def batch(number: int) -> tuple[Tensor, Tensor]:
        chosen = batches[number % len(batches)]
        return pictures.index_select(0, chosen).to(memory_format=layout), labels[chosen]

    def loss(x: Tensor, y: Tensor) -> Tensor:
        return functional.cross_entropy(network(x), y)

    if args.model == "vit":
        optimizer = torch.optim.AdamW(network.parameters(), 1e-3, weight_decay=0.05, fused=True)
        return step_of(loss, batch, optimizer, args, clip=1)
    return step_of(loss, batch, make_optimizer("sgd", network, fused=True), args)


def mlp(args: argparse.Namespace) -> Step:
    network = square_mlp(args.width, 4)
    inputs = torch.randn(4, args.batch_size, args.width)
    targets = inputs.tanh()
    return step_of(
        lambda x, y: functional.mse_loss(network(x), y),
        lambda number: (inputs[number % 4], targets[number % 4]),
        torch.optim.Adam(network.parameters(), lr=0.003, fused=True),
        args,
    )


def lstm(args: argparse.Namespace) -> Step:
    """torch.compile leaves nn.LSTM itself to eager, and takes what is around it."""
    hidden, window, dropout, init_scale = LSTM_PRESETS[args.preset]
    network = LanguageModel(10000, hidden, dropout, init_scale)
    optimizer = torch.optim.SGD(network.parameters(), lr=1, fused=True)
    if args.compile:
        network.compile()  # type: ignore[no-untyped-call]
    batches = list(windows((10001 ** torch.rand(200_000)).long() - 1, args.batch_size, window))
    state: State = None

    def step(number: int) -> None:
        nonlocal state
        _, state = train_window(network, optimizer, batches[number % len(batches)], state)

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--preset")
    parser.add_argument("--compile", action="store_true")
    for name in ("batch_size", "seq_len", "vocab_size", "width", "threads"):
        parser.add_argument(f"--{name}", type=int)
    args = parser.parse_args()
    if args.compile:
        from torch._inductor.cpu_vec_isa import pick_vec_isa  # eager would not have it in memory

        if not pick_vec_isa():
            raise SystemExit("torch.compile finds no vector instructions, so it would be no fair rival")
    torch.manual_seed(0)
    torch.set_num_threads(args.threads)
    step = {"gpt2": decoder, "llama": decoder, "mlp": mlp, "lstm": lstm}.get(args.model, classifier)(args)

    def train(steps: int) -> float:
        began = time.perf_counter()
        for number in range(steps):
            step(number)
        return float(steps * args.batch_size / (time.perf_counter() - began))

    train(3)
    print("ready", flush=True)
    for line in sys.stdin:
        train(1 + int(line) // 20)  # the others have had the caches
        speed = train(int(line))
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(json.dumps({"samples_per_s": speed, "memory": memory, "torch": torch.__version__}), flush=True)


if __name__ == "__main__":
    main()
