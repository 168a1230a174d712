"""Starts bench on the libraries of the PyTorch that is installed beside it, without importing that."""

import importlib.util
import json
import os
import runpy
import sys
from pathlib import Path
from typing import NoReturn

HERE = Path(__file__).parent
BAD_INPUT = 2


def refuse(found: str, minor: str, cuda: str) -> NoReturn:
    wanted = f"PyTorch {minor}" + (f" with CUDA {cuda.split('.')[0]}" if cuda else "")
    index = f" --index-url https://download.pytorch.org/whl/cu{cuda.replace('.', '')}" if cuda else ""
    print(
        f"bench: this bench was built for {wanted}, but this Python has {found}; build bench again beside "
        f"it, or run: pip install --force-reinstall 'torch=={minor}.*'{index}",
        file=sys.stderr,
    )
    sys.exit(BAD_INPUT)


def library_path() -> str:
    """LD_LIBRARY_PATH with PyTorch's folders in front. Exits unless bench was built for that PyTorch."""
    built_for = json.loads((HERE / "built_for.json").read_text())
    minor, cuda = built_for["torch"], built_for["cuda"]
    spec = importlib.util.find_spec("torch")
    if spec is None or spec.origin is None:
        refuse("no PyTorch", minor, cuda)
    torch = Path(spec.origin).parent
    facts = runpy.run_path(str(torch / "version.py"))
    its_cuda = facts.get("cuda") or ""
    same_minor = facts["__version__"].split(".")[:2] == minor.split(".")
    if not same_minor or (cuda and its_cuda.split(".")[0] != cuda.split(".")[0]):
        refuse(
            f"{facts['__version__']} {f'with CUDA {its_cuda}' if its_cuda else 'without CUDA'}", minor, cuda
        )
    folders = [torch / "lib", *sorted(torch.parent.glob("nvidia/*/lib")), os.environ.get("LD_LIBRARY_PATH")]
    return os.pathsep.join(str(folder) for folder in folders if folder)


def main() -> NoReturn:
    program = HERE / "bin/bench"
    os.execve(program, [str(program), *sys.argv[1:]], os.environ | {"LD_LIBRARY_PATH": library_path()})
