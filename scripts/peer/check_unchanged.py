"""Records what every command prints and writes, or holds this build to such a record."""

import argparse
import difflib
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import torch
from harness import BENCH, Checks
from networks import LeNet

FIXTURES = Path(__file__).parents[2] / "tests/fixtures/db04721"
COMMANDS = "train infer profile suite compare ab export report function verify devices data completion"
SMALL = "--data synthetic --device cpu --threads 2"
MODELS = {
    "lenet": "--limit 300 --epochs 2",
    "resnet": "--limit 9 --batch_size 4 --epochs 2",
    "lstm": "--limit 100 --epochs 2 --hidden_size 24 --num_steps 5 --vocab_size 200",
    "mlp": "--limit 600 --batch_size 256 --epochs 2",
    "deep": "--limit 600 --batch_size 256 --epochs 2 --activation tanh",
    "image": "--limit 600 --batch_size 256 --epochs 2",
    "pinn": "--limit 600 --batch_size 256 --epochs 2",
    "nerf": "--limit 100 --batch_size 32 --epochs 2",
    "own.pt": "--limit 300 --epochs 2",
}
# Each is saved, printed as text, and then put through every format.
RUNS = [
    *(
        f"{command} --model {model} {SMALL} {flags} --engine eager,tuned {more}"
        for model, flags in MODELS.items()
        for command, more in (("train", "--optimizer sgd,adam"), ("infer", ""), ("profile", "--ops"))
    ),
    *(f"--model {model} {SMALL} {flags} --engine tuned --save weights" for model, flags in MODELS.items()),
    f"--model lenet,lstm {SMALL} --limit 40 --steps 2 --engine eager,tuned --precision bf16,fp16"
    " --preset small",
    f"--model lstm {SMALL} {MODELS['lstm']} --preset small --epochs 6 --log-every 10",
    f"--model mlp,lstm {SMALL} --steps 2 --limit 40 --width 8,16 --num_layers 1,3 --hidden_size 8"
    " --dropout 0",
    f"--model lenet {SMALL} --limit 300 --epochs 2 --ranks 1,2 --threads 1 --engine eager,tuned",
    f"--model lenet {SMALL} --limit 300 --epochs 1 --ranks 2 --threads 1 --independent --scaling weak",
    f"--model lenet {SMALL} --limit 300 --epochs 2 --seed 0,1 --target-accuracy 5 --label mine",
    f"--model lenet {SMALL} --limit 300 --lr 1e20",
    f"--model image {SMALL} {MODELS['image']} --pictures . --picture-steps 0,2,99",
    f"--model own.pt --device cpu --threads 2 --input-shape 1x28x28 {MODELS['own.pt']}",
    "--model lenet --data fashion --device cpu --threads 2 --limit 2000 --epochs 1",
    "--model resnet --data own.csv --device cpu --threads 2 --epochs 1 --batch_size 500",
    "--model lstm --data own.txt --device cpu --threads 2 --epochs 1 --hidden_size 8 --num_steps 3",
    f"infer --model lstm {SMALL} {MODELS['lstm']}",
    f"profile --model lenet {SMALL} --window 2:4 --steps 6 --depth 1",
    f"profile --model mlp {SMALL} --steps 8 --limit 4096 --depth 2 --levels 1",
    "function --builtin 1e1,1e2 --batch_size 1,64 --steps 3 --threads 2",
    "function --builtin 1e1 --batch_size 8 --steps 3 --threads 2 --method simd",
]
# Nothing in what these print depends on a clock.
EXACT = [
    *(f"{command} --help" for command in COMMANDS.split()),
    "completion bash",
    "completion zsh",
    "verify --device cpu --precision fp32,bf16",
    "data check fashion",
    "compare ab-a.json ab-b.json",
    "compare ab-a.json ab-b.json --vary nothing",
    "compare train.json infer.json --vary command,model",
    "compare function.json function.json",
    *(
        f"compare {files} --format {name}"
        for files in ("ab-a.json ab-b.json --vary engine --fail-slower 5%", "sweep.json --vary engine")
        for name in ("text", "markdown", "json")
    ),
    "report train.json sweep.json infer.json profile.json function.json suite.json ranks.json",
    "nonsense",
    "infer --lr 1",
    "function",
    "function --builtin 1e9",
    "function --builtin 1e1 --method cuda",
    "suite --threads 1,2",
    "profile --model lenet --device cpu --window 5:2",
    "profile --model lenet --device cpu --window 5:9 --steps 3",
    "profile --model mlp --device cpu --window 5000:9000 --epochs 1",
    *(
        f"--device cpu {flags}"
        for flags in [
            *(f"--model lenet --{flag} 1" for flag in ("preset", "width", "dropout", "input-shape")),
            *(f"--model lstm --{flag}" for flag in ("preset big", "dropout 1", "dropout 0,0.1", "t_max 2")),
            *(f"--model lstm --{flag}" for flag in ("init_scale 0", "init_scale 1e9", "vocab_size 2")),
            *(f"--model lstm --{flag}" for flag in ("data mnist", "target-accuracy 5", "pictures p")),
            *(f"--model mlp --{flag}" for flag in ("activation gelu", "width 0", "data own.csv", "widht 1")),
            "--model pinn --activation relu",
            "--model own.pt --input-shape 3x",
            "--model own.pt --input-shape 3 --data mnist",
            "--model lenet --data own.csv",
            "--model lenet --label-column 1",
            "--model lenet,mlp --init weights.safetensors",
            "--model lenet --data synthetic --init weights.safetensors",
            "--model lenet --steps 5 --target-accuracy 5",
            "--model lenet --ranks 2 --batch_size 1",
        ]
    ),
]
TIMED = ["devices", "suite --quick --device cpu"]
CLOCKED_KEY = re.compile(r".*(_s|_ms|_ms_\w+|_bytes|_id)$|overhead|verdict|slowest_rank|bench|commit|date")
CLOCKED_NOTES = {"drift", "few_steps", "other_load", "throttled", "above_ceiling", "ceiling_replaced"}
CLOCKED_LINE = re.compile(
    r"warning: |arithmetic|verdict|try next|Fastest|First to|software|rank \d|the sweep took|\* warnings"
    r"|aten::|autograd|torch::|bench::|\w+Backward|forward |[\w-]+ (over|leads|does not)"
    r"|note: .*ceiling|.*ETA|\S+ +\d+ +[\d.]+ +[\d.]+%$"
)


def without_clock(value: Any) -> Any:
    if isinstance(value, list):
        kept = [item for item in value if not (isinstance(item, dict) and item.get("code") in CLOCKED_NOTES)]
        if kept and isinstance(kept[0], dict) and "self_s" in kept[0]:
            kept.sort(key=lambda operator: operator["name"])
        return [without_clock(item) for item in kept]
    if not isinstance(value, dict):
        return value
    return {
        key: item is not None if key != "case_id" and CLOCKED_KEY.match(key) else without_clock(item)
        for key, item in value.items()
        if not key.startswith("ceiling")  # kept only if the machine was idle
    }


def words_of(text: str) -> str:
    """A live run's text without its figures, which the saved result has."""
    lines = (line for line in text.splitlines() if line.strip() and not CLOCKED_LINE.match(line))
    clocked = (
        rf"\(warnings.*|[-+]?\d[\d.,e+-]*|\*|compute|overhead|data|communication|{'|'.join(CLOCKED_NOTES)}|,"
    )
    return "\n".join(" ".join(re.sub(clocked, "", line).split()) for line in lines)


class Recorder:
    def __init__(self, folder: Path, work: Path) -> None:
        self.saved = folder / "results"
        self.work = work
        self.outputs: dict[str, str] = {}

    def run(self, line: str) -> tuple[str, str]:
        """What it printed, and the digests of the files that it wrote."""
        before = set(self.work.iterdir())
        done = subprocess.run(
            [os.path.abspath(BENCH), *shlex.split(line)], cwd=self.work, capture_output=True, text=True
        )
        files = ""
        for path in sorted(set(self.work.iterdir()) - before - {self.work / "run.json"}):
            content = path.read_bytes()[128 if path.suffix == ".mat" else 0 :]  # its header has the date
            files += f"{path.name} {hashlib.sha256(content).hexdigest()}\n"
            path.unlink()
        return f"{done.stdout}\n{done.stderr}\nstatus {done.returncode}\n", f"exit {done.returncode}\n{files}"

    def record(self) -> None:
        for line in EXACT:
            self.outputs[line] = "".join(self.run(line))
        for line in TIMED:
            self.outputs[line] = words_of(self.run(line)[0])
        for number, line in enumerate(RUNS):
            text, files = self.run(f"{line} --json run.json")
            result = self.work / "run.json"
            data = without_clock(json.loads(result.read_text()))
            if line.startswith("function"):  # how many calls make a step depends on their speed
                for run in data["runs"]:
                    run["epochs"] = run["summary"]["samples"] = None
            self.outputs[line] = f"{words_of(text)}\n{files}{json.dumps(data, indent=1)}"
            if not (self.saved / f"{number}.json").exists():
                shutil.copy(result, self.saved / f"{number}.json")
            result.unlink()
        for path in sorted([*self.saved.iterdir(), *FIXTURES.glob("*.json")]):
            shutil.copy(path, self.work / "saved.json")
            lines = [f"export saved.json --format {name}" for name in ("classic", "json", "csv", "markdown")]
            lines += [
                "export saved.json --format github --mat m.mat",
                "export saved.json",
                "report saved.json",
            ]
            self.outputs[f"formats of {path.name}"] = "".join("".join(self.run(line)) for line in lines)


def write_inputs(folder: Path) -> None:
    shutil.copytree(FIXTURES, folder)
    torch.manual_seed(0)
    torch.jit.script(LeNet()).save(folder / "own.pt")
    rows = ([row % 3, *((row * 37 + pixel * 11) % 256 for pixel in range(16))] for row in range(60))
    (folder / "own.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    (folder / "own.txt").write_text(" ".join(f"w{word * word % 23}" for word in range(2000)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder gets the record; an earlier one is compared")
    folder = parser.parse_args().folder
    record = folder / "outputs.json"
    if not record.exists():
        (folder / "results").mkdir(parents=True)
        write_inputs(folder / "inputs")
    with tempfile.TemporaryDirectory() as scratch:
        recorder = Recorder(folder, Path(shutil.copytree(folder / "inputs", f"{scratch}/work")))
        recorder.record()
    if not record.exists():
        record.write_text(json.dumps(recorder.outputs, indent=1))
        print(f"recorded {len(recorder.outputs)} outputs")
        return
    checks = Checks()
    for name, before in json.loads(record.read_text()).items():
        changes = list(difflib.unified_diff(before.split("\n"), recorder.outputs[name].split("\n"), n=0))
        checks.that(not changes, "\n".join([name, *(line[:300] for line in changes[2:22])]))
    checks.finish()


if __name__ == "__main__":
    main()
