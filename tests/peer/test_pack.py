"""Check: gpu-check's pack, rehearsed in a new environment on the CPU and on the dry GPU."""

import argparse
import json
import re
import signal
import subprocess
import tarfile
import time

from environment import PACK_TORCH, ROOT, Environment, dry_gpu, new_environment
from harness import Checks

MOST_MEGABYTES = 45
SCREEN_LINES, SCREEN_COLUMNS = 24, 100
ON_CPU = ("--device", "cpu", "--stretch", "10")


class Pack:
    def __init__(self, venv: Environment, checks: Checks) -> None:
        self.venv, self.checks = venv, checks
        archive = venv.folder / "pack.tar.xz"
        subprocess.run([ROOT / "scripts/gpu-check", "--pack", archive], check=True)
        checks.at_most("the pack, MB", archive.stat().st_size / 1e6, MOST_MEGABYTES)
        subprocess.run(["tar", "xf", archive, "-C", venv.folder], check=True)
        venv.pip("install", "--no-compile", "torchvision", "safetensors", f"torch=={PACK_TORCH}")
        self.folder = venv.folder / "gpu-check-pack"
        self.results = venv.folder / "gpu-results"
        self.log = self.results / "log.txt"

    def expect(self, what: str, status: int, sign: str, *words: str, **variables: str) -> str:
        ended = self.venv.run(self.folder / "gpu-check", *words, **variables)
        said = ended.stdout + ended.stderr
        holds = ended.returncode == status and sign in said
        print("" if holds else said + self.log.read_text()[-8000:], end="")
        self.checks.that(holds, f"{what} exits {status}")
        return said

    def summaries(self) -> list[str]:
        """Each from its part's archive."""
        texts = []
        for path in sorted(self.results.glob("*.tar.gz")):
            with tarfile.open(path) as archive:
                summary = archive.extractfile(f"{path.name.removesuffix('.tar.gz')}/summary.txt")
                assert summary is not None
                texts.append(summary.read().decode())
            lines = texts[-1].splitlines()
            print(texts[-1])
            fits = len(lines) <= SCREEN_LINES and max(map(len, lines)) <= SCREEN_COLUMNS
            self.checks.that(fits, f"the summary in {path.name} fits a screen")
            path.unlink()
        return texts


def on_cpu(pack: Pack) -> None:
    pack.expect("part 1 on the CPU", 0, " 0 failed, 0 skipped", *ON_CPU, "--part", "1")
    pack.checks.that("Verdict: correct" in pack.summaries()[0], "it finds the CPU correct")


def on_dry_gpu(pack: Pack) -> None:
    """The stages that judge values must fail there, but each must run to its end."""
    rules = pack.venv.folder / "dry.log"
    pack.expect(
        "the rehearsal on the dry GPU", 1, "Verdict: NOT CORRECT", "--part", "1,2,3,4,5", "--stretch", "10",
        DRY_GPUS="2", DRY_REPLAY_MS="5", DRY_LOG=str(rules), **dry_gpu(),
    )  # fmt: skip
    summaries = pack.summaries()
    pack.checks.that(len(summaries) == 5, "a failed stage costs no later part")
    ends = set(re.findall(r"^FAIL .*: (.*)", "".join(summaries), re.MULTILINE))
    pack.checks.that(ends <= {"status 1", "its timing is wrong"}, f"no stage crashes or hangs: {ends}")
    crashes = re.findall(r"^(?:Traceback|failed: |.*C\+\+ exception|.*BROKEN).*", pack.log.read_text(), re.M)
    pack.checks.that(not crashes and "BROKEN" not in rules.read_text(), f"no rule is broken {crashes[:3]}")
    for model in ("gpt2", "resnet50"):
        runs = json.loads((pack.results / f"2-gpt2-resnet50/{model}.json").read_text())[model]
        pack.checks.that(bool(runs.get("torch.compile")), f"{model} ran under torch.compile")


def with_faults(pack: Pack) -> None:
    pack.expect(
        "a stage past its limit", 1, "Verdict: not known", *ON_CPU, "--only", "verify", "--stretch", "1e-4"
    )
    pack.expect("a name that no stage has", 2, "no stage has", *ON_CPU, "--only", "nothing")
    pack.expect("a part that there is not", 2, "--part takes", *ON_CPU, "--part", "0")
    networks = pack.folder / "peer/networks.py"
    networks.write_text(networks.read_text().replace("momentum=0.9", "momentum=0.8"))
    pack.expect("a planted fault", 1, "Verdict: NOT CORRECT", *ON_CPU, "--only", "the same training")
    (pack.folder / "peer/check_speed.py").write_text("from harness import Checks\nChecks().finish()\n")
    pack.expect(
        "a stage that checks nothing", 3, "it checked nothing", *ON_CPU, "--part", "5", "--only", "beside"
    )
    pack.venv.pip("uninstall", "--yes", "safetensors")
    pack.expect(
        "a skipped stage", 3, "SKIP beside PyTorch: pip install safetensors", *ON_CPU, "--only", "beside"
    )

    pack.summaries()
    pack.log.unlink()
    command = [str(pack.folder / "gpu-check"), *ON_CPU, "--only", "device tests"]
    with subprocess.Popen(command, cwd=pack.venv.folder, env=pack.venv.variables()) as killed:
        while killed.poll() is None and not (pack.log.exists() and " OK ]" in pack.log.read_text()):
            time.sleep(0.05)
        killed.terminate()
    pack.checks.that(
        killed.returncode == 128 + signal.SIGINT and "interrupted during device tests" in pack.summaries()[0],
        "a stage's output is in the log while it runs, and its part is archived when it is stopped",
    )


def check_pack(venv: Environment, checks: Checks, rehearsals: str = "cpu,dry,faults") -> None:
    pack = Pack(venv, checks)
    for name, rehearse in {"cpu": on_cpu, "dry": on_dry_gpu, "faults": with_faults}.items():
        if name in rehearsals.split(","):
            rehearse(pack)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearsals", default="cpu,dry,faults")
    args = parser.parse_args()
    checks = Checks()
    with new_environment(PACK_TORCH) as venv:
        check_pack(venv, checks, args.rehearsals)
    checks.finish()


if __name__ == "__main__":
    main()
