"""Runs clang-tidy once on each source file of the given build folders: tidy.py CLANG_TIDY FOLDER..."""

import functools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


@functools.cache
def version_of(program: str) -> str:
    banner = subprocess.run([program, "--version"], capture_output=True, text=True, check=True).stdout
    return str(re.findall(r"\d+\.\d+\.\d+", banner)[0])


def usable_command(command: str, tidy: str) -> str:
    """The precompiled header halves the time, but only the version of Clang that made it can read it."""
    if version_of(shlex.split(command)[0]) == version_of(tidy):
        return command
    return re.sub(r" -Xclang \S+", "", command)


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
    tidy, *folders = sys.argv[1:]
    entries: dict[str, dict[str, str]] = {}
    for folder in (Path(name).resolve() for name in folders if Path(name).exists()):
        commands = json.loads((folder / "compile_commands.json").read_text())
        for entry in (source for command in commands for source in sources_of(command)):
            if not Path(entry["file"]).is_relative_to(folder) and "/tests/fixtures/" not in entry["file"]:
                entries.setdefault(entry["file"], entry)

    with tempfile.TemporaryDirectory() as database, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        units = merged(list(entries.values()), Path(database))
        Path(database, "compile_commands.json").write_text(
            json.dumps([unit | {"command": usable_command(unit["command"], tidy)} for unit in units])
        )
        options = ["--quiet", "-p", database, f"--config-file={Path(__file__).parents[2] / '.clang-tidy'}"]

        def is_clean(file: str) -> bool:
            result = subprocess.run([tidy, *options, file], capture_output=True, text=True)
            if result.returncode != 0:
                print(result.stdout or result.stderr, flush=True)
            return result.returncode == 0

        clean = list(pool.map(is_clean, (unit["file"] for unit in units)))
    print(f"clang-tidy: {sum(clean)} of {len(clean)} units are clean")
    sys.exit(0 if clean and all(clean) else 1)


if __name__ == "__main__":
    main()
