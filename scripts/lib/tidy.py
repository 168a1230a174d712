"""Runs clang-tidy once on each source file of the given build folders: tidy.py CLANG_TIDY CACHE FOLDER...

A unit that was clean is not checked again until it, a header of ours that it includes, or a setting changes.
The cache remembers which were, and so does .ci/passed, to which `.ci/run --all` adds CACHE/tidy/latest.
"""

import functools
import hashlib
import itertools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CONFIG = ROOT / ".clang-tidy"


@functools.cache
def version_of(program: str) -> str:
    banner = subprocess.run([program, "--version"], capture_output=True, text=True, check=True).stdout
    return str(re.findall(r"\d+\.\d+\.\d+", banner)[0])


def usable_command(command: str, tidy: str) -> str:
    """The precompiled header halves the time, but only the version of Clang that made it can read it."""
    if version_of(shlex.split(command)[0]) == version_of(tidy):
        return command
    # Clang would take GCC's, which lies beside the header, for its own.
    command = re.sub(r" -Xclang \S+| -include \S+cmake_pch.hxx", "", command)
    return f"{command} -Wno-unknown-warning-option"


@functools.cache
def included_by(file: Path) -> list[str]:
    return re.findall(r'^#\s*include [<"](.*?)[>"]', file.read_text(), re.MULTILINE)


def digest_of(unit: dict[str, str], tidy: str, cache: str) -> str:
    """Other libraries are known by their folders, which the command names and which never change."""
    words = [word.removeprefix("-I") for word in shlex.split(unit["command"])]
    folders = [Path(word).resolve() for word in words if word.startswith("/") and Path(word).is_dir()]
    ours = [folder for folder in folders if folder.is_relative_to(ROOT)]
    files = [Path(unit["file"])]
    for file in files:  # which grows
        for name in included_by(file):
            found = [(folder / name).resolve() for folder in (file.parent, *ours)]
            files += [path for path in dict.fromkeys(found) if path.is_file() and path not in files]
    texts = [
        version_of(tidy),
        unit["command"].replace(unit["file"], ""),
        *(path.read_text() for path in (CONFIG, *files)),
    ]
    anywhere = "\0".join(texts).replace(cache, "").replace(str(ROOT), "")
    return hashlib.sha256(anywhere.encode()).hexdigest()[:16]


def sources_of(entry: dict[str, str]) -> list[dict[str, str]]:
    """A unity build's file stands for those that it includes."""
    if Path(entry["file"]).parent.name != "Unity":
        return [entry]
    files = re.findall(r'^#include "(.*)"', Path(entry["file"]).read_text(), re.MULTILINE)
    return [
        entry | {"file": file, "command": entry["command"].replace(entry["file"], file)} for file in files
    ]


def merged(entries: list[dict[str, str]], folder: Path) -> list[dict[str, str]]:
    """Walking LibTorch's headers takes half a minute a file, so a target that uses them is checked as one."""
    targets: dict[str, list[dict[str, str]]] = {}
    for entry in entries:
        target = re.search(r"CMakeFiles/(\w+)\.dir/cmake_pch", entry["command"]) and re.search(
            r"-o \S*?(\w+)\.dir/", entry["command"]
        )
        targets.setdefault(target[1] if target else entry["file"], []).append(entry)
    units: list[dict[str, str]] = []
    for name, (first, *others) in targets.items():
        if others:
            unit = folder / f"{name}.cpp"
            unit.write_text("".join(f'#include "{one["file"]}"  // NOLINT\n' for one in (first, *others)))
            first = first | {"file": str(unit), "command": first["command"].replace(first["file"], str(unit))}
        units.insert(0 if others else len(units), first)  # the long ones start first
    return units


def main() -> None:
    tidy, cache, *folders = sys.argv[1:]
    records, committed = Path(cache, "tidy"), ROOT / ".ci/passed"
    records.mkdir(exist_ok=True)
    passed = committed.read_text().split() if committed.exists() else []
    entries: dict[str, dict[str, str]] = {}
    for folder in (Path(name).resolve() for name in folders if Path(name).exists()):
        commands = json.loads((folder / "compile_commands.json").read_text())
        for entry in (source for command in commands for source in sources_of(command)):
            if not Path(entry["file"]).is_relative_to(folder):
                entries.setdefault(entry["file"], entry)

    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        units = merged(list(entries.values()), Path(database))
        Path(database, "compile_commands.json").write_text(
            json.dumps([unit | {"command": usable_command(unit["command"], tidy)} for unit in units])
        )
        options = ["--quiet", "-p", database, f"--config-file={CONFIG}"]

        def is_clean(unit: dict[str, str]) -> bool:
            record = records / digest_of(unit, tidy, cache)
            if record.exists() or record.name in passed:
                return True
            result = subprocess.run([tidy, *options, unit["file"]], capture_output=True, text=True)
            if result.returncode == 0:
                record.touch()
            else:
                print(result.stdout or result.stderr, flush=True)
            return result.returncode == 0

        clean = list(pool.map(is_clean, units))
        lines = (f"clang-tidy {digest_of(unit, tidy, cache)}\n" for unit in itertools.compress(units, clean))
        (records / "latest").write_text("".join(sorted(lines)))
    print(f"clang-tidy: {sum(clean)} of {len(clean)} units are clean")
    sys.exit(0 if clean and all(clean) else 1)


if __name__ == "__main__":
    main()
