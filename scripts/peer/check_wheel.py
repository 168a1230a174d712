"""Check: the wheel, a git URL and the pack work in a new environment, without the checkout or the cache."""

import argparse
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Checks, flags, unpack_fashion, use_setup_cache

ROOT = Path(__file__).parents[2]
# What every Linux has. Anything else that is loaded must come from the environment.
SYSTEM = re.compile(
    r"/(ld-linux|lib(c|m|dl|rt|util|pthread|resolv|stdc\+\+|gcc_s|z|nss_\w+|cuda|nvidia-.*)\.so)"
)
Ended = subprocess.CompletedProcess[str]


class Environment:
    """A virtual environment with PyTorch, whose commands get an empty home and nothing of this shell's."""

    def __init__(self, folder: Path, torch: str) -> None:
        self.folder = folder
        self.bin = folder / "venv/bin"
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        self.pip("install", "--no-compile", f"torch=={torch}.*", "torchvision", "safetensors")
        (self.site,) = (folder / "venv/lib").glob("python*/site-packages")

    def pip(self, *words: str | Path) -> None:
        subprocess.run([self.bin / "pip", "--quiet", *words], cwd=self.folder, check=True)

    def variables(self) -> dict[str, str]:
        return {"HOME": str(self.folder), "PATH": f"{self.bin}:/usr/bin:/bin"}

    def run(self, *words: str | Path, **variables: str) -> Ended:
        environment = self.variables() | variables
        return subprocess.run(
            words, cwd=self.folder, env=environment, capture_output=True, text=True, check=False
        )


def check_installed(route: str, venv: Environment, checks: Checks) -> None:
    job = flags(data="fashion", data_dir=venv.folder, quiet=True, json="r.json")
    ended = venv.run("bench", *job, *flags(model="resnet", device="cuda", engine="tuned", steps=20))
    checks.that(ended.returncode == 0, f"{route}: 20 steps of ResNet-18 {ended.stderr[-200:]!r}")
    run = json.loads((venv.folder / "r.json").read_text())["runs"][0]
    on_gpu = run["spec"]["device"] != "cpu"
    checks.that(
        on_gpu or "NOT ON A GPU: no NVIDIA driver" in ended.stderr, f"{route}: on a GPU, or says why not"
    )

    small = [*job, *flags(model="lenet", device="cpu", steps=2)]
    for words in ([*small, "--ranks", "2"], ["function", *flags(builtin="1e1", method="simd", batch_size=8)]):
        ended = venv.run(venv.bin / "bench", *words, LD_DEBUG="files")
        after_python = ended.stderr.partition("libtorch_bench/bin/bench")[2]
        loaded = re.findall(r"calling init: (.+)", after_python)
        foreign = {path for path in loaded if not path.startswith(str(venv.site)) and not SYSTEM.search(path)}
        checks.that(
            ended.returncode == 0 and bool(loaded) and not foreign,
            f"{route}: {ended.stdout[:50]!r} {foreign or ''}",
        )
    venv.run("torchrun", "--standalone", "--nproc-per-node=2", "-m", "libtorch_bench", *small)
    ranks = json.loads((venv.folder / "r.json").read_text())["runs"][0]
    checks.that(
        ranks["threads_from"] == "OMP_NUM_THREADS" and len(ranks["ranks"]) == 2, f"{route}: under torchrun"
    )

    version = ranks["machine"]["libtorch"]
    for other, cuda in (("2.9.1", "13.0"), (version, "11.8"), (version, None)):
        (venv.folder / "other/torch").mkdir(parents=True, exist_ok=True)
        (venv.folder / "other/torch/__init__.py").write_text("")
        (venv.folder / "other/torch/version.py").write_text(f"__version__ = {other!r}\ncuda = {cuda!r}\n")
        ended = venv.run("bench", "--version", PYTHONPATH=str(venv.folder / "other"))
        checks.that(
            ended.returncode == 2 and re.fullmatch(f"bench: .* has {other} .*\n", ended.stderr) is not None,
            f"{route}: {ended.stderr.strip()}",
        )
    venv.pip("uninstall", "--yes", "libtorch-bench")


def check_wheel(venv: Environment, torch: str, checks: Checks) -> None:
    environment = os.environ | {"BENCH_TORCH": torch}
    subprocess.run([ROOT / "scripts/install", "--wheel", venv.folder / "dist"], env=environment, check=True)
    (wheel,) = (venv.folder / "dist").iterdir()
    checks.at_most(f"{wheel.name}, MB", wheel.stat().st_size / 1e6, 25)
    began = time.monotonic()
    venv.pip("install", "--no-index", wheel)
    print(f"pip installed it in {time.monotonic() - began:.1f} s")
    (metadata,) = venv.site.glob("libtorch_bench-*.dist-info/METADATA")
    minor = ".".join(torch.split(".")[:2])
    checks.that(f"Requires-Dist: torch=={minor}.*\n" in metadata.read_text(), f"wheel: pins PyTorch {minor}")
    check_installed("wheel", venv, checks)


def check_git(venv: Environment, _torch: str, checks: Checks) -> None:
    venv.pip("install", f"git+{ROOT.as_uri()}")
    check_installed("git", venv, checks)


def check_pack(venv: Environment, _torch: str, checks: Checks) -> None:
    archive = venv.folder / "pack.tar.xz"
    subprocess.run([ROOT / "scripts/gpu-check", "--pack", archive], check=True)
    checks.at_most("the pack, MB", archive.stat().st_size / 1e6, 55)
    subprocess.run(["tar", "xf", archive, "-C", venv.folder], check=True)
    pack = venv.folder / "gpu-check-pack"
    log = venv.folder / "gpu-results/log.txt"
    rehearsal = [str(pack / "gpu-check"), "--device", "cpu", "--stretch", "10"]

    def expect(what: str, status: int, sign: str, *words: str) -> None:
        ended = venv.run(*rehearsal, *words)
        said = ended.stdout + ended.stderr
        holds = ended.returncode == status and sign in said
        print(
            said if not words or not holds else "",
            log.read_text()[-8000:] if not holds else "",
            sep="",
            end="",
        )
        checks.that(holds, f"pack: {what} exits {status}")

    expect("the rehearsal", 0, " 0 failed, 0 skipped")
    expect("a stage past its limit", 1, "stopped at its limit", "--only", "verify", "--stretch", "0.001")
    expect("a name that no stage has", 2, "no stage has", "--only", "nothing")
    networks = pack / "peer/networks.py"
    networks.write_text(networks.read_text().replace("momentum=0.9", "momentum=0.8"))
    expect("a planted fault", 1, "FAIL the same training", "--only", "the same training")
    venv.pip("uninstall", "--yes", "safetensors")
    expect("a skipped stage", 3, "SKIP beside PyTorch: pip install safetensors", "--only", "beside")

    log.unlink()
    with subprocess.Popen(
        [*rehearsal, "--only", "device tests"], cwd=venv.folder, env=venv.variables()
    ) as killed:
        while killed.poll() is None and not (log.exists() and " OK ]" in log.read_text()):
            time.sleep(0.05)
        killed.terminate()
    checks.that(
        killed.returncode == 128 + signal.SIGINT and "interrupted during device tests" in log.read_text(),
        "pack: a stage's output is in the log while it runs, and stays when it is stopped",
    )


def main() -> None:
    routes = {"wheel": check_wheel, "git": check_git, "pack": check_pack}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--routes", default="wheel,git,pack", help="git builds the last commit afresh")
    parser.add_argument("--torch", default="2.11.0", help="the pack takes no other")
    args = parser.parse_args()
    checks = Checks()
    with tempfile.TemporaryDirectory(prefix="bench wheel ") as scratch:
        folder = unpack_fashion(Path(scratch))
        use_setup_cache()
        venv = Environment(folder, args.torch)
        for route in args.routes.split(","):
            routes[route](venv, args.torch, checks)
    checks.finish()


if __name__ == "__main__":
    main()
