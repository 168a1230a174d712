"""Runs commands in turn within one time limit, and logs them so that nothing is lost if it is killed."""

import os
import re
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

FAILED, INCOMPLETE, INTERRUPTED = 1, 3, 130


@dataclass(frozen=True)
class Stage:
    name: str
    command: list[str]
    limit_s: float
    obstacle: str = ""  # why it cannot run here
    not_run_if: str = ""  # a pattern for output that shows a part of it to have been skipped
    shown: bool = False  # its output is printed too


def run(stage: Stage, limit_s: float, log: Path) -> str:
    """What went wrong, if anything. timeout(1) ends the command and its children even if we are gone."""
    with (
        log.open("ab") as output,
        subprocess.Popen(
            ["timeout", "--kill-after=3", f"{limit_s:.1f}", *stage.command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
        ) as child,
    ):
        began = time.monotonic()
        try:
            status = child.wait()
        except KeyboardInterrupt:
            child.terminate()
            raise
    if status != 0 and time.monotonic() - began >= limit_s:
        return f"stopped at its limit of {limit_s:.0f} s; --stretch gives a slow machine longer"
    return f"status {status}" if status != 0 else ""


def run_all(stages: list[Stage], log: Path) -> int:
    """The exit status. Time that a stage does not use goes to the next, and each has at least its own."""

    def report(line: str) -> None:
        with log.open("a") as file:
            print(f"== {line}", file=file)
        print(line, flush=True)

    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    log.write_text("")
    counts = {"passed": 0, "failed": 0, "skipped": 0}
    deadline = time.monotonic()
    for stage in stages:
        deadline += stage.limit_s
        if stage.obstacle:
            counts["skipped"] += 1
            report(f"SKIP {stage.name}: {stage.obstacle}")
            continue
        with log.open("a") as file:
            print(f"\n== {stage.name}", file=file)
        began, start = time.monotonic(), log.stat().st_size
        try:
            problem = run(stage, max(deadline - began, stage.limit_s), log)
        except KeyboardInterrupt:
            report(f"interrupted during {stage.name}")
            return INTERRUPTED
        output = log.read_bytes()[start:].decode(errors="replace")
        if stage.shown:
            print(output, end="")
        title = f"{stage.name} ({time.monotonic() - began:.0f} s)"
        if problem:
            counts["failed"] += 1
            report(f"FAIL {title}: {problem}")
        elif stage.not_run_if and re.search(stage.not_run_if, output):
            counts["skipped"] += 1
            report(f"SKIP {title}: a part of it did not run")
        else:
            counts["passed"] += 1
            report(f"ok   {title}")
    report(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return FAILED if counts["failed"] else INCOMPLETE if counts["skipped"] else 0
