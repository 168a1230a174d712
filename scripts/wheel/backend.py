"""Builds the wheel, for pip or as `backend.py FOLDER [with-tests]`: scikit-build-core, and then auditwheel.

PyTorch cannot be a build requirement, since pip would then fetch the newest and build for that. The wheel
is for the one that the user has, which scripts/lib/pip.sh finds along with the other libraries.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from scikit_build_core import build

ROOT = Path(__file__).parents[2]
PYTORCHS_LIBRARIES = ["libtorch*", "libc10*", "libgomp*", "libcudart*", "libnvrtc*", "libnccl*"]
# How pip hides the user's packages from a build.
ISOLATION = ["PYTHONPATH", "PYTHONNOUSERSITE", "PIP_BUILD_TRACKER"]

build_sdist = build.build_sdist


def dynamic_metadata(_settings: Mapping[str, object], _project: Mapping[str, object]) -> dict[str, object]:
    """scikit-build-core may import this module afresh, so PyTorch is named in the environment."""
    version = re.findall(r"project\(bench VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
    minor, _, cuda = os.environ.get("BENCH_WHEEL_TORCH", "").partition(" ")
    if not minor:
        return {"version": version, "dependencies": ["torch"]}
    flavour = f"cu{cuda.replace('.', '')}" if cuda else "cpu"
    return {"version": f"{version}+torch{minor}.{flavour}", "dependencies": [f"torch=={minor}.*"]}


def dynamic_wheel(_settings: Mapping[str, object]) -> dict[str, bool]:
    return {"dependencies": True}


def pip_route() -> list[str]:
    environment = {name: value for name, value in os.environ.items() if name not in ISOLATION}
    ended = subprocess.run(
        ["bash", ROOT / "scripts/wheel/settings"],
        env={"BENCH_PYTHON": sys.executable} | environment,
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    if ended.returncode != 0:
        raise SystemExit(ended.returncode)  # it has said why
    return ended.stdout.split("\0")[:-1]


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, object] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with_tests = "with-tests" in (config_settings or {})
    minor, cuda, tools, zip_tools, library_folders, jobs, *flags = pip_route()
    os.environ.update(
        BENCH_WHEEL_TORCH=f"{minor} {cuda}",
        CMAKE_EXECUTABLE=f"{tools}/cmake",
        CMAKE_BUILD_PARALLEL_LEVEL=jobs,
        PATH=f"{tools}:{zip_tools}:{os.environ['PATH']}",
    )
    settings: dict[str, str | list[str]] = {
        "build-dir": "build-wheel",
        "build.targets": ["bench", "torch_tests"] if with_tests else ["bench"],
        "cmake.args": [*flags, f"-DWHEEL_CUDA={cuda}", f"-DBENCH_TESTS={'ON' if with_tests else 'OFF'}"],
    }
    with tempfile.TemporaryDirectory() as scratch:
        plain = Path(scratch, build.build_wheel(scratch, settings))
        excluded = [word for name in PYTORCHS_LIBRARIES for word in ("--exclude", name)]
        subprocess.run(
            [
                sys.executable,
                "-m",
                "auditwheel",
                "repair",
                "--strip",
                *excluded,
                "-w",
                f"{scratch}/repaired",
                plain,
            ],
            env=os.environ | {"AUDITWHEEL_LD_LIBRARY_PATH": library_folders},
            stdout=sys.stderr,
            check=True,
        )
        (repaired,) = Path(scratch, "repaired").iterdir()
        if shutil.which("advzip"):  # 4% smaller than by zlib
            subprocess.run(["advzip", "--recompress", "--shrink-normal", "--quiet", repaired], check=True)
        shutil.copy(repaired, wheel_directory)
    return repaired.name


if __name__ == "__main__":
    os.chdir(ROOT)
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the build's own output
    print(build_wheel(sys.argv[1], dict.fromkeys(sys.argv[2:])), file=answer, flush=True)
