"""Runs clang-tidy once on each source file of the given build folders: tidy.py CLANG_TIDY FOLDER..."""

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def clang_flags(command: str) -> list[str]:
    """The build's command without its precompiled header, which only that very compiler can read."""
    words = shlex.split(command)[1:]
    dropped = {"-o", "-c", "-Xclang"}
    return [
        word for previous, word in zip(["", *words], words, strict=False) if not {previous, word} & dropped
    ]


def main() -> None:
    tidy, *folders = sys.argv[1:]
    commands: dict[str, str] = {}
    for folder in (Path(name).resolve() for name in folders if Path(name).exists()):
        for entry in json.loads((folder / "compile_commands.json").read_text()):
            if not Path(entry["file"]).is_relative_to(folder):
                commands.setdefault(entry["file"], entry["command"])

    def is_clean(file: str) -> bool:
        command = [tidy, "--quiet", file, "--", *clang_flags(commands[file])]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(pool.map(is_clean, commands))
    print(f"clang-tidy: {sum(clean)} of {len(clean)} files are clean")
    sys.exit(0 if clean and all(clean) else 1)


if __name__ == "__main__":
    main()
