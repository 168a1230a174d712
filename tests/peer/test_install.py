"""Check: an installed bench runs without the build or the cache, not as root, in a path with spaces."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.files import unpack_fashion
from harness.program import ROOT, flags

NOBODY = 65534
# git builds the last commit afresh.
pytestmark = pytest.mark.parametrize("route", ["cmake", "archive", "git"], scope="module")


@pytest.fixture(scope="module")
def folder():
    """With Fashion-MNIST, and unlike pytest's own folders open to another user."""
    with tempfile.TemporaryDirectory(prefix="bench install ") as scratch:
        Path(scratch).chmod(0o755)
        yield unpack_fashion(Path(scratch))


@pytest.fixture(scope="module")
def prefix(route, folder, build_environment):
    prefix = folder / f"by {route}"
    if route == "cmake":
        subprocess.run([ROOT / "scripts/install", prefix], check=True)
    elif route == "archive":
        subprocess.run([ROOT / "scripts/install", "--archive"], check=True)
        prefix.mkdir()
        archive = next((ROOT / "build").glob("bench-*.tar.gz"))
        subprocess.run(["tar", "xf", archive, "-C", prefix, "--strip-components=1"], check=True)
    else:
        subprocess.run(["git", "clone", "--quiet", ROOT.as_uri(), folder / "a clone"], check=True)
        subprocess.run([folder / "a clone/scripts/install", prefix], check=True)
        shutil.rmtree(folder / "a clone")
    yield prefix
    shutil.rmtree(prefix)


@pytest.mark.parametrize("command", ["train", "ranks", "function"])
def test_it_loads_only_its_own_libraries_and_the_systems(command, prefix, folder):
    job = flags(data="fashion", data_dir=folder, limit=64, batch_size=32, epochs=1, warmup=0)
    words = {
        "train": job,
        "ranks": [*job, *flags(model="lenet", ranks=2)],
        "function": ["function", *flags(builtin="1e1", method="simd", batch_size=8)],
    }[command]
    ended = subprocess.run(
        [prefix / "bin/bench", *words], cwd=folder, env={"HOME": str(folder), "LD_DEBUG": "files"},
        user=NOBODY if os.getuid() == 0 else None, capture_output=True, text=True,
    )  # fmt: skip
    assert ended.returncode == 0, ended.stdout
    loaded = re.findall(r"calling init: (.*)", ended.stderr)
    foreign = [path for path in loaded if not path.startswith(str(prefix))]
    assert loaded
    assert not [path for path in foreign if "omp." in path or not path.startswith(("/lib", "/usr/lib"))]
    assert command != "ranks" or any("/ucx/libuct_" in path for path in loaded), "UCX finds its modules"


def test_its_requirements_and_completions(prefix):
    assert re.fullmatch(r"glibc 2\.\d+ or later", (prefix / "share/doc/bench/REQUIRES").read_text().strip())
    for name in ("bash-completion/completions/bench", "zsh/site-functions/_bench"):
        assert "hidden_size" in (prefix / "share" / name).read_text()
