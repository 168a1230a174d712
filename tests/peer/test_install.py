"""Check: an installed bench runs without the build or the cache, not as root, in a path with spaces."""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness import Checks, flags, unpack_fashion, use_setup_cache

ROOT = Path(__file__).parents[2]
NOBODY = 65534


def install(route: str, folder: Path) -> Path:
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
    return prefix


def check(route: str, folder: Path, checks: Checks) -> None:
    prefix = install(route, folder)
    job = flags(data="fashion", data_dir=folder, limit=64, batch_size=32, epochs=1, warmup=0)
    for words in (
        job,
        [*job, *flags(model="lenet", ranks=2)],
        ["function", *flags(builtin="1e1", method="simd", batch_size=8)],
    ):
        ended = subprocess.run(
            [prefix / "bin/bench", *words], cwd=folder, env={"HOME": str(folder), "LD_DEBUG": "files"},
            user=NOBODY if os.getuid() == 0 else None, capture_output=True, text=True, check=False,
        )  # fmt: skip
        loaded = [
            line.split("calling init: ")[1] for line in ended.stderr.splitlines() if "calling init: " in line
        ]
        if "--ranks" in words:
            checks.that(any("/ucx/libuct_" in path for path in loaded), f"{route}: UCX finds its modules")
        foreign = {path for path in loaded if not path.startswith((str(prefix), "/lib", "/usr/lib"))}
        foreign |= {path for path in loaded if "omp." in path and not path.startswith(str(prefix))}
        checks.that(
            ended.returncode == 0 and bool(loaded) and not foreign,
            f"{route}: {ended.stdout[:50]!r} {foreign or ''}",
        )
    needs = (prefix / "share/doc/bench/REQUIRES").read_text().strip()
    checks.that(
        re.fullmatch(r"glibc 2\.\d+ or later", needs) is not None, f"{route}: it says that it needs {needs}"
    )
    completions = ("bash-completion/completions/bench", "zsh/site-functions/_bench")
    checks.that(
        all("hidden_size" in (prefix / "share" / name).read_text() for name in completions),
        f"{route}: completions",
    )
    shutil.rmtree(prefix)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--routes", default="cmake,archive,git", help="git builds the last commit afresh")
    checks = Checks()
    with tempfile.TemporaryDirectory(prefix="bench install ") as scratch:
        Path(scratch).chmod(0o755)
        folder = unpack_fashion(Path(scratch))
        use_setup_cache()
        for route in parser.parse_args().routes.split(","):
            check(route, folder, checks)
    checks.finish()


if __name__ == "__main__":
    main()
