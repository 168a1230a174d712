"""Check: gpu-check's pack, rehearsed in a new environment on the CPU and on the dry GPU."""

import json
import re
import shutil
import signal
import subprocess
import tarfile
import time

import pytest

from environment import PACK_TORCH, dry_gpu, new_environment
from harness.program import ROOT

MOST_MEGABYTES = 45
SCREEN_LINES, SCREEN_COLUMNS = 24, 100
ON_CPU = ("--device", "cpu", "--stretch", "10")
# A stage that ends otherwise than by finding a wrong value: in a script, in a test, or in bench.
CRASH = r"Traceback|\bfailed: /|C\+\+ exception|BROKEN|^E +(?!AssertionError)[\w.]+(?:Error|Exit|Exception)\b"
pytestmark = pytest.mark.routes("pack")


class Pack:
    def __init__(self, venv):
        self.venv, self.archive = venv, venv.folder / "pack.tar.xz"
        subprocess.run([ROOT / "scripts/gpu-check", "--pack", self.archive], check=True)
        subprocess.run(["tar", "xf", self.archive, "-C", venv.folder], check=True)
        venv.pip("install", "--no-compile", "torchvision", "safetensors", f"torch=={PACK_TORCH}")
        self.folder = venv.folder / "gpu-check-pack"
        self.results = venv.folder / "gpu-results"
        self.log = self.results / "log.txt"

    def expect(self, status, sign, *words, **variables):
        shutil.rmtree(self.results, ignore_errors=True)
        ended = self.venv.run(self.folder / "gpu-check", *words, **variables)
        said = ended.stdout + ended.stderr
        log = self.log.read_text() if self.log.exists() else ""
        assert ended.returncode == status and sign in said, said + log[-8000:]
        return self.summaries()

    def summaries(self):
        """Each from its part's archive. It must fit a screen."""
        texts = []
        for path in sorted(self.results.glob("*.tar.gz")):
            with tarfile.open(path) as archive:
                texts.append(archive.extractfile(f"{path.name.split('.')[0]}/summary.txt").read().decode())
            print(texts[-1])
            lines = texts[-1].splitlines()
            assert len(lines) <= SCREEN_LINES and max(map(len, lines)) <= SCREEN_COLUMNS
        return texts


@pytest.fixture(scope="module")
def pack(build_environment):
    with new_environment(PACK_TORCH) as venv:
        yield Pack(venv)


def test_size(pack):
    assert pack.archive.stat().st_size / 1e6 <= MOST_MEGABYTES


@pytest.mark.rehearsals("cpu")
def test_part_1_finds_the_cpu_correct(pack):
    assert "Verdict: correct" in pack.expect(0, " 0 failed, 0 skipped", *ON_CPU, "--part", "1")[0]


@pytest.mark.rehearsals("dry")
def test_on_dry_gpu(pack):
    """The stages that judge values must fail there, but each must run to its end."""
    rules = pack.venv.folder / "dry.log"
    variables = dict(dry_gpu(), DRY_GPUS="2", DRY_REPLAY_MS="5", DRY_LOG=str(rules))
    summaries = pack.expect(1, "Verdict: NOT CORRECT", "--part", "1,2,3,4,5", "--stretch", "10", **variables)
    assert len(summaries) == 5, "a failed stage costs no later part"
    ends = set(re.findall(r"^FAIL .*: (.*)", "".join(summaries), re.MULTILINE))
    assert not ends - {"status 1", "its timing is wrong"}, "no stage crashes or hangs"
    assert not [
        line for line in (pack.log.read_text() + rules.read_text()).splitlines() if re.search(CRASH, line)
    ]
    for model in ("gpt2", "resnet50"):
        runs = json.loads((pack.results / f"2-gpt2-resnet50/{model}.json").read_text())[model]
        assert runs.get("torch.compile"), model


@pytest.mark.rehearsals("faults")
class TestFaults:
    def test_a_stage_past_its_limit(self, pack):
        pack.expect(1, "Verdict: not known", *ON_CPU, "--only", "verify", "--stretch", "1e-4")

    def test_an_unknown_stage_or_part(self, pack):
        pack.expect(2, "no stage has", *ON_CPU, "--only", "nothing")
        pack.expect(2, "--part takes", *ON_CPU, "--part", "0")

    def test_a_planted_fault(self, pack):
        networks = pack.folder / "scripts/reference/networks.py"
        networks.write_text(networks.read_text().replace("momentum=0.9", "momentum=0.8"))
        pack.expect(1, "Verdict: NOT CORRECT", *ON_CPU, "--only", "the same training")

    def test_a_stage_that_checks_nothing(self, pack):
        driver = pack.folder / "scripts/benchmarks/__main__.py"
        driver.write_text("from benchmarks.targets import Targets\nTargets().finish()\n")
        pack.expect(3, "it checked nothing", *ON_CPU, "--part", "5", "--only", "beside")

    def test_a_skipped_stage(self, pack):
        pack.venv.pip("uninstall", "--yes", "safetensors")
        pack.expect(3, "SKIP beside PyTorch: pip install safetensors", *ON_CPU, "--only", "beside")

    def test_a_stopped_stage_is_logged_as_it_runs_and_archived(self, pack):
        shutil.rmtree(pack.results, ignore_errors=True)
        command = [str(pack.folder / "gpu-check"), *ON_CPU, "--only", "device tests"]
        with subprocess.Popen(command, cwd=pack.venv.folder, env=pack.venv.variables()) as killed:
            while killed.poll() is None and not (pack.log.exists() and " OK ]" in pack.log.read_text()):
                time.sleep(0.05)
            killed.terminate()
        assert killed.returncode == 128 + signal.SIGINT
        assert "interrupted during device tests" in pack.summaries()[0]
