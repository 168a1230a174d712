"""A new user's Python environment, for checking what is installed into one."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import unpack_fashion, use_setup_cache

ROOT = Path(__file__).parents[2]


def from_setup(commands: str, **variables: str) -> list[str]:
    """The lines that these shell commands print after setup.sh."""
    command = ["bash", "-ec", f'. "$0"; {commands}', str(ROOT / "scripts/lib/setup.sh")]
    return subprocess.check_output(command, env=os.environ | variables, text=True).splitlines()


(PACK_TORCH,) = from_setup('echo "$PACK_TORCH"')


def dry_gpu() -> dict[str, str]:
    """The variables that put a command on it. Triton links to the driver, so it is told where that is."""
    (library,) = subprocess.check_output(
        [ROOT / "scripts/dry-gpu", "printenv", "LD_PRELOAD"], text=True
    ).splitlines()
    return {"LD_PRELOAD": library, "TRITON_LIBCUDA_PATH": str(Path(library).parent)}


class Environment:
    """A virtual environment with PyTorch, whose commands get an empty home and nothing of this shell's."""

    def __init__(self, folder: Path, python: str, pytorch: Path) -> None:
        self.folder, self.python = folder, python
        self.bin = folder / "venv/bin"
        subprocess.run([python, "-m", "venv", "--without-pip", folder / "venv"], check=True)
        (self.site,) = (folder / "venv/lib").glob("python*/site-packages")
        # Hard links take no time, and unlike symbolic ones do not lead back to the cache.
        shutil.copytree(pytorch, self.site, copy_function=os.link, dirs_exist_ok=True)

    def pip(self, *words: str | Path) -> None:
        pip = [self.python, "-m", "pip", "--python", str(self.bin / "python"), "--quiet"]
        subprocess.run([*pip, *words], cwd=self.folder, check=True)

    def variables(self) -> dict[str, str]:
        return {"HOME": str(self.folder), "PATH": f"{self.bin}:/usr/bin:/bin"}

    def run(self, *words: str | Path, **variables: str) -> subprocess.CompletedProcess[str]:
        environment = self.variables() | variables
        return subprocess.run(
            words, cwd=self.folder, env=environment, capture_output=True, text=True, check=False
        )


@contextlib.contextmanager
def new_environment(torch: str) -> Iterator[Environment]:
    """Its folder has Fashion-MNIST too."""
    use_setup_cache()
    python, pytorch = from_setup('find_pytorch; command -v "$PYTHON"; echo "$TORCH_SITE"', BENCH_TORCH=torch)
    with tempfile.TemporaryDirectory(prefix="bench wheel ", dir=Path(pytorch).parent) as scratch:
        yield Environment(unpack_fashion(Path(scratch)), python, Path(pytorch))
