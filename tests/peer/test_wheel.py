"""Check: the wheel, a git URL and the pack work in a new environment, without the checkout or the cache."""

import json
import os
import re
import subprocess

import pytest

from environment import PACK_TORCH, dry_gpu, new_environment
from harness.program import ROOT, faults_of, flags
from reference.architectures import ARCHITECTURES

# What every Linux has. Anything else that is loaded must come from the environment.
SYSTEM = re.compile(
    r"/(ld-linux|lib(c|m|dl|rt|util|pthread|resolv|stdc\+\+|gcc_s|z|nss_\w+|cuda|nvidia-.*)\.so)"
)


@pytest.fixture(scope="module")
def version(pytestconfig):
    return pytestconfig.getoption("torch") or PACK_TORCH


@pytest.fixture(scope="module")
def venv(version, build_environment):
    with new_environment(version) as environment:
        yield environment


def run_on_dry_gpu(venv):
    log = venv.folder / "dry.log"
    variables = dry_gpu() | {"DRY_LOG": str(log), "DRY_ALL": "1", "BENCH_GPU_KERNELS": "always"}

    def run(**values):
        ended = venv.run("bench", *flags(device="cuda", json="-", **values), **variables)
        assert ended.returncode == 0, ended.stderr[-300:]
        assert log.read_text().count("BROKEN") == 0
        return json.loads(ended.stdout)["runs"][0]

    main_job = run(model="resnet", data="fashion", data_dir=venv.folder, engine="tuned", epochs=1)
    assert main_job["summary"]["samples"] == 60000
    assert log.read_text().count("WORK replay") >= 469 + 10
    assert log.read_text().count("bench::gpu::batch_norm_backward") > 0
    assert "kernel_fault" not in faults_of(main_job)
    for name in ("vit", "llama"):
        ARCHITECTURES[name]().export(venv.folder / f"{name}.pt2")
        summary = run(model=f"{name}.pt2", engine="tuned", precision="bf16", steps=2)["summary"]
        assert summary["attention"] in ("cudnn", "flash"), name


@pytest.fixture(scope="module", params=["wheel", "git"])
def route(request, venv, version):
    """Installs bench. git builds the last commit afresh."""
    if request.param == "wheel":
        command = [ROOT / "scripts/install", "--wheel", venv.folder / "dist"]
        subprocess.run(command, env=os.environ | {"BENCH_TORCH": version}, check=True)
        venv.pip("install", "--no-index", *(venv.folder / "dist").iterdir())
    else:
        venv.pip("install", f"git+{ROOT.as_uri()}")
    yield request.param
    venv.pip("uninstall", "--yes", "libtorch-bench")


@pytest.mark.parametrize("route", ["wheel"], indirect=True)
def test_wheel(route, venv, version):
    (wheel,) = (venv.folder / "dist").iterdir()
    assert wheel.stat().st_size / 1e6 <= 25
    (metadata,) = venv.site.glob("libtorch_bench-*.dist-info/METADATA")
    assert f"Requires-Dist: torch=={'.'.join(version.split('.')[:2])}.*\n" in metadata.read_text()
    assert not list(venv.site.glob("libtorch_bench*/**/libcuda[.-]*")), "it has no dry GPU"
    if version == PACK_TORCH:
        run_on_dry_gpu(venv)


def job(venv, **values):
    (venv.folder / "r.json").unlink(missing_ok=True)
    return flags(data="fashion", data_dir=venv.folder, quiet=True, json="r.json", **values)


def result(venv):
    return json.loads((venv.folder / "r.json").read_text())["runs"][0]


def test_it_learns_on_a_gpu_or_says_why_not(route, venv):
    ended = venv.run("bench", *job(venv, model="resnet", device="cuda", engine="tuned", steps=20, lr=0.01))
    assert ended.returncode == 0, ended.stderr[-200:]
    run = result(venv)
    assert run["step_loss"][-1] / run["step_loss"][0] <= 0.75
    assert run["spec"]["device"] != "cpu" or "NOT ON A GPU: no NVIDIA driver" in ended.stderr


def test_it_loads_only_the_environments_libraries(route, venv):
    ranks = job(venv, model="lenet", device="cpu", steps=2, ranks=2)
    for words in (ranks, ["function", *flags(builtin="1e1", method="simd", batch_size=8)]):
        ended = venv.run(venv.bin / "bench", *words, LD_DEBUG="files")
        assert ended.returncode == 0, ended.stdout
        after_python = ended.stderr.partition("libtorch_bench/bin/bench")[2]
        loaded = re.findall(r"calling init: (.+)", after_python)
        assert loaded
        assert not {
            path for path in loaded if not path.startswith(str(venv.site)) and not SYSTEM.search(path)
        }


def test_under_torchrun_and_beside_another_pytorch(route, venv):
    torchrun = ["python", "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    venv.run(*torchrun, "-m", "libtorch_bench", *job(venv, model="lenet", device="cpu", steps=2))
    run = result(venv)
    assert (run["threads_from"], len(run["ranks"])) == ("OMP_NUM_THREADS", 2)

    version = run["machine"]["libtorch"]
    for other, cuda in (("2.9.1", "13.0"), (version, "11.8"), (version, None)):
        (venv.folder / "other/torch").mkdir(parents=True, exist_ok=True)
        (venv.folder / "other/torch/__init__.py").write_text("")
        (venv.folder / "other/torch/version.py").write_text(f"__version__ = {other!r}\ncuda = {cuda!r}\n")
        ended = venv.run("bench", "--version", PYTHONPATH=str(venv.folder / "other"))
        assert ended.returncode == 2 and re.fullmatch(f"bench: .* has {other} .*\n", ended.stderr), (
            ended.stderr
        )
