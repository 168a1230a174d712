"""Runs everything that needs a GPU, and writes one folder of results.

The checks take at most 8 minutes. Health and the large suite follow, then the kernels, the large models
and exported ones.
Exits 0 if every stage passed, 1 if one failed, 2 if the device is unusable, and 3 if one was skipped.
"""

import argparse
import dataclasses
import importlib.util
import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from harness import BENCH, bench_command, flags
from stages import Stage, run_all

PROMISED_S = 480
PROBES_S = 15
SMALL_MODELS = "resnet,lenet,lstm,mlp,deep,image,pinn,nerf"
LARGE_MODELS = "gpt2,llama,resnet50,vit"
LARGE_TESTS = ":".join(
    ["Accelerator.Transformers*", *(f"Accelerator*/{model}_*" for model in LARGE_MODELS.split(","))]
)
KERNEL_TESTS = "Accelerator/GpuKernels*:Accelerator/KernelTraining*"
# Further values of --only.
GROUPS = {
    "the other models and two ranks as PyTorch": ["the other models as PyTorch", "two ranks as PyTorch"],
}


@dataclasses.dataclass(frozen=True)
class Machine:
    gpus: int  # that run; none in a rehearsal
    precisions: str  # that the device has arithmetic for


def probe(device: str) -> Machine:
    """By asking bench for a step, which it refuses where the device or the precision is missing."""

    def step(**values: object) -> subprocess.CompletedProcess[str]:
        command = bench_command(model="mlp", data="synthetic", batch_size=64, steps=1, warmup=0, **values)
        return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)

    tf32 = device != "cpu" and step(device=device, precision="tf32").returncode == 0
    if not tf32 and (plain := step(device=device)).returncode != 0:
        print(plain.stderr.strip(), file=sys.stderr)
        raise SystemExit(2)
    if device == "cpu":
        return Machine(0, "fp32,bf16,fp16")
    everywhere = step(device="cuda:all", independent=True)
    if not everywhere.stdout:  # as without MPI
        print(everywhere.stderr.strip(), file=sys.stderr)
    gpus = json.loads(everywhere.stdout)["runs"][0]["spec"]["ranks"] if everywhere.stdout else 1
    return Machine(gpus, "fp32,tf32,bf16,fp16" if tf32 else "fp32,fp16")


def peer(name: str, script: str, limit_s: float, obstacle: str = "", /, **values: object) -> Stage:
    missing = [module for module in ("torchvision", "safetensors") if not importlib.util.find_spec(module)]
    command = [sys.executable, "-B", str(Path(__file__).with_name(script)), *flags(**values)]
    return Stage(name, command, limit_s, f"pip install {' '.join(missing)}" if missing else obstacle)


def device_tests(name: str, patterns: str, limit_s: float, args: argparse.Namespace) -> Stage:
    on_gpu = ["env", f"BENCH_TEST_DEVICE={args.device}"] if args.device != "cpu" else []
    command = [*on_gpu, args.tests, f"--gtest_filter={patterns}"]
    return Stage(name, command, limit_s, not_run_if=r"\[  SKIPPED \]|Running 0 tests")


def can_compile() -> bool:
    """torch.compile builds its kernels' launchers with the machine's C compiler."""
    header = Path(sysconfig.get_path("include"), "Python.h")
    return bool(shutil.which("cc") and header.exists() and importlib.util.find_spec("triton"))


def half_precision(machine: Machine) -> str:
    return "bf16" if "bf16" in machine.precisions else "fp16"


def machine_stages(args: argparse.Namespace) -> list[Stage]:
    """On all GPUs, unless --one-gpu says otherwise."""
    gpu = args.device != "cpu"
    device = "cuda:all" if gpu and not args.one_gpu else args.device
    health = flags(device=device, time=60 if gpu else 2, quiet=True, json=args.out / "health.json")
    suite = flags(device=device, large=True, repeat=1, quiet=True, json=args.out / "large-suite.json")
    return [
        Stage("health", [BENCH, "health", *health], 240, shown=True),
        Stage("large suite", [BENCH, "suite", *suite, *([] if gpu else ["--quick"])], 480, shown=True),
    ]


def kernel_stages(args: argparse.Namespace, machine: Machine) -> list[Stage]:
    tests = device_tests("kernels: device tests", KERNEL_TESTS, 120, args)
    if args.device == "cpu":
        return [tests]
    job = {"device": args.device, "precision": half_precision(machine), "no_targets": True}
    rates = peer("kernels: rates", "check_gpu_kernels.py", 180, json=args.out / "kernels.json", **job)
    sanitizer = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    return [tests, dataclasses.replace(rates, obstacle="", shown=True)] + [
        sanitized(sanitizer, tool, args) for tool in ("memcheck", "racecheck") if sanitizer
    ]


def exported_stages(args: argparse.Namespace) -> list[Stage]:
    job = {"device": args.device, "models": "resnet18,unet,lstm,transformer"}
    return [peer("exported models as PyTorch", "check_exported.py", 240, **job)]


def sanitized(sanitizer: str, tool: str, args: argparse.Namespace) -> Stage:
    """Without LibTorch's allocator, in whose large blocks an overrun would hide."""
    tests = device_tests(f"kernels: compute-sanitizer's {tool}", "Accelerator/GpuKernels*", 300, args)
    options = [
        f"--tool={tool}",
        "--error-exitcode=1",
        "--report-api-errors=no",
        "--kernel-name=kns=5bench3gpu",
    ]
    command = [
        *tests.command[:2],
        "PYTORCH_NO_CUDA_MEMORY_CACHING=1",
        sanitizer,
        *options,
        *tests.command[2:],
    ]
    return dataclasses.replace(tests, command=command)


def large_stages(args: argparse.Namespace, machine: Machine) -> list[Stage]:
    gpu = args.device != "cpu"
    compiles = args.compile or (gpu and can_compile())
    precision = half_precision(machine) if gpu else "fp32"
    job = {"device": args.device, "precision": precision, "rounds": 1, "no_targets": True}
    job |= ({"compile": True} if compiles else {}) | ({} if gpu else {"brief": True})
    peers = "PyTorch and torch.compile" if compiles else "PyTorch, without torch.compile,"
    verify = [BENCH, "verify", *flags(device=args.device, model=LARGE_MODELS)]
    tests = device_tests("large models: device tests", LARGE_TESTS, 120, args)
    return [tests, Stage("large models: verify", verify, 180)] + [
        peer(f"large models: {model} beside {peers} in {precision}", "check_large_speed.py",
             480 if compiles else 120, models=model, json=args.out / f"{model}.json", **job)
        for model in LARGE_MODELS.split(",")
    ]  # fmt: skip


def stages(args: argparse.Namespace, machine: Machine) -> list[Stage]:
    """The most telling come first."""
    out: Path = args.out
    device: str = args.device
    gpu = device != "cpu"

    def bench(name: str, command: str, limit_s: float, saved: str, **values: object) -> Stage:
        words = flags(**{"device": device, "quiet": True, "json": out / f"{saved}.json"} | values)
        return Stage(name, [BENCH, command, *words], limit_s)

    job = {"data": "fashion"} | ({"model": "resnet", "time": 1} if gpu else {"model": "lenet", "steps": 2})
    lone = "it needs two GPUs; --one-gpu leaves it out" if machine.gpus == 1 else ""
    several_gpus = [
        dataclasses.replace(
            bench("ranks", "train", 25, "ranks", device="cuda:all" if gpu else "cpu",
                  ranks=f"1,{max(machine.gpus, 2)}", scaling="weak", engine="tuned", **job),
            obstacle=lone,
        ),
        peer("two ranks as PyTorch", "check_workloads.py", 35, lone, checks="ranks",
             ranks_device="cuda:0+1" if gpu else "cpu"),
    ]  # fmt: skip
    speed = {"device": device, "rounds": 1, "no_targets": True}
    checks = [
        Stage("devices", [BENCH, "devices", *flags(json=out / "devices.json")], 25),
        device_tests("device tests", f"Accelerator*-{LARGE_TESTS}:{KERNEL_TESTS}", 60, args),
        Stage("verify", [BENCH, "verify", *flags(device=device, model=SMALL_MODELS)], 50),
        bench("engines and precisions", "train", 50, "precisions", engine="eager,tuned",
              precision=machine.precisions, **job),
        bench("the other models", "train", 40, "models", model="lstm,mlp,image,pinn,nerf", data="synthetic",
              engine="eager,tuned", time=0.5),
        bench("functions", "function", 30, "functions", builtin="1e3", batch_size="1,32768", time=0.2),
        bench("profile", "profile", 15, "profile", model=job["model"], data="fashion", depth=2, ops=True,
              trace=out / "trace.json", steps=40),
        *([] if args.one_gpu else several_gpus),
        peer("the other models as PyTorch", "check_workloads.py", 35, checks="lstm,script", device=device),
        peer("the same training as PyTorch", "check_parity.py", 60, device=device),
        peer("beside PyTorch", "check_speed.py", 40, models=job["model"], **speed),
    ]  # fmt: skip
    assert PROBES_S + sum(stage.limit_s for stage in checks) <= PROMISED_S
    compiled = [
        peer(f"beside torch.compile in {precision}", "check_speed.py", 600, precision=precision, compile=True,
             models=job["model"], **speed)
        for precision in (machine.precisions.split(",") if gpu else ["fp32"])
    ]  # fmt: skip
    long = (
        []
        if args.no_large
        else machine_stages(args)
        + kernel_stages(args, machine)
        + large_stages(args, machine)
        + exported_stages(args)
    )
    return checks + long + (compiled if args.compile else [])


def main() -> None:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="cuda:N, or cpu to rehearse")
    parser.add_argument("--out", type=Path, default=Path("gpu-results"))
    parser.add_argument("--only", default="", help="the stages with this in their names")
    parser.add_argument("--one-gpu", action="store_true", help="leave out the stages that need two")
    parser.add_argument(
        "--no-large", action="store_true", help="leave out all that follows the first 8 minutes"
    )
    parser.add_argument(
        "--compile", action="store_true", help="add torch.compile on ResNet-18: 10 minutes a precision"
    )
    parser.add_argument("--stretch", type=float, default=1, help="multiplies every time limit")
    parser.add_argument("--tests", required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not 0 < args.stretch <= 1000:
        parser.error("--stretch must be above 0 and at most 1000")
    if args.device in ("cuda", "gpu", "auto"):
        args.device = "cuda:0"  # a numbered GPU never falls back

    every = stages(args, probe(args.device))
    names = GROUPS.get(args.only, [args.only])
    chosen = [stage for stage in every if any(name in stage.name for name in names)]
    if not chosen:
        parser.error(f"no stage has '{args.only}' in its name; they are {', '.join(s.name for s in every)}")
    args.out.mkdir(parents=True, exist_ok=True)
    print(f"Results for {args.device} go to {args.out}; start with log.txt.", flush=True)
    # Fewer stages have the same time among them.
    stretch = args.stretch * max(1, (PROMISED_S - PROBES_S) / sum(stage.limit_s for stage in chosen))
    stretched = [dataclasses.replace(stage, limit_s=stage.limit_s * stretch) for stage in chosen]
    raise SystemExit(run_all(stretched, args.out / "log.txt"))


if __name__ == "__main__":
    main()
