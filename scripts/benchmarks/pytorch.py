"""Times one job in Python PyTorch, and prints JSON.

TF32, autocast, loss scaling and cuDNN's autotuning are as bench sets them for the precision. With neither
--model nor --architecture it times only torchvision's ImageFolder of --folder, through a DataLoader.
"""

import argparse
import contextlib
import fcntl
import functools
import gc
import itertools
import json
import os
import resource
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from benchmarks.pytorch_tasks import TASKS, architecture
from harness.program import Json
from reference.ranks import spawn

AUTOCAST = {"bf16": torch.bfloat16, "fp16": torch.float16}
SPIN_S = 0.2  # for which the OpenMP threads of the contender before may still hold the cores
LOCK = os.open(__file__, os.O_RDONLY)
Step = tuple[Callable[[], object], int]  # with its count of samples


@contextlib.contextmanager
def alone_on_gpu() -> Iterator[None]:
    """Rivals compile side by side, and autotuning would choose badly while another used the GPU."""
    fcntl.flock(LOCK, fcntl.LOCK_EX)
    yield
    fcntl.flock(LOCK, fcntl.LOCK_UN)


def timed(steps: Iterator[Step], args: argparse.Namespace, count: int, least_s: float = 0) -> Json:
    samples, marker = 0, torch.zeros((), device=args.device)
    began = time.perf_counter()
    while count > 0 or time.perf_counter() - began < least_s:
        step, size = next(steps)
        step()
        samples, count = samples + size, count - 1
    marker.item()  # waits for the device
    speed = samples * (args.ranks or 1) * args.accumulate / (time.perf_counter() - began)
    host_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    memory = host_bytes if args.device == "cpu" else torch.cuda.max_memory_reserved(args.device)
    return {"samples_per_s": speed, "memory": memory, "torch": torch.__version__, "cut_batch": args.cut_batch}


class Trainer:
    def __init__(self, args: argparse.Namespace, layout: str) -> None:
        torch.manual_seed(0)
        args.layout = getattr(torch, layout)
        self.layout = layout
        self.args, self.task = args, architecture(args) if args.architecture else TASKS[args.model](args)
        self.device_type = torch.device(args.device).type
        self.scaler = torch.amp.GradScaler(self.device_type, enabled=args.precision == "fp16")
        self.weights = [one for one in self.task.network.parameters() if one.requires_grad]
        self.outputs = self.task.outputs or self.task.network
        if args.infer:
            self.task.network.eval()
        self.loss = self.plain_loss = self.under_autocast() if args.precision in AUTOCAST else self.task.loss
        if args.compile:
            self.compile("default" if args.compile == "graphed" else args.compile)
        step, batches = self.infer if args.infer else self.train, self.task.batches
        self.steps: Iterator[Step] = (
            itertools.cycle([(functools.partial(step, *batch), args.batch_size) for batch in batches])
            if isinstance(batches, list)
            else ((functools.partial(step, *batch), len(batch[1])) for batch in batches)
        )

    def under_autocast(self) -> Callable[[Any, Tensor], Tensor]:
        device_type, half, plain = self.device_type, AUTOCAST[self.args.precision], self.task.loss

        def loss(inputs: Any, targets: Tensor) -> Tensor:
            with torch.autocast(device_type, half):
                return plain(inputs, targets)

        return loss

    def compile(self, mode: str) -> None:
        from torch._inductor.cpu_vec_isa import pick_vec_isa  # eager would not have it in memory

        if self.device_type == "cpu" and not pick_vec_isa():
            raise SystemExit("torch.compile finds no vector instructions, so it would be no fair rival")
        torch.compiler.reset()
        if self.task.compiles_loss and not self.args.infer:
            self.loss = torch.compile(self.plain_loss, mode=mode)
        else:
            self.task.network.compile(mode=mode)

    def train(self, inputs: Any, targets: Tensor) -> None:
        task, scaler = self.task, self.scaler
        task.optimizer.zero_grad()
        for _ in range(self.args.accumulate):
            loss = self.loss(inputs, targets)
            scaler.scale(loss / self.args.accumulate if self.args.accumulate > 1 else loss).backward()
        if task.clip:
            scaler.unscale_(task.optimizer)
            torch.nn.utils.clip_grad_norm_(self.weights, task.clip, foreach=True)
        scaler.step(task.optimizer)
        scaler.update()
        if task.tally:
            task.tally(loss, targets)

    def infer(self, inputs: Any, _: Tensor) -> None:
        self.outputs(inputs)

    def run(self, count: int, least_s: float = 0) -> Json:
        with contextlib.ExitStack() as modes:
            if self.args.infer and self.args.precision in AUTOCAST:
                # Around all the steps, so that the weights are cast once. inference_mode would keep no casts.
                modes.enter_context(torch.autocast(self.device_type, AUTOCAST[self.args.precision]))
                modes.enter_context(torch.no_grad())
                timed(self.steps, self.args, min(count, 1))
            elif self.args.infer:
                modes.enter_context(torch.inference_mode())
            return timed(self.steps, self.args, count, least_s)

    def warm_up(self) -> None:
        if self.device_type == "cuda" and self.args.resident:
            self.warm_up_beside_others()
        else:
            self.run(self.args.warmup)
        if self.device_type == "cuda":  # as bench does, to leave out autotuning
            self.free_gpu_memory()
            torch.cuda.reset_peak_memory_stats(self.args.device)
            self.args.rewarm = self.args.rewarm or 1

    def warm_up_beside_others(self) -> None:
        from torch._inductor.runtime.benchmarking import benchmarker

        benchmarker.benchmark_gpu = alone_on_gpu()(benchmarker.benchmark_gpu)  # type: ignore[method-assign]
        batches, graphed = list(self.task.batches), self.args.compile == "graphed"
        for tensor in itertools.chain(*batches):
            torch._dynamo.mark_static_address(tensor, guard=False)  # or its graphs would copy each batch
        for group in self.task.optimizer.param_groups:
            group["capturable"] = graphed
        if batches[0][0].dim() == 4:
            with alone_on_gpu():  # cuDNN chooses its algorithms
                self.plain_loss(*batches[0]).backward()
                self.free_gpu_memory()
        self.run(1)
        with alone_on_gpu():
            self.run(self.args.warmup)
            if graphed:
                graphs, pool = [torch.cuda.CUDAGraph() for _ in batches], torch.cuda.graph_pool_handle()
                for graph, batch in zip(graphs, batches, strict=True):
                    with torch.cuda.graph(graph, pool):
                        self.train(*batch)
                self.steps = itertools.cycle([(graph.replay, self.args.batch_size) for graph in graphs])

    def free_gpu_memory(self) -> None:
        self.task.optimizer.zero_grad()
        torch.cuda.empty_cache()

    def measure(self) -> Json:
        self.run(self.args.rewarm, SPIN_S if self.args.time else 0)
        return self.run(self.args.steps, self.args.time) | {
            "layout": self.layout,
            "parameters": sum(one.numel() for one in self.task.network.parameters()),
            "trainable_parameters": sum(one.numel() for one in self.weights),
        }


def warmed_up(args: argparse.Namespace, layout: str) -> Trainer:
    """An accumulated step that does not fit is tried again in smaller batches."""
    gc.collect()  # an earlier trainer would count in this one's memory
    trainer = Trainer(args, layout)
    try:
        trainer.warm_up()
        return trainer
    except torch.OutOfMemoryError:
        if args.accumulate == 1 or args.batch_size % 2:
            raise
    del trainer
    args.batch_size, args.accumulate = args.batch_size // 2, args.accumulate * 2
    args.cut_batch = args.batch_size
    return warmed_up(args, layout)


def fastest(trainers: list[Trainer]) -> Trainer:
    """By the best of a few short tries each, in turn."""
    for trainer in trainers:
        trainer.warm_up()
    if len(trainers) == 1:
        return trainers[0]
    return max(2 * trainers, key=lambda trainer: trainer.run(1, 0.1)["samples_per_s"])


def serve(args: argparse.Namespace) -> None:
    """With --time it warms up only at its first turn, so that many can start at once."""
    trainers = [(Trainer if args.time else warmed_up)(args, layout) for layout in args.layouts.split(",")]
    print("ready", flush=True)
    for turn, _ in enumerate(sys.stdin):
        if args.time and turn == 0:
            trainers = [fastest(trainers)]
        (trainer,) = trainers
        figures = trainer.measure()
        if trainer.device_type == "cuda":
            trainer.free_gpu_memory()  # for the others
        print(json.dumps(figures), flush=True)


def time_once(rank: int, args: argparse.Namespace) -> None:
    runs = [warmed_up(args, layout).measure() for layout in args.layouts.split(",")]
    gc.collect()  # ends a DataLoader in order; at exit its workers would be killed under its pinning thread
    if rank == 0:
        print(json.dumps(max(runs, key=lambda run: run["samples_per_s"])))


def time_loader(args: argparse.Namespace) -> None:
    from reference.photos import image_folder

    images = image_folder(f"{args.folder}/train", training=True)
    loader = torch.utils.data.DataLoader(images, args.batch_size, shuffle=True, num_workers=args.num_workers)
    batches = iter(loader)  # starting its processes is not timed, although they begin to decode
    print(json.dumps(timed(((lambda: None, len(labels)) for _, labels in batches), args, args.steps)))


def arguments(words: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    for name in ("model", "preset", "architecture", "folder", "device", "activation", "model_type"):
        option(f"--{name}")
    for name in ("batch_size", "seq_len", "vocab_size", "threads", "num_workers", "warmup", "steps"):
        option(f"--{name}", type=int)
    for name in ("num_layers", "num_heads", "num_kv_heads", "hidden_size", "intermediate_size", "num_steps"):
        option(f"--{name}", type=int)
    for name in ("width", "depth", "image_size"):
        option(f"--{name}", type=int)
    option("--dropout", type=float)
    option(
        "--time",
        type=float,
        default=0,
        help="seconds for which it goes on after --steps, if those are shorter",
    )
    option("--precision", default="fp32", choices=("fp32", "tf32", *AUTOCAST))
    option("--checkpointing", default="off", choices=("off", "on"))
    option("--accumulate", type=int, default=1)
    option("--lora", type=int, default=0)
    option("--weights", default="fp32", choices=("fp32", "bf16"))
    option("--infer", action="store_true")
    option("--ranks", type=int, help="under DistributedDataParallel")
    option("--shard", choices=("full",), help="under FSDP instead")
    option("--fused", action="store_const", const=True, help="the optimizer")
    option("--plain", action="store_true", help="on a GPU too, a decoder is neither padded nor joined")
    option("--layouts", default="contiguous_format", help="memory formats, of which the fastest counts")
    option("--compile", help="a mode; 'graphed' puts the default one's whole step into a CUDA graph by hand")
    option(
        "--feed",
        default="ready",
        choices=("ready", "pinned", "gathered", "loader"),
        help="four batches on the device; four that are copied there at each step; gathered from one tensor "
        "there; or the usual DataLoader with two workers, with the loss read at each step",
    )
    option("--resident", action="store_true", help="say when it is warm, then time for each line of input")
    option("--rewarm", type=int, default=0, help="steps before each timing, since others have had the caches")
    parser.set_defaults(cut_batch=None)
    return parser.parse_args(words)


def main() -> None:
    args = arguments()
    if args.threads:
        torch.set_num_threads(args.threads)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = args.precision == "tf32"
    if not (args.model or args.architecture):
        time_loader(args)
    elif args.resident:
        serve(args)
    elif args.ranks:
        spawn(time_once, args.ranks, args)
    else:
        time_once(0, args)


if __name__ == "__main__":
    main()
