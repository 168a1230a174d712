"""Each job's network, optimizer, batches and loss in PyTorch.

A library is imported only by the tasks that need it, since it would count in the others' memory.
"""

import itertools
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from reference import fields, lstm
from reference.decoders import PRESETS, make_decoder
from reference.language import adamw
from reference.layers import add_lora, checkpoint_blocks, plain_mlp
from reference.published import QWEN, SMOLLM2
from reference.ranks import fully_sharded

Batch = tuple[Any, Tensor]
Loss = Callable[[Any, Tensor], Tensor]


@dataclass
class Task:
    network: nn.Module
    optimizer: torch.optim.Optimizer
    batches: list[Batch] | Iterator[Batch]  # a list is used over and over, and has whole batches
    loss: Loss
    clip: float | None = None
    tally: Callable[[Tensor, Tensor], object] | None = None  # of the loss and the targets, after each step
    compiles_loss: bool = True  # or only the network
    outputs: Callable[[Any], object] | None = None  # for inference, where the network takes more than a batch


def placed(network: nn.Module, args: Namespace) -> nn.Module:
    network = network.to(args.device, memory_format=args.layout)  # type: ignore[call-overload]
    if args.checkpointing == "on":
        checkpoint_blocks(network)
    if args.shard:
        return fully_sharded(network, args.ranks)
    if args.ranks:
        return nn.parallel.DistributedDataParallel(network, gradient_as_bucket_view=True)
    return network


def on_four_batches(task: Task, inputs: Tensor, targets: Tensor, args: Namespace) -> Task:
    """On a GPU the losses are added up there, as bench keeps its own."""
    on_gpu, loss = args.device != "cpu", task.loss
    if on_gpu and args.feed == "pinned":
        task.batches = list(zip(inputs.pin_memory(), targets.pin_memory(), strict=True))
        task.loss = lambda x, y: loss(
            x.to(args.device, non_blocking=True), y.to(args.device, non_blocking=True)
        )
    else:
        layout = args.layout if inputs.dim() == 5 else torch.contiguous_format
        pairs = zip(inputs, targets, strict=True)
        task.batches = [(x.to(args.device, memory_format=layout), y.to(args.device)) for x, y in pairs]
    if on_gpu:
        total = torch.zeros((), device=args.device)
        task.tally = lambda loss, _: total.add_(loss.detach())
    return task


def gathered(inputs: Tensor, targets: Tensor, args: Namespace) -> Iterator[Batch]:
    """Whole batches only, which spares torch.compile a second compilation inside the timed steps."""
    inputs, targets = inputs.to(args.device), targets.to(args.device)
    order = torch.randperm(len(inputs), device=args.device)[
        : len(inputs) // args.batch_size * args.batch_size
    ]
    for chosen in itertools.cycle(order.split(args.batch_size)):
        yield inputs.index_select(0, chosen).to(memory_format=args.layout), targets[chosen]


def loaded(args: Namespace) -> Iterator[Batch]:
    import torchvision

    data = torchvision.datasets.FashionMNIST(args.folder, transform=torchvision.transforms.ToTensor())
    loader = torch.utils.data.DataLoader(
        data, args.batch_size, shuffle=True, num_workers=2, pin_memory=args.device != "cpu"
    )
    while True:
        for inputs, targets in loader:
            yield inputs.to(args.device, non_blocking=True), targets.to(args.device, non_blocking=True)


def cross_entropy_of(network: nn.Module) -> Loss:
    return lambda x, y: functional.cross_entropy(network(x).flatten(0, -2), y.flatten())


def given(args: Namespace, **defaults: Any) -> dict[str, Any]:
    """The flags of these names, or where they were left out these values."""
    return defaults | {name: value for name in defaults if (value := getattr(args, name, None)) is not None}


def decoder(args: Namespace) -> Task:
    presets = PRESETS[args.model]
    usual = presets[args.preset or next(iter(presets))]
    shape = replace(usual, **given(args, **asdict(usual)) | {"seq_len": max(args.seq_len, usual.seq_len)})
    network = make_decoder(args.model, shape, for_gpu=args.device != "cpu" and not args.plain)
    if args.lora:
        add_lora(network, args.lora, torch.bfloat16 if args.precision == "bf16" else torch.float32)
    network = placed(network, args)
    words = args.vocab_size or min(shape.vocab_size, 49152)  # which both large models have
    inputs, targets = (words ** torch.rand(2, 4, args.batch_size, args.seq_len)).long() - 1  # by Zipf's law
    optimizer = adamw(network, 6e-5, 0.99 if args.preset in ("tiny", "mini") else 0.95, args.fused)
    task = Task(network, optimizer, [], cross_entropy_of(network), clip=1)
    return on_four_batches(task, inputs, targets, args)


def in_transformers(args: Namespace) -> Task:
    """With its own loss and its default attention, and with peft for LoRA."""
    import transformers

    stored = torch.bfloat16 if args.weights == "bf16" else torch.float32
    network: Any
    if args.model == "qwen":
        network = transformers.AutoModelForCausalLM.from_config(
            transformers.Qwen2Config(**QWEN), dtype=stored
        )
    else:
        network = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=stored)
    words = network.config.vocab_size
    if args.lora:
        import peft

        network = peft.get_peft_model(
            network, peft.LoraConfig(r=args.lora, lora_alpha=2 * args.lora, target_modules="all-linear")
        )
    network = network.to(args.device).train()
    inputs, targets = (words ** torch.rand(2, 4, args.batch_size, args.seq_len)).long() - 1

    def loss(x: Tensor, y: Tensor) -> Tensor:
        value: Tensor = network(input_ids=x, labels=y, use_cache=False).loss
        return value

    return on_four_batches(
        Task(network, adamw(network, 6e-5, 0.95, args.fused), [], loss, clip=1), inputs, targets, args
    )


def regression(network: nn.Module, lr: float, inputs: Tensor, targets: Tensor, args: Namespace) -> Task:
    network = placed(network, args)
    optimizer = torch.optim.Adam(network.parameters(), lr, fused=args.fused)
    task = Task(network, optimizer, [], lambda x, y: functional.mse_loss(network(x), y))
    return on_four_batches(task, inputs, targets, args)


def mlp(args: Namespace) -> Task:
    shape = given(args, width=64, depth=11 if args.model == "deep" else 4, activation="relu")
    network = plain_mlp(inputs=shape["width"], outputs=shape["width"], **shape)
    inputs = torch.randn(4, args.batch_size, shape["width"])
    return regression(network, 0.003, inputs, inputs.tanh(), args)


def image(args: Namespace) -> Task:
    network = fields.image_mlp(**given(args, width=32, depth=2, activation="relu"))
    return regression(
        network, 0.01, torch.rand(4, args.batch_size, 2), torch.rand(4, args.batch_size, 3), args
    )


def pinn(args: Namespace) -> Task:
    network = fields.Pinn(**given(args, width=64, depth=5, activation="tanh"))
    points = torch.rand(4, args.batch_size, 2)
    return regression(network, 0.002, points, fields.poisson_solution(points), args)


def nerf(args: Namespace) -> Task:
    network = fields.Nerf(**given(args, width=64, depth=4, activation="relu"))
    directions = functional.normalize(torch.randn(4, args.batch_size, 3), dim=2)
    rays = torch.cat((-fields.CAMERA * directions, directions), 2)
    return regression(network, 0.003, rays, directions.abs(), args)


def imagenet_classifier(args: Namespace) -> Task:
    from torchvision import models

    from reference.networks import imagenet_recipe

    side = args.image_size or 224
    if args.model == "vit":
        heads = 3 if args.preset == "tiny" else 12
        shape = given(args, num_layers=12, num_heads=heads, hidden_size=64 * heads, dropout=0.0)
        layers, heads, width, dropout = shape.values()
        network = placed(models.VisionTransformer(side, 16, layers, heads, width, 4 * width, dropout), args)
    else:
        network = placed(models.resnet50(), args)
    optimizer, clip = imagenet_recipe(args.model, network, fused=args.fused)
    images, labels = torch.rand(4, args.batch_size, 3, side, side), torch.randint(10, (4, args.batch_size))
    task = Task(network, optimizer, [], cross_entropy_of(network), clip)
    return on_four_batches(task, images, labels, args)


def small_classifier(args: Namespace) -> Task:
    """On Fashion-MNIST, which is in --folder, it counts its right answers too."""
    from reference.networks import fashion_tensors, make_network, make_optimizer

    channels, side, classes = (3, args.image_size, 1000) if args.image_size else (1, 28, 10)
    network = placed(make_network(args.model, channels, classes), args)
    task = Task(network, make_optimizer("sgd", network, args.fused), [], cross_entropy_of(network))
    if args.folder:
        usual = args.feed == "loader"
        task.batches = loaded(args) if usual else gathered(*fashion_tensors(args.folder, train=True), args)
        return with_accuracy(task, args.device, read_back=usual)
    if args.feed == "gathered":
        task.batches = gathered(torch.rand(60000, 1, 28, 28), torch.randint(10, (60000,)), args)
        return task
    images, labels = (
        torch.rand(4, args.batch_size, channels, side, side),
        torch.randint(10, (4, args.batch_size)),
    )
    return on_four_batches(task, images, labels, args)


def with_accuracy(task: Task, device: str, read_back: bool) -> Task:
    totals, outputs = torch.zeros(2, device=device), torch.empty(0)

    def loss(inputs: Tensor, targets: Tensor) -> Tensor:
        nonlocal outputs
        outputs = task.network(inputs)
        return functional.cross_entropy(outputs, targets)

    def tally(loss: Tensor, targets: Tensor) -> object:
        right = outputs.argmax(1).eq(targets).sum()
        return (loss.item(), right.item()) if read_back else totals.add_(torch.stack((loss.detach(), right)))

    task.loss, task.tally, task.compiles_loss = loss, tally, False
    return task


def word_model(args: Namespace) -> Task:
    """torch.compile leaves nn.LSTM itself to eager, and takes what is around it."""
    hidden, window, dropout, init_scale = lstm.PRESETS[args.preset]
    shape = given(args, vocab_size=10000, hidden_size=hidden, dropout=dropout, num_layers=2, num_steps=window)
    words, hidden, dropout, layers, window = shape.values()
    network = lstm.LanguageModel(words, hidden, dropout, init_scale, layers)
    optimizer = torch.optim.SGD(network.parameters(), lr=1, fused=args.fused)
    text = ((words + 1) ** torch.rand(max(200_000, 5 * args.batch_size * window))).long() - 1
    batches, step = (
        list(lstm.windows(text.clamp(max=words - 1), args.batch_size, window)),
        lstm.carrying_state(network),
    )
    return Task(network, optimizer, batches, step, lstm.CLIP, compiles_loss=False, outputs=step)


def architecture(args: Namespace) -> Task:
    from reference.architectures import BATCH, example_for

    example, args.batch_size = example_for(args), args.batch_size or BATCH
    example.settle_dropout()
    optimizer = torch.optim.AdamW(placed(example.module, args).parameters(), 1e-4, fused=args.fused)
    inputs, targets = example.batch(args.device)
    inputs = {name: x.to(memory_format=args.layout) if x.dim() == 4 else x for name, x in inputs.items()}
    return Task(example.module, optimizer, [(inputs, targets)], example.loss_on, outputs=example.outputs_of)


TASKS: dict[str, Callable[[Namespace], Task]] = {
    "gpt2": decoder,
    "llama": decoder,
    "qwen": lambda args: decoder(args) if args.preset else in_transformers(args),
    SMOLLM2: in_transformers,
    "mlp": mlp,
    "deep": mlp,
    "image": image,
    "pinn": pinn,
    "nerf": nerf,
    "resnet50": imagenet_classifier,
    "vit": imagenet_classifier,
    "lenet": small_classifier,
    "resnet": small_classifier,
    "lstm": word_model,
}
