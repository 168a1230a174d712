"""What gpu-check runs, in the order in which we most need to know it."""

import dataclasses
import functools
import importlib.util
import shutil
import sys
import sysconfig
from pathlib import Path

from gpu_check.stages import Stage
from harness.program import BENCH, ROOT, flags

PART_S = 480  # with start-up, that is under nine minutes
LAST_USUAL_PART = 16  # --compile adds those after it
SMALL_MODELS = "resnet,lenet,lstm,mlp,deep,image,pinn,nerf"
LARGE_MODELS = "gpt2,llama,qwen,resnet50,vit"
LARGE_TESTS = ":".join(
    ["Accelerator.Transformers*", *(f"Accelerator*/{model}_*" for model in LARGE_MODELS.split(","))]
)
KERNEL_TESTS = "Accelerator/GpuKernels*:Accelerator/KernelTraining*"


@dataclasses.dataclass(frozen=True)
class Machine:
    name: str
    gpus: int  # that run; none in a rehearsal
    precisions: str  # that the device has arithmetic for
    memory_bytes: int = 0  # of a GPU
    fp8: bool = False


@dataclasses.dataclass(frozen=True)
class Part:
    number: int
    name: str
    stages: list[Stage]

    def __str__(self) -> str:
        return f"{self.number}-{self.name}"


def can_compile() -> bool:
    """torch.compile builds its kernels' launchers with the machine's C compiler."""
    header = Path(sysconfig.get_path("include"), "Python.h")
    return bool(shutil.which("cc") and header.exists() and importlib.util.find_spec("triton"))


def pytest(name: str) -> list[str]:
    return ["pytest", "-c", f"{ROOT}/tests/peer/pytest.ini", f"{ROOT}/tests/peer/test_{name}.py"]


def one_round(benchmark: str) -> list[str]:
    return ["benchmarks", benchmark, *flags(rounds=1, no_targets=True)]


@dataclasses.dataclass(frozen=True)
class Plan:
    """Each stage saves its results in the folder of its part."""

    device: str
    machine: Machine
    tests: str
    one_gpu: bool
    compile: bool
    out: Path

    def parts(self) -> list[Part]:
        makers = {
            "correctness": Plan.correctness,
            "gpt2-resnet50": lambda plan: plan.large_models("gpt2", "resnet50"),
            "machine": Plan.health_and_suite,
            "kernels-and-commands": Plan.kernels_and_commands,
            "pytorch": Plan.against_pytorch,
            "llama-vit": lambda plan: plan.large_models("llama", "vit"),
            "sanitizer": Plan.sanitized,
            "checkpointing": lambda plan: plan.large_models("gpt2-checkpointing"),
            "accept": Plan.acceptance,
            "qwen": Plan.qwen,
            "lora": Plan.lora,
            "sharding": Plan.sharding,
            "gpt2-modes": Plan.gpt2_at_its_best,
            "resnet50-modes": lambda plan: plan.every_mode("resnet50", PART_S),
            "resnet18-modes": lambda plan: plan.every_mode("resnet", PART_S),
            "fp8": Plan.fp8,
        }
        assert len(makers) == LAST_USUAL_PART
        precisions = self.machine.precisions.split(",") if self.gpu else ["fp32"]
        for precision in precisions if self.compile else []:
            makers[f"compile-{precision}"] = functools.partial(Plan.compiled, precision=precision)
        parts = []
        for number, (name, make) in enumerate(makers.items(), 1):
            part = Part(number, name, [])
            part.stages.extend(make(dataclasses.replace(self, out=self.out / str(part))))
            assert sum(stage.limit_s for stage in part.stages) <= PART_S
            parts.append(part)
        return parts

    @property
    def gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def half(self) -> str:
        return "bf16" if "bf16" in self.machine.precisions else "fp16"

    @property
    def job(self) -> dict[str, object]:
        return {"data": "fashion"} | (
            {"model": "resnet", "time": 1} if self.gpu else {"model": "lenet", "steps": 2}
        )

    def bench(self, name: str, command: str, limit_s: float, saved: str, /, **values: object) -> Stage:
        words = flags(**{"device": self.device, "quiet": True, "json": self.out / f"{saved}.json"} | values)
        return Stage(name, [BENCH, command, *words], limit_s, shown=command in ("accept", "health", "suite"))

    def python(self, name: str, words: list[str], limit_s: float, /, **values: object) -> Stage:
        command = [sys.executable, "-B", "-m", *words, *flags(**{"device": self.device} | values)]
        return Stage(name, command, limit_s)

    def peer(self, name: str, words: list[str], limit_s: float, /, *needs: str, **values: object) -> Stage:
        """It runs PyTorch too."""
        missing = [
            one for one in needs or ("torchvision", "safetensors") if not importlib.util.find_spec(one)
        ]
        obstacle = f"pip install {' '.join(missing)}" if missing else ""
        return dataclasses.replace(self.python(name, words, limit_s, **values), obstacle=obstacle)

    def device_tests(self, name: str, patterns: str, limit_s: float, *wrapper: str) -> Stage:
        on_gpu = ["env", f"BENCH_TEST_DEVICE={self.device}"] if self.gpu else []
        return Stage(name, [*on_gpu, *wrapper, self.tests, f"--gtest_filter={patterns}"], limit_s)

    def verify(self, name: str, models: str, limit_s: float, **values: object) -> Stage:
        return Stage(name, [BENCH, "verify", *flags(device=self.device, model=models, **values)], limit_s)

    def correctness(self) -> list[Stage]:
        model, saved = self.job["model"], self.out / "main-job.json"
        return [
            self.python("the main job", pytest("main_job"), 80, model=model, json=saved),
            self.verify("verify", SMALL_MODELS, 130),
            self.verify("large models: verify, tuned", LARGE_MODELS, 35, engine="tuned", precision=self.half),
            self.device_tests("device tests", f"Accelerator*-{LARGE_TESTS}:{KERNEL_TESTS}", 100),
            self.peer("the same training as PyTorch", pytest("parity"), 55),
            self.device_tests("kernels: device tests", KERNEL_TESTS, 80),
        ]

    def large_models(self, *models: str) -> list[Stage]:
        compiles = self.compile or (self.gpu and can_compile())
        job = {"precision": self.half if self.gpu else "fp32", "compile": compiles, "brief": not self.gpu}
        peers = "torch.compile" if compiles else "PyTorch, without torch.compile"
        return [
            self.peer(f"large models: {model} beside {peers}", one_round("large_speed"), PART_S / len(models),
                      models=model, json=self.out / f"{model}.json", **job)
            for model in models
        ]  # fmt: skip

    def gpu_race(self, job: str) -> list[str]:
        values = flags(jobs=job, precision=self.half, no_targets=True, json=self.out / f"{job}.json")
        return ["benchmarks", "gpu_speed", *values]

    def every_mode(self, job: str, limit_s: float) -> list[Stage]:
        stage = self.peer(f"{job} in turn with each mode of torch.compile", self.gpu_race(job), limit_s)
        if not can_compile():
            stage = dataclasses.replace(stage, obstacle="it needs cc, Python.h and triton")
        return [stage] if self.gpu else []

    def gpt2_at_its_best(self) -> list[Stage]:
        fits = self.machine.memory_bytes >= 39 * 2**30
        return [
            *([self.python("gpt2 at batch 64", self.gpu_race("gpt2-64"), 90)] if fits else []),
            *self.every_mode("gpt2", PART_S - 90),
        ]

    def fp8(self) -> list[Stage]:
        stages = [
            self.verify("fp8: verify", "gpt2,llama,qwen", 110, precision="fp8"),
            self.device_tests("fp8: device tests", "Fp8/*", 40),
            self.python("fp8: Llama 1b in turn with bf16", self.gpu_race("llama-fp8"), 330),
        ]
        return stages if self.machine.fp8 else []

    def qwen(self) -> list[Stage]:
        """At llmq's settings, whose weights are in bf16."""
        if "bf16" not in self.machine.precisions:
            return []
        compiles = self.compile or (self.gpu and can_compile())
        name = f"Qwen2.5-0.5B beside transformers{' and torch.compile' if compiles else ''}"
        return [
            self.peer(
                name,
                one_round("finetune_speed"),
                PART_S,
                "transformers",
                jobs="qwen",
                compile=compiles,
                json=self.out / "qwen.json",
            )
        ]

    def lora(self) -> list[Stage]:
        recipe = {
            "lora": 16,
            "weights": "bf16",
            "checkpointing": "on",
            "engine": "tuned",
            "precision": self.half,
        }
        fits = self.gpu and self.machine.memory_bytes >= 23e9
        size = (
            {"preset": "8b", "batch_size": 2, "seq_len": 2048}
            if fits
            else {"preset": "tiny", "data": "synthetic"}
        )
        timed = self.bench(
            f"LoRA on Llama {size['preset']}",
            "train",
            140,
            "lora",
            model="llama",
            steps=10,
            warmup=3,
            **size,
            **recipe,
        )
        return [
            self.verify(
                "LoRA and bf16 weights: verify",
                "gpt2,qwen",
                170,
                lora="0,4",
                weights="fp32,bf16",
                precision=self.half,
            ),
            self.peer(
                "the same training as transformers and peft",
                [*pytest("transformers"), "-k", "qwen3"],
                170,
                "transformers",
                "peft",
            ),
            timed,
        ]

    def sharding(self) -> list[Stage]:
        """One GPU runs NCCL in a group of one, and shows how far `bench plan` is from a real allocator."""
        size = {"preset": "135m"} if self.gpu else {"preset": "tiny", "data": "synthetic"}
        job = {
            "model": "llama",
            "engine": "tuned",
            "steps": 10,
            "warmup": 3,
            "shard": "none,optimizer,full",
        } | size
        is_large = (
            self.machine.gpus * self.machine.memory_bytes >= 300e9 and self.machine.memory_bytes >= 40e9
        )
        largest = {"preset": "8b", "shard": "full", "batch_size": 1} if is_large else {}
        ranks = max(self.machine.gpus, 2)
        several = [
            self.peer("sharded ranks as transformers", pytest("sharding"), 140, "transformers",
                      ranks_device="cuda:0+1" if self.gpu else "cpu"),
            self.bench("sharded ranks", "train", 200, "sharded", device=self.all_devices, ranks=ranks,
                       scaling="weak", **job | largest),
        ]  # fmt: skip
        estimate = ["plan", *flags(gpus=1, lora=0, checkpointing="off", batch_size=8 if self.gpu else 12)]
        return [
            self.bench("sharding on one device", "train", 130, "one-device", ranks=1, **job),
            Stage(
                "its plan", [BENCH, *estimate, "--from", str(self.out / "one-device.json")], 10, shown=True
            ),
            *self.with_two_gpus(several),
        ]

    def with_two_gpus(self, stages: list[Stage]) -> list[Stage]:
        obstacle = "it needs two GPUs; --one-gpu leaves it out"
        lone = [dataclasses.replace(stage, obstacle=obstacle) for stage in stages]
        return [] if self.one_gpu else lone if self.machine.gpus == 1 else stages

    @property
    def all_devices(self) -> str:
        return "cuda:all" if self.gpu and not self.one_gpu else self.device

    def acceptance(self) -> list[Stage]:
        """Part 3 has the whole minute under load."""
        values = {"time": 10 if self.gpu else 2, "quick": not self.gpu, "output": self.out / "accept.html"}
        return [self.bench("accept", "accept", PART_S, "accept", device=self.all_devices, **values)]

    def health_and_suite(self) -> list[Stage]:
        device = self.all_devices
        suite = {"large": True, "repeat": 1, "quick": not self.gpu}
        return [
            Stage("devices", [BENCH, "devices", *flags(json=self.out / "devices.json")], 50),
            self.bench("health", "health", 130, "health", device=device, time=60 if self.gpu else 2),
            self.bench("large suite", "suite", 300, "large-suite", device=device, **suite),
        ]

    def kernels_and_commands(self) -> list[Stage]:
        both = "eager,tuned"
        values = {"precision": self.half, "no_targets": True, "json": self.out / "kernels.json"}
        rates = self.python("kernels: rates", ["benchmarks.gpu_kernels"], 110, **values)
        return [
            self.bench("engines and precisions", "train", 80, "precisions", engine=both,
                       precision=self.machine.precisions, **self.job),
            *([dataclasses.replace(rates, shown=True)] if self.gpu else []),
            self.bench("profile", "profile", 20, "profile", model=self.job["model"], data="fashion", depth=2,
                       ops=True, trace=self.out / "trace.json", steps=40),
            self.verify("large models: verify", LARGE_MODELS, 120),
            self.device_tests("large models: device tests", LARGE_TESTS, 70),
            self.bench("the other models", "train", 50, "models", model="lstm,mlp,image,pinn,nerf",
                       data="synthetic", engine=both, time=0.5),
            self.bench("functions", "function", 30, "functions", builtin="1e3", batch_size="1,32768",
                       time=0.2),
        ]  # fmt: skip

    def against_pytorch(self) -> list[Stage]:
        several = [
            self.bench("ranks", "train", 50, "ranks", device="cuda:all" if self.gpu else "cpu",
                       ranks=f"1,{max(self.machine.gpus, 2)}", scaling="weak", engine="tuned", **self.job),
            self.peer("two ranks as PyTorch", pytest("workloads"), 60, checks="ranks",
                      ranks_device="cuda:0+1" if self.gpu else "cpu"),
        ]  # fmt: skip
        return [
            self.beside("beside PyTorch", 90, "tf32" if "tf32" in self.machine.precisions else "fp32"),
            *self.with_two_gpus(several),
            self.peer("the other models as PyTorch", pytest("workloads"), 60, checks="lstm,script"),
            self.peer(
                "exported models as PyTorch", pytest("exported"), 220, models="resnet18,unet,lstm,transformer"
            ),
        ]

    def sanitized(self) -> list[Stage]:
        """Without LibTorch's allocator, in whose large blocks an overrun would hide."""
        sanitizer = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
        if not (self.gpu and sanitizer):
            return []
        options = ["--error-exitcode=1", "--report-api-errors=no", "--kernel-name=kns=5bench3gpu"]
        return [
            self.device_tests(f"kernels: compute-sanitizer's {tool}", "Accelerator/GpuKernels*", PART_S / 2,
                              "PYTORCH_NO_CUDA_MEMORY_CACHING=1", sanitizer, f"--tool={tool}", *options)
            for tool in ("memcheck", "racecheck")
        ]  # fmt: skip

    def compiled(self, precision: str) -> list[Stage]:
        return [self.beside(f"beside torch.compile in {precision}", PART_S, precision, compile=True)]

    def beside(self, name: str, limit_s: float, precision: str, **values: object) -> Stage:
        return self.peer(
            name, one_round("speed"), limit_s, models=self.job["model"], precision=precision, **values
        )
