"""Runs commands in turn within one time limit, and logs them so that nothing is lost if it is killed."""

import enum
import os
import re
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.program import FIGURE

CHECKED_NOTHING = re.compile(r"^0 passed, 0 failed$|^\[  PASSED  \] 0 tests", re.MULTILINE)
LEFT_OUT = re.compile(r"^\[  SKIPPED \]|^=+ .*\d+ skipped", re.MULTILINE)
# bench only warns of these, and exits 0.
FAULTS = {"the timing is wrong": "its timing is wrong", "kernel was left out": "a kernel is faulty"}


@dataclass(frozen=True)
class Stage:
    name: str
    command: list[str]
    limit_s: float
    obstacle: str = ""  # why it cannot run here
    shown: bool = False  # its output is printed too


class Status(enum.Enum):
    PASSED = "ok  "
    FAILED = "FAIL"
    SKIPPED = "SKIP"


@dataclass(frozen=True)
class Outcome:
    name: str
    status: Status
    reason: str = ""
    seconds: float = 0
    figures: tuple[str, ...] = ()

    def __str__(self) -> str:
        time_taken = f" ({self.seconds:.0f} s)" if self.seconds else ""
        return f"{self.status.value} {self.name}{time_taken}{': ' if self.reason else ''}{self.reason}"


def run(stage: Stage, limit_s: float, log: Path) -> str:
    """What went wrong, if anything. timeout(1) ends the command and its children even if we are gone."""
    with (
        log.open("ab") as output,
        subprocess.Popen(
            ["timeout", "--kill-after=3", f"{max(limit_s, 0.1):.1f}", *stage.command],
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
    if status != 0 and time.monotonic() - began >= limit_s - 0.05:
        return f"stopped at its limit of {limit_s:.0f} s; --stretch gives longer"
    return f"status {status}" if status != 0 else ""


def judge(problem: str, output: str) -> tuple[Status, str]:
    if problem := problem or next((fault for sign, fault in FAULTS.items() if sign in output), ""):
        return Status.FAILED, problem
    if CHECKED_NOTHING.search(output):
        return Status.SKIPPED, "it checked nothing"
    return (Status.SKIPPED, "a part of it did not run") if LEFT_OUT.search(output) else (Status.PASSED, "")


def note(log: Path, line: str) -> None:
    with log.open("a") as file:
        print(f"== {line}", file=file)


def run_all(stages: list[Stage], log: Path) -> Iterator[Outcome]:
    """Time that a stage does not use goes to the next, and each has at least its own."""
    deadline = time.monotonic()
    for stage in stages:
        deadline += stage.limit_s
        if stage.obstacle:
            yield Outcome(stage.name, Status.SKIPPED, stage.obstacle)
            continue
        note(log, stage.name)
        began, start = time.monotonic(), log.stat().st_size
        problem = run(stage, max(deadline - began, stage.limit_s), log)
        output = log.read_bytes()[start:].decode(errors="replace")
        if stage.shown:
            print(output, end="")
        figures = tuple(line.removeprefix(FIGURE) for line in output.splitlines() if line.startswith(FIGURE))
        yield Outcome(stage.name, *judge(problem, output), time.monotonic() - began, figures)
