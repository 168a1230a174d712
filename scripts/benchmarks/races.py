"""The kinds of job. Each says who runs in its race, how PyTorch is set up, and what the goals are."""

import os
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Concatenate, ParamSpec

from benchmarks import goals
from benchmarks.contenders import BUILDS, LEAST_STEPS, Bench, Contender, PyTorch, ResidentPyTorch, cpu_has
from benchmarks.wide_settings import Setting
from harness.files import unpack_fashion
from harness.program import Json, bench, flags, has_fp8

NOISE = 0.95  # the least ratio that counts as a tie
EAGER, TUNED, EAGER_BF16, TUNED_BF16 = "bench eager", "bench tuned", "bench eager bf16", "bench tuned bf16"
TUNED_FP8, BASELINE, BASELINE_BF16 = "bench tuned fp8", "baseline", "baseline bf16"
LARGE_GPU_BYTES = 39 * 2**30  # what an A100 of 40 GB offers
# What bench sets for itself. PyTorch's best set-ups get it too.
TUNED_MALLOC = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}
# And what its tuned engine has, on top of that.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


@dataclass
class Race:
    settings: Json  # for its title
    contenders: dict[str, Contender]
    goals: list[goals.Goal]
    once: dict[str, Contender] = field(default_factory=dict)  # after the rounds, for their memory
    least_shares: dict[str, float] = field(default_factory=dict)  # of the CPU's measured peaks, by precision


Job = Callable[[Namespace], Race]  # of the command line's options, and `scratch`, a folder for its files
Row = ParamSpec("Row")


def kind_of_job(make: Callable[Concatenate[Namespace, Row], Race]) -> Callable[Row, Job]:
    """The table gives it a row's arguments, and the driver later gives it the options."""
    return lambda *row, **named: lambda options: make(options, *row, **named)


def chosen(options: Namespace, *names: str) -> Json:
    return {name: getattr(options, name) for name in names}


def engines(values: Json) -> dict[str, Contender]:
    return {EAGER: Bench(values | {"engine": "eager"}), TUNED: Bench(values | {"engine": "tuned"})}


def prepare(*words: str | Path) -> None:
    subprocess.run([sys.executable, "-B", "-W", "ignore", "-m", "benchmarks.prepare", *words], check=True)


def for_bench(shape: Json, folder: Path) -> Json:
    """The shape as bench's flags. An architecture is exported into the folder, and its sizes go with it."""
    if "architecture" not in shape:
        return dict(shape)
    fixed = {
        name: shape[name] for name in ("architecture", "image_size", "seq_len", "dropout") if name in shape
    }
    exporting = fixed | {"batch_size": shape.get("batch_size")}
    sizes = [f"{name}{value}" for name, value in exporting.items() if value and name != "architecture"]
    archive = folder / f"{'-'.join([shape['architecture'], *sizes])}.pt2"
    prepare("archive", archive, *flags(**exporting))
    return {"model": archive, "lr": 1e-4} | {name: shape[name] for name in shape if name not in fixed}


def best_on_cpu(values: Json, compiled: bool) -> dict[str, Contender]:
    """Each build of PyTorch at its best. torch.compile lacks the PINN's second derivatives."""
    compiled &= values.get("model") != "pinn" or bool(values.get("infer"))
    modes = {"": None} | ({", compiled": "default"} if compiled else {})
    return {
        build + suffix: ResidentPyTorch(
            values | {"fused": True, "compile": mode}, TUNED_MALLOC | HUGE_PAGES, python
        )
        for suffix, mode in modes.items()
        for build, python in BUILDS.items()
    }


@kind_of_job
def classifier(options: Namespace, shape: Json, on_gpu: Json, least: dict[str, float]) -> Race:
    """On Fashion-MNIST: eager beside the usual script with its DataLoader, and tuned beside the best."""
    on_cpu = options.device == "cpu"
    shape = shape | chosen(options, "device", "batch_size", "threads", "precision")
    shape |= {} if on_cpu else on_gpu
    script = shape | {"folder": unpack_fashion(options.scratch)}
    layouts = "channels_last" if on_cpu else "channels_last,contiguous_format"
    best = script | {"feed": "gathered", "fused": True, "layouts": layouts}
    rivals = {
        "eager": ("PyTorch usual", PyTorch(script | {"feed": "loader"})),
        "tuned": ("PyTorch best", PyTorch(best, TUNED_MALLOC)),
    }
    if unknown := set(options.engines.split(",")) - set(rivals):
        raise SystemExit(f"there is no engine {min(unknown)}; choose from {', '.join(rivals)}")
    standard = on_cpu and options.batch_size == 128 and options.precision == "fp32"  # it has targets
    race = Race(shape, {}, [])
    for engine in options.engines.split(","):
        ours, (theirs, rival) = f"bench {engine}", rivals[engine]
        values = shape | {"engine": engine, "data": "fashion", "data_dir": options.scratch}
        race.contenders |= {theirs: rival, ours: Bench(values)}
        race.goals += [goals.speed(ours, [theirs], least[engine] if standard else None)]
        race.goals += [goals.time_accounted(ours), *([goals.memory(ours, [theirs])] if standard else [])]
    for mode in ("default", "reduce-overhead", "max-autotune") if options.compile else ():
        race.contenders[f"torch.compile {mode}"] = PyTorch(best | {"compile": mode}, TUNED_MALLOC)
        race.goals += [goals.speed(TUNED, [f"torch.compile {mode}"])] if TUNED in race.contenders else []
    return race


@kind_of_job
def tuned_on_cpu(
    options: Namespace,
    shape: Json,
    steps: int,
    least: float | None = None,
    least_shares: dict[str, float] | None = None,
    least_gain_in_bf16: float = NOISE,
    leanest: bool = False,
    data: str = "synthetic",
) -> Race:
    """Beside each build of PyTorch at its best, eager and compiled; and in bf16 beside itself."""
    shape = shape | {"device": "cpu", "threads": options.threads, "steps": steps}
    best = shape | {"fused": True, "warmup": 3, "rewarm": 1 + steps // 20}
    best["feed"] = "gathered" if data == "fashion" else "ready"
    best["layouts"] = "contiguous_format" if shape.get("model") == "vit" else "channels_last"
    rivals = {} if options.no_rivals else best_on_cpu(best, not options.no_compile)
    values = for_bench(shape, options.scratch) | {"data": data, "warmup": 2 + steps // 20}
    race = Race(shape, {}, [goals.speed(TUNED, list(rivals), least)], least_shares=least_shares or {})

    def add_tuned(name: str, baseline: str, precision: str) -> None:
        tuned = values | {"engine": "tuned", "precision": precision}
        race.contenders[name] = Bench(tuned)
        if options.baseline:
            race.contenders[baseline] = Bench(tuned, program=options.baseline)
            race.goals += [goals.speed(name, [baseline])]

    if not options.no_bf16 and has_bf16():
        if rivals:
            race.contenders[EAGER_BF16] = Bench(values | {"engine": "eager", "precision": "bf16"})
        add_tuned(TUNED_BF16, BASELINE_BF16, "bf16")
        race.goals += [goals.speed(TUNED_BF16, [TUNED], least_gain_in_bf16)]
        race.goals += [goals.speed(TUNED_BF16, [EAGER_BF16], 1)]
    add_tuned(TUNED, BASELINE, "fp32")
    race.contenders |= rivals
    if leanest and rivals:  # glibc's usual settings take the least memory
        race.once = {"PyTorch, usual malloc": ResidentPyTorch(best | {"steps": 1, "rewarm": 1})}
        race.goals += [goals.memory(TUNED, [*rivals, *race.once])]
    return race


def drawn(options: Namespace, setting: Setting, time_s: float) -> Race:
    """Beside each build of PyTorch at its best, in the same precision and for about the same time."""
    shape = setting.shape | {"device": "cpu", "threads": options.threads, "time": time_s}
    shape["warmup"] = min(max(2, int(0.1 / setting.step_s)), 50)
    ours = for_bench(shape, options.keep or options.scratch)
    ours |= {"engine": "tuned", "data": "synthetic", "limit": setting.limit}
    ours |= {"lr": None} if setting.command == "infer" else {}
    layouts = "channels_last,contiguous_format" if setting.convolutional else "contiguous_format"
    best = shape | {"steps": LEAST_STEPS, "layouts": layouts, "infer": setting.command == "infer"}
    return Race(ours, {TUNED: Bench(ours, setting.command), **best_on_cpu(best, options.compile)}, [])


@kind_of_job
def tuned_on_gpu(
    options: Namespace,
    shape: Json,
    steps: int,
    least: float | None = None,
    leanest: bool = False,
    data: str = "synthetic",
) -> Race:
    """Beside each mode of torch.compile. "graphed" is not one of its own, so it has no target."""
    shape = shape | chosen(options, "device", "precision") | {"steps": options.steps or steps}
    values = shape | {"engine": "tuned", "data": data}
    unfused = f"{TUNED}, without its kernels"
    contenders: dict[str, Contender] = {TUNED: Bench(values, environment={"BENCH_GPU_KERNELS": "race"})}
    if options.unfused:
        contenders[unfused] = Bench(values, environment={"BENCH_GPU_KERNELS": "never"})
    best = shape | {"fused": True, "layouts": "channels_last", "warmup": 16, "rewarm": 16}
    modes = [mode for mode in options.modes.split(",") if mode != "graphed"]
    # A long step gains nothing from a graph made by hand, and it would take much memory.
    for mode in options.modes.split(",") if steps > 100 else modes:
        # Each would otherwise start a compiler for every core.
        workers = max(1, (os.cpu_count() or 1) // (3 if mode == "max-autotune" else 8))
        limit = {"TORCHINDUCTOR_COMPILE_THREADS": os.getenv("TORCHINDUCTOR_COMPILE_THREADS", str(workers))}
        contenders[mode] = ResidentPyTorch(best | {"compile": mode}, limit)
    wanted = [goals.speed(TUNED, [other]) for other in (unfused, "graphed")]
    wanted += [goals.speed(TUNED, modes, least)]
    return Race(shape, contenders, wanted + ([goals.memory(TUNED, modes, min)] if leanest else []))


@kind_of_job
def alone_on_large_gpu(options: Namespace, shape: Json, gpu: str, least_tokens_per_s: float) -> Race:
    shape = shape | chosen(options, "device", "precision") | {"steps": options.steps or shape["steps"]}
    if gpu_memory(options.device) < LARGE_GPU_BYTES:
        return Race(shape, {}, [])
    ours = Bench(shape | {"engine": "tuned", "data": "synthetic"})
    return Race(shape, {TUNED: ours}, [goals.tokens_on(gpu, TUNED, least_tokens_per_s)])


@kind_of_job
def in_fp8(options: Namespace, shape: Json, least: float) -> Race:
    """Beside itself in bf16. With less than 40 GB the batch is a quarter."""
    shape = shape | chosen(options, "device") | {"steps": options.steps or shape["steps"]}
    if not has_fp8(options.device):
        return Race(shape, {}, [])
    shape["batch_size"] //= 1 if gpu_memory(options.device) >= LARGE_GPU_BYTES else 4
    ours = shape | {"engine": "tuned", "data": "synthetic"}
    contenders: dict[str, Contender] = {
        TUNED_FP8: Bench(ours | {"precision": "fp8"}),
        TUNED_BF16: Bench(ours | {"precision": "bf16"}),
    }
    return Race(shape, contenders, [goals.speed(TUNED_FP8, [TUNED_BF16], least)])


@kind_of_job
def large(options: Namespace, shape: Json, on_gpu: Json) -> Race:
    """Eager beside a plain script that does the same without a loader, and tuned beside the best."""
    shape = shape | {"warmup": 2, "steps": 3} | chosen(options, "device", "precision", "threads")
    if options.device != "cpu":
        shape |= {"warmup": 5} | on_gpu
        shape["batch_size"] //= batch_divisor(options.device)
    if options.brief:
        shape |= {"seq_len": 32} if "seq_len" in shape else {}
        shape |= {"batch_size": 2, "warmup": 1, "steps": 1}
    contenders = engines(shape)
    contenders["PyTorch"] = PyTorch(dict(shape, feed="pinned", fused=options.precision == "fp16", plain=True))
    rival = "torch.compile" if options.compile else "PyTorch" if options.device == "cpu" else "PyTorch best"
    layout = "channels_last" if shape["model"] == "resnet50" else "contiguous_format"
    best = dict(shape, compile="default" if options.compile else None, fused=True, layouts=layout)
    contenders.setdefault(rival, PyTorch(best))
    tuned = goals.speed(TUNED, [rival])
    eager = [goals.speed(EAGER, ["PyTorch"], NOISE), goals.memory(EAGER, ["PyTorch"])]
    return Race(shape, contenders, [*eager, tuned])


@kind_of_job
def lora_on_cpu(options: Namespace, shape: Json, precision: str, least: float, most_memory: float) -> Race:
    """Beside transformers with peft on each build. In bf16 they may store the weights so, or use autocast."""
    shape = shape | {"device": "cpu", "threads": options.threads, "steps": 3, "warmup": 2}
    if precision == "bf16" and not has_bf16():
        return Race(shape, {}, [])
    os.environ.pop("BENCH_OFFLINE", None)  # the model is downloaded
    ways = (
        {"": {}}
        if precision == "fp32"
        else {", bf16 weights": {"weights": "bf16"}, ", autocast": {"precision": "bf16"}}
    )
    best = {
        build + way: (shape | {"fused": True} | values, python)
        for way, values in ways.items()
        for build, python in BUILDS.items()
    }
    ours = shape | {"engine": "tuned", "precision": precision}
    fast = TUNED_MALLOC | HUGE_PAGES
    race = Race(shape, {TUNED: Bench(ours)}, [goals.speed(TUNED, list(best), least)])
    race.contenders |= {name: PyTorch(values, fast, python) for name, (values, python) in best.items()}
    race.once = {
        f"{name}, usual malloc": PyTorch(values | {"steps": 1}, {}, python)
        for name, (values, python) in best.items()
    }
    race.goals += [
        goals.memory(TUNED, [*best, *race.once], most=most_memory),
        goals.checkpointing_saves(ours, 0.25),
    ]
    if options.compile:
        compiled: dict[str, Contender] = {
            f"{name}, compiled": PyTorch(values | {"compile": "default"}, fast, python)
            for name, (values, python) in best.items()
        }
        race.contenders |= compiled
        race.goals += [goals.speed(TUNED, list(compiled))]
    return race


@kind_of_job
def pretraining(options: Namespace, shape: Json) -> Race:
    """Beside transformers. With less than 80 GB the batch is smaller, and so is the step."""
    shape = shape | chosen(options, "device") | {"precision": "bf16", "warmup": 1, "steps": 3}
    if options.device == "cpu":  # a rehearsal
        shape |= {"seq_len": 16, "batch_size": 1, "accumulate": 2, "steps": 1, "precision": "fp32"}
    else:
        memory = gpu_memory(options.device)
        divisor = 1 if memory >= 75e9 else 2 if memory >= 40e9 else 8 if memory >= 20e9 else 16
        shape["batch_size"] //= divisor
    theirs = "transformers" + (", compiled" if options.compile else "")
    rival = PyTorch(shape | {"fused": True, "compile": "default" if options.compile else None})
    # The synthetic corpus would end in a short step, which the rival does not take.
    ours = Bench(shape | {"engine": "tuned", "limit": shape["batch_size"] * shape["accumulate"]})
    return Race(shape, {TUNED: ours, theirs: rival}, [goals.speed(TUNED, [theirs])])


def has_bf16() -> bool:
    return cpu_has("avx512_bf16")


def batch_divisor(device: str) -> int:
    """The largest job, Llama's, needs about 12 GB in half precision, and most of that goes with the batch."""
    memory = gpu_memory(device)
    return 1 if memory >= 20e9 else 2 if memory >= 11e9 else 4


def gpu_memory(device: str) -> int:
    run = bench(model="mlp", data="synthetic", batch_size=64, steps=1, warmup=0, device=device)
    if (memory := run["machine"]["gpu_memory_bytes"]) is None:
        raise SystemExit(f"bench did not run on {device}")
    return int(memory)


@kind_of_job
def folder_loader(options: Namespace, shape: Json, least: float) -> Race:
    """Beside torchvision's ImageFolder. bench feeds a model that does next to nothing."""
    shape = shape | {"num_workers": options.num_workers, "threads": 1, "device": "cpu", "warmup": 0}
    prepare("pictures", options.scratch, str(shape["batch_size"] * shape["steps"]))
    ours = Bench(shape | {"model": options.scratch / "idle.pt", "data": options.scratch}, "infer")
    rival = PyTorch(shape | {"folder": options.scratch})
    return Race(shape, {"bench": ours, "torchvision": rival}, [goals.speed("bench", ["torchvision"], least)])


@kind_of_job
def exported(options: Namespace, architecture: str, steps: int) -> Race:
    """A torch.export archive beside its module, in a plain loop with AdamW."""
    shape = {"device": options.device, "steps": options.steps or steps, "warmup": 3}
    values = for_bench(shape | {"architecture": architecture, "precision": "fp32"}, options.scratch)
    rival = PyTorch(shape | {"architecture": architecture}, TUNED_MALLOC)
    wanted = [goals.speed(EAGER, ["Python"], NOISE), goals.speed(TUNED, ["Python"])]
    return Race(shape, {"Python": rival, **engines(values)}, [*wanted, goals.profile_adds_up(values)])


@kind_of_job
def workload(options: Namespace, shape: Json, least: float, command: str = "train") -> Race:
    """The tuned engine beside eager PyTorch at its best, in fresh processes."""
    shape = shape | {"device": "cpu", "threads": options.threads}
    ours = Bench(shape | {"engine": "tuned", "data": "synthetic"}, command)
    rival = PyTorch(shape | {"fused": True, "infer": command == "infer"}, TUNED_MALLOC)
    return Race(shape, {TUNED: ours, "PyTorch": rival}, [goals.speed(TUNED, ["PyTorch"], least)])


@kind_of_job
def two_ranks(options: Namespace, shape: Json, engine: str, least_efficiency: float) -> Race:
    """Weak scaling from one rank of one thread; and the eager engine beside DistributedDataParallel."""
    shape = shape | {"device": "cpu", "threads": 1}
    weak = shape | {"engine": engine, "data": "synthetic", "scaling": "weak", "limit": 1024}
    race = Race(shape, {"1 rank": Bench(weak | {"ranks": 1}), "2 ranks": Bench(weak | {"ranks": 2})}, [])
    race.goals += [goals.speed("2 ranks", ["1 rank"], least_efficiency, ranks=2)]
    if engine == "eager":
        race.contenders["DistributedDataParallel"] = PyTorch(shape | {"ranks": 2}, TUNED_MALLOC)
        race.goals += [goals.speed("2 ranks", ["DistributedDataParallel"], 1)]
    return race


@kind_of_job
def sharded(options: Namespace, shape: Json) -> Race:
    """Two fully sharded ranks of one thread, beside PyTorch's FSDP on Gloo and beside unsharded ones."""
    shape = shape | {"device": "cpu", "threads": 1, "ranks": 2, "shard": "full"}
    ours = shape | {"data": "synthetic", "scaling": "weak"}
    race = Race(shape, engines(ours), [goals.speed(engine, ["FSDP"], 1) for engine in (EAGER, TUNED)])
    race.contenders["FSDP"] = PyTorch(shape | {"fused": True}, TUNED_MALLOC)
    race.contenders["unsharded"] = Bench(ours | {"engine": "tuned", "shard": "none"})
    race.goals += [
        goals.speed(TUNED, ["unsharded"]),
        goals.memory(TUNED, ["unsharded"]),
        goals.memory(TUNED, ["FSDP"]),
    ]
    return race


@kind_of_job
def function(options: Namespace, shape: Json, least: float) -> Race:
    """The simd method beside the parallel one."""
    shape = shape | {"device": "cpu"}
    simd, parallel = (Bench(shape | {"method": one}, "function") for one in ("simd", "parallel"))
    return Race(shape, {"simd": simd, "parallel": parallel}, [goals.speed("simd", ["parallel"], least)])


@kind_of_job
def working_memory(
    options: Namespace, shape: Json, batches: tuple[int, int], sample_bytes: int, command: str = "train"
) -> Race:
    """From a small batch to a large one, memory grows only by the inputs and outputs."""
    race = Race(shape, {}, [goals.bounded_growth((batches[1] - batches[0]) * sample_bytes)])
    for batch in batches:
        values = dict(shape, device="cpu", batch_size=batch)
        limit = {"limit": batch} if command == "train" else {}
        race.once[f"batch {batch}"] = Bench(values | limit, command)
    return race
