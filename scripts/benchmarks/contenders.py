"""Starts each side of a race. A run gives at least samples_per_s and memory, which on a GPU is the GPU's."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from harness.program import BENCH, Json, bench_command, faults_of, flags, run_for_json

LEAST_STEPS = 2  # of a run that is given a time
# The builds of PyTorch that a speed is set against. Which is the fastest depends on the CPU and the model.
BUILDS = {"PyTorch": sys.executable}
if "BENCH_OPENBLAS_PYTHON" in os.environ:
    BUILDS["PyTorch on OpenBLAS"] = os.environ["BENCH_OPENBLAS_PYTHON"]


def cpu_has(feature: str) -> bool:
    return feature in Path("/proc/cpuinfo").read_text().split()


def openblas_kernels() -> dict[str, str]:
    """The widest that the CPU runs. By itself, OpenBLAS 0.3.34 uses AVX2 on a Zen 5, at half the speed."""
    if not cpu_has("avx512vl") or cpu_has("amx_bf16"):
        return {}
    return {"OPENBLAS_CORETYPE": "Cooperlake" if cpu_has("avx512_bf16") else "SkylakeX"}


@dataclass
class Bench:
    values: Json
    command: str = "train"
    environment: dict[str, str] = field(default_factory=dict)
    program: str = BENCH

    def run(self) -> Json:
        words = bench_command(self.command, **self.values)[1:]
        output, host_bytes = run_for_json([self.program, *words], self.environment)
        run, wanted = output["runs"][0], self.values["device"]
        if self.values.get("time") and run["summary"]["steps"] < LEAST_STEPS:
            self.values = self.values | {"time": None, "steps": LEAST_STEPS}
            return self.run()
        if run["spec"]["device"].split(":")[0] != wanted.split(":")[0]:
            raise SystemExit(f"bench ran on {run['spec']['device']}, not on {wanted}")
        facts = {name: run[name] for name in ("status", "machine", "model", "optimisations", "notes")}
        memory = run["summary"]["peak_device_memory_bytes"] or host_bytes
        return dict(run["summary"], memory=memory, faults=faults_of(run), **facts)


@dataclass
class PyTorch:
    """One build or else the fastest, in a fresh process. `values` are the flags of benchmarks.pytorch."""

    values: Json
    environment: dict[str, str] = field(default_factory=dict)
    python: str = ""

    def command(self, python: str) -> list[str]:
        return [python, "-B", "-m", "benchmarks.pytorch", *flags(**self.values)]

    def variables(self, python: str) -> dict[str, str]:
        """conda's PyTorch has Sleef apart. Unless that is loaded, torch.compile's probe for vector
        instructions fails, and it silently writes scalar code at half the speed."""
        sleef = Path(python).parents[1] / "lib/libsleef.so"
        preload = {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {sleef}".strip()}
        return (preload if sleef.exists() else {}) | openblas_kernels() | self.environment

    def run(self) -> Json:
        pythons = list(BUILDS.values()) if self.values["device"] == "cpu" else [sys.executable]
        runs = [
            run_for_json(self.command(python), self.variables(python))[0]
            for python in ([self.python] if self.python else pythons)
        ]
        return max(runs, key=lambda run: run["samples_per_s"])


@dataclass
class ResidentPyTorch(PyTorch):
    """One build, which stays up between rounds so that it compiles only once."""

    python: str = sys.executable

    def start(self) -> subprocess.Popen[str]:
        self.process = subprocess.Popen(
            [*self.command(self.python), "--resident"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | self.variables(self.python),
        )
        return self.process

    def answer(self) -> str:
        """Empty if it has failed. Its first answer says that it is ready."""
        assert self.process.stdout is not None
        line: str = self.process.stdout.readline()
        return line

    def run(self) -> Json:
        print(file=self.process.stdin, flush=True)
        if not (line := self.answer()):
            raise SystemExit("PyTorch failed; its message is above")
        figures: Json = json.loads(line)
        return figures

    def stop(self) -> None:
        self.process.communicate()  # it ends, and frees its memory


Contender = Bench | PyTorch
