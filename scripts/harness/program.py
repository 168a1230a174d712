"""Runs bench and reads its results."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
PROGRAM = os.environ.get("BENCH_PROGRAM", str(ROOT / "build/bench"))
BENCH = os.path.abspath(shutil.which(PROGRAM) or PROGRAM)
Json = dict[str, Any]
FIGURE = "=> "  # starts a line that gpu-check's summary repeats


def flags(**values: object) -> list[str]:
    """True gives a bare flag, and False or None gives none."""
    words: list[str] = []
    for name, value in values.items():
        if value is not None and value is not False:
            words += [f"--{name}"] if value is True else [f"--{name}", str(value)]
    return words


def run_for_json(command: Sequence[str], environment: dict[str, str] | None = None) -> tuple[Json, int]:
    """The command's JSON output, and the peak resident bytes of its largest process."""
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | (environment or {})) as child:
        assert child.stdout is not None
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {' '.join(command)}")
    return json.loads(output), usage.ru_maxrss * 1024


def captured(*words: str | Path, **options: Any) -> subprocess.CompletedProcess[str]:
    """Runs bench with subprocess.run's options, and keeps what it prints."""
    return subprocess.run([BENCH, *words], capture_output=True, text=True, **options)


def seconds_for(*words: str | Path, **options: Any) -> float:
    began = time.monotonic()
    if (ended := captured(*words, **options)).returncode != 0:
        raise SystemExit(f"failed: {ended.args}\n{ended.stdout}{ended.stderr}")
    return time.monotonic() - began


def bench_command(*words: str, **values: object) -> list[str]:
    return [BENCH, *words, *flags(**values), "--quiet", "--json", "-"]


def bench(*words: str, **values: object) -> Json:
    """One run's result. Its weights are at `save`, where bench would keep earlier ones if the loss rose."""
    if "save" in values and values["save"] != values.get("init"):
        saved = Path(str(values["save"]))
        shutil.rmtree(saved) if saved.is_dir() else saved.unlink(missing_ok=True)
    run: Json = run_for_json(bench_command(*words, **values))[0]["runs"][0]
    return run


def devices(**values: object) -> list[Json]:
    found: list[Json] = run_for_json([BENCH, "devices", *flags(ranks=1, json="-", **values)])[0]["devices"]
    return found


def has_fp8(device: str) -> bool:
    """Whether bench takes it on that GPU. A run that fails or hangs is left for the caller's own to find."""
    job = flags(
        model="llama", preset="tiny", data="synthetic", precision="fp8", steps=1, warmup=0, device=device
    )
    ended = subprocess.run(["timeout", "--kill-after=3", "60", BENCH, *job], capture_output=True, text=True)
    return "has no fp8" not in ended.stderr


def note_codes(run: Json) -> set[str]:
    return {note["code"] for note in run["notes"]}


def faults_of(run: Json) -> list[str]:
    """The warnings after which its speed is not the one that was wanted."""
    return sorted(note_codes(run) & {"exceeds_peak", "paused", "kernel_fault"})


def share_outside_rows(run: Json) -> float:
    """Of a profile's step."""
    rows_s = sum(
        row["forward_s"] + row["backward_s"] for row in run["layers"] if row["name"] != "unattributed"
    )
    return float(abs(1 - rows_s / run["profile"]["step_s"]))
