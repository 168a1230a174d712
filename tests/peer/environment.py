"""A new user's Python environment, for checking what is installed into one."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness.files import unpack_fashion
from harness.program import ROOT


def from_setup(commands, **variables):
    """The lines that these shell commands print after setup.sh."""
    command = ["bash", "-ec", f'. "$0"; {commands}', str(ROOT / "scripts/lib/setup.sh")]
    return subprocess.check_output(command, env=os.environ | variables, text=True).splitlines()


(PACK_TORCH,) = from_setup('echo "$PACK_TORCH"')


def dry_gpu():
    """The variables that put a command on it. Triton links to the driver, so it is told where that is."""
    (library,) = subprocess.check_output(
        [ROOT / "scripts/dry-gpu", "printenv", "LD_PRELOAD"], text=True
    ).splitlines()
    return {"LD_PRELOAD": library, "TRITON_LIBCUDA_PATH": str(Path(library).parent)}


class Environment:
    """A virtual environment with PyTorch, whose commands get an empty home and nothing of this shell's."""

    def __init__(self, folder, python, pytorch):
        self.folder, self.python = folder, python
        self.bin = folder / "venv/bin"
        subprocess.run([python, "-m", "venv", "--without-pip", folder / "venv"], check=True)
        (self.site,) = (folder / "venv/lib").glob("python*/site-packages")
        # Hard links take no time, and unlike symbolic ones do not lead back to the cache.
        shutil.copytree(pytorch, self.site, copy_function=os.link, dirs_exist_ok=True)

    def pip(self, *words):
        pip = [self.python, "-m", "pip", "--python", str(self.bin / "python"), "--quiet"]
        subprocess.run([*pip, *words], cwd=self.folder, check=True)

    def variables(self):
        return {"HOME": str(self.folder), "PATH": f"{self.bin}:/usr/bin:/bin"}

    def run(self, *words, **variables):
        environment = self.variables() | variables
        return subprocess.run(words, cwd=self.folder, env=environment, capture_output=True, text=True)


@contextlib.contextmanager
def new_environment(torch):
    """Its folder has Fashion-MNIST too. It needs the fixture build_environment."""
    python, pytorch = from_setup('find_pytorch; command -v "$PYTHON"; echo "$TORCH_SITE"', BENCH_TORCH=torch)
    with tempfile.TemporaryDirectory(prefix="bench wheel ", dir=Path(pytorch).parent) as scratch:
        yield Environment(unpack_fashion(Path(scratch)), python, Path(pytorch))
