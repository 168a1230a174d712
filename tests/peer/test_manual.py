"""Check: every bench command in the manual runs, in shortened form, and every link leads somewhere."""

import json
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torchvision

from harness.program import BENCH, ROOT, bench

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
TRAINING = "--limit 8 --warmup 0 --device cpu"
SHORTER = {
    "train": f"{TRAINING} --epochs 1",
    "infer": f"{TRAINING} --epochs 1",
    "profile": f"{TRAINING} --steps 2",
    "accept": "--quick --time 0.5 --device cpu --dir .",
    "suite": "--quick --repeat 1 --device cpu",
    "health": "--time 0.5 --device cpu",
    "verify": "--model lenet --precision fp32",
    "function": "--batch_size 1,8 --steps 2",
    "devices": "--ranks 1",
}
# Values that would take long, or that need what CI lacks.
REPLACEMENTS = {
    r"--repeat \d+": "--repeat 2",
    r"--batch_size \d+:\S+": "--batch_size 4",
    r"--ranks 1,2,4": "--ranks 1,2",
    r"--builtin \S+": "--builtin 1e1",
    r"lstm --preset \w+": "lstm --preset small",
    r"--model gpt2( --preset \w+)?": "--model gpt2 --preset tiny",
    r"--preset [18]b": "--preset tiny",
    r"--ranks 8": "--ranks 2",
    r"--model HuggingFaceTB/\S+": "--model smol",
    r"--model resnet50": "--model resnet50 --image_size 32",
    r"--precision bf16(?!,)": "",
    r"--data (mnist|ptb|shakespeare)\b": "--data synthetic",
    r"\b(old|new)/(build/)?bench": "bench",
    r"\bmpirun -n \d+( -hosts \S+)?": "mpirun -n 2",
    r"--fail-slower 5%": "",
    r"--seed \S+": "--seed 0",
    r"\$job": "--model lenet",
}


def commands_in(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    lines = [line for block in blocks for line in block.replace("\\\n", " ").splitlines()]
    return [line for line in lines if re.match(r"(mpirun .*)?bench ", line)]


def shortened(line):
    for pattern, replacement in REPLACEMENTS.items():
        line = re.sub(pattern, replacement, line)
    words = shlex.split(line, comments=True)
    first = words[words.index("bench") + 1]
    command = "train" if first.startswith("-") else first
    if command == "ab" and "--metric" in words:
        return [*words, "--budget", "0.01"]
    if command == "ab":
        sides = [f"{side} --data synthetic {SHORTER['train']}" for side in words[2:4]]
        return [*words[:2], *sides, *words[4:], "--budget", "0.1"]
    data = (
        [] if "--data" in words or command not in ("train", "infer", "profile") else ["--data", "synthetic"]
    )
    if command == "verify" and "--model" in words:
        return [*words, "--precision", "fp32"]
    return [*words, *data, *SHORTER.get(command, "").split()]


@pytest.fixture(scope="module")
def users_files(folder):
    """What the manual supposes its reader to have."""
    draw = random.Random(0)
    (folder / "book.txt").write_text(" ".join(draw.choice("abcdefg") for _ in range(3000)))
    (folder / "digits.csv").write_text("".join(f"{i % 2}{',7' * 784}\n" for i in range(12)))
    torchvision.io.write_png(torch.randint(256, (3, 9, 9), dtype=torch.uint8), str(folder / "photo.png"))
    for number in range(4):
        (folder / f"pictures/{number % 2}").mkdir(parents=True, exist_ok=True)
        shutil.copy(folder / "photo.png", folder / f"pictures/{number % 2}/{number}.png")
    (folder / "tokens.bin").write_bytes(b"".join(bytes([number % 64, 0]) for number in range(3000)))
    (folder / "gpt2-folder").mkdir()
    weights = folder / "gpt2-folder/model.safetensors"
    bench(model="gpt2", preset="tiny", data=folder / "tokens.bin", seq_len=128, steps=1, save=weights)
    (folder / "chat.jsonl").write_text('{"prompt": "aaaa", "completion": "aaaa"}\n' * 3000)
    bench(model="llama", preset="tiny", data="synthetic", steps=1, save=folder / "smol")
    tokenizer = {"pre_tokenizer": {"type": "ByteLevel"}, "model": {"vocab": {"a": 0}, "merges": []}}
    (folder / "smol/tokenizer.json").write_text(json.dumps(tokenizer))
    config = folder / "smol/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"eos_token_id": 1}))
    model = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(2), torch.nn.Flatten(), torch.nn.Linear(12, 5))
    torch.jit.script(model).save(str(folder / "mine.pt"))
    program = torch.export.export(
        model, (torch.rand(4, 3, 8, 8),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}]
    )
    torch.export.save(program, folder / "mine.pt2")
    for name in ("old.py", "new.py"):
        (folder / name).write_text("print('1,234.5 samples/s, and took 2.5 s')")


@pytest.fixture(scope="module")
def environment(folder):
    """With the programs that the manual names."""
    (folder / "bin").mkdir()
    (folder / "bin/bench").symlink_to(BENCH)
    (folder / "bin/python").symlink_to(Path(sys.executable).resolve())
    (folder / "bin/mpirun").write_text(f'#!/bin/sh\nexec {shlex.quote(os.environ["BENCH_MPIEXEC"])} "$@"\n')
    (folder / "bin/mpirun").chmod(0o755)
    return os.environ | {"PATH": f"{folder}/bin:{os.environ['PATH']}"}


# They run in order and in one folder, so that a command can read what an earlier one wrote.
@pytest.mark.parametrize("line", dict.fromkeys(line for page in PAGES for line in commands_in(page)))
def test_command(line, folder, users_files, environment):
    ended = subprocess.run(shortened(line), cwd=folder, env=environment, capture_output=True, text=True)
    # A hypervisor that takes a quarter of the time fails the machine, and not the manual.
    worked = ended.returncode == 0 or "FAILED: stolen time." in ended.stdout
    assert worked, (ended.stdout + ended.stderr)[-300:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    broken = []
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)  # a C++ lambda looks like a link
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        headings = (
            re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor and target.is_file() else []
        )
        anchors = [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
        if not target.exists() or (anchor and anchor not in anchors):
            broken.append(f"{file}#{anchor}")
    assert not broken
