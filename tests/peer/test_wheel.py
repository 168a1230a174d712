"""Check: the wheel, a git URL and the pack work in a new environment, without the checkout or the cache."""

import argparse
import json
import os
import re
import subprocess
import time
import warnings

from architectures import ARCHITECTURES
from check_pack import check_pack
from environment import PACK_TORCH, ROOT, Environment, dry_gpu, new_environment
from harness import Checks, Json, faults_of, flags

# What every Linux has. Anything else that is loaded must come from the environment.
SYSTEM = re.compile(
    r"/(ld-linux|lib(c|m|dl|rt|util|pthread|resolv|stdc\+\+|gcc_s|z|nss_\w+|cuda|nvidia-.*)\.so)"
)


def check_on_dry_gpu(venv: Environment, checks: Checks) -> None:
    log = venv.folder / "dry.log"
    variables = dry_gpu() | {"DRY_LOG": str(log), "DRY_ALL": "1", "BENCH_GPU_KERNELS": "always"}

    def run(**values: object) -> Json:
        ended = venv.run("bench", *flags(device="cuda", json="-", **values), **variables)
        sound = ended.returncode == 0 and "BROKEN" not in log.read_text()
        checks.that(sound, f"dry GPU: {values['model']} {'' if sound else ended.stderr[-300:]}")
        result: Json = json.loads(ended.stdout)["runs"][0]
        return result

    main_job = run(model="resnet", data="fashion", data_dir=venv.folder, engine="tuned", epochs=1)
    checks.that(main_job["summary"]["samples"] == 60000, "dry GPU: it is a whole epoch of Fashion-MNIST")
    checks.at_least("dry GPU: its graphs' replays", log.read_text().count("WORK replay"), 469 + 10)
    checks.that(
        "bench::gpu::batch_norm_backward" in log.read_text() and "kernel_fault" not in faults_of(main_job),
        "dry GPU: they launch bench's kernels",
    )
    warnings.simplefilter("ignore")
    for name in ("vit", "llama"):
        ARCHITECTURES[name]().export(venv.folder / f"{name}.pt2")
        attention = run(model=f"{name}.pt2", engine="tuned", precision="bf16", steps=2)["summary"][
            "attention"
        ]
        checks.that(
            attention in ("cudnn", "flash"), f"dry GPU: transformers' {name} has {attention} attention"
        )


def check_installed(route: str, venv: Environment, checks: Checks) -> None:
    job = flags(data="fashion", data_dir=venv.folder, quiet=True, json="r.json")
    ended = venv.run("bench", *job, *flags(model="resnet", device="cuda", engine="tuned", steps=20, lr=0.01))
    checks.that(ended.returncode == 0, f"{route}: 20 steps of ResNet-18 {ended.stderr[-200:]!r}")
    run = json.loads((venv.folder / "r.json").read_text())["runs"][0]
    checks.at_most(f"{route}: its last loss over its first", run["step_loss"][-1] / run["step_loss"][0], 0.75)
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
    venv.run(
        "python",
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--nproc-per-node=2",
        "-m",
        "libtorch_bench",
        *small,
    )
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
    checks.that(not list(venv.site.glob("libtorch_bench*/**/libcuda[.-]*")), "wheel: it has no dry GPU")
    if torch == PACK_TORCH:
        check_on_dry_gpu(venv, checks)
    check_installed("wheel", venv, checks)


def check_git(venv: Environment, _torch: str, checks: Checks) -> None:
    venv.pip("install", f"git+{ROOT.as_uri()}")
    check_installed("git", venv, checks)


def main() -> None:
    routes = {
        "wheel": check_wheel,
        "git": check_git,
        "pack": lambda venv, _torch, checks: check_pack(venv, checks),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--routes", default="wheel,git,pack", help="git builds the last commit afresh")
    parser.add_argument("--torch", default=PACK_TORCH, help="the pack takes no other")
    args = parser.parse_args()
    checks = Checks()
    with new_environment(args.torch) as venv:
        for route in args.routes.split(","):
            routes[route](venv, args.torch, checks)
    checks.finish()


if __name__ == "__main__":
    main()
