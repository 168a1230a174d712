"""Benchmark: the tuned engine on a CPU in turn with the fastest PyTorch, on settings drawn from a seed."""

import argparse
import contextlib
import json
import os
import random
import shlex
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchmarks import races
from benchmarks.ceilings import Ceilings, describe, measure_ceiling, share_of
from benchmarks.contenders import BUILDS, Contender
from benchmarks.driver import in_order, residents, show, usual_threads
from benchmarks.goals import Runs, fastest, faults_in, ratios_by_round
from benchmarks.races import TUNED
from benchmarks.targets import Targets
from benchmarks.wide_settings import Setting, setting_of
from harness.program import flags

TIME_S = 0.7  # of a contender in a round
LEAST_RATIO, LEAST_MEAN = 1, 2
MOST_TOGETHER = 5
PYTHON_BYTES = 0.6e9


@dataclass
class Trial:
    number: int
    setting: Setting
    flags: str  # bench's, once its files are made
    runs: Runs = field(default_factory=dict)
    ceilings: Ceilings = field(default_factory=list)
    failure: str = ""

    @contextlib.contextmanager
    def surviving(self, who: str) -> Iterator[None]:
        try:
            yield
        except (SystemExit, subprocess.CalledProcessError, BrokenPipeError):
            self.failure = self.failure or f"{who} failed"

    def rival(self) -> str:
        return str(fastest(self.runs, self.runs.keys() - {TUNED}))

    def ratios(self) -> list[float]:
        return ratios_by_round(self.runs, TUNED, self.rival())

    def ratio(self) -> float:
        return 0 if self.failure else statistics.median(self.ratios())

    def doubts(self) -> list[str]:
        """Signs that a time is wrong, or that the two sides did different work."""
        ours, theirs = self.runs[TUNED][0], self.runs[self.rival()][0]
        found = faults_in(self.runs, TUNED)
        for count in ("parameters", "trainable_parameters")[: 2 if self.setting.command == "train" else 1]:
            if ours["model"][count] != theirs[count]:
                found.append(f"{ours['model'][count]} {count} against PyTorch's {theirs[count]}")
        if any(run["samples"] != run["steps"] * self.setting.shape["batch_size"] for run in self.runs[TUNED]):
            found.append("bench ran batches of another size")
        return found

    def row(self) -> str:
        if self.failure:
            return f"{self.number:3}  FAILED: {self.failure}  {self.flags}"
        ratio = f"{self.ratio():.2f} ({min(self.ratios()):.2f} to {max(self.ratios()):.2f})"
        share = share_of(self.ceilings, self.setting.shape["precision"], self.runs[TUNED])
        return f"{self.number:3}  {ratio:23} {share:7.1%}  {self.rival():19}  {self.flags}"


def groups(trials: list[Trial], rivals: int) -> Iterator[list[Trial]]:
    """A ceiling takes seconds to measure, so a few settings share their rounds, as memory allows."""
    room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2
    group: list[Trial] = []
    for trial in trials:
        needed = rivals * sum(PYTHON_BYTES + one.setting.memory_bytes for one in (*group, trial))
        if group and (len(group) == MOST_TOGETHER or needed > room):
            yield group
            group = []
        group.append(trial)
    yield group


def start(trial: Trial, options: argparse.Namespace, stack: contextlib.ExitStack) -> dict[str, Contender]:
    contenders: dict[str, Contender] = {}
    with trial.surviving("the export"):
        race = races.drawn(options, trial.setting, TIME_S)
        trial.flags, contenders = (
            shlex.join([trial.setting.command, *flags(**race.settings)]),
            race.contenders,
        )
    trial.runs = {name: [] for name in contenders}
    for name, rival in residents(contenders).items():
        rival.start()
        stack.callback(rival.stop)
        if not rival.answer():
            trial.failure = f"{name} failed"
    return contenders


def run_together(group: list[Trial], options: argparse.Namespace) -> None:
    with contextlib.ExitStack() as stack:
        options.scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with ThreadPoolExecutor(options.threads) as pool:  # nothing is timed yet
            lineups = list(pool.map(lambda trial: start(trial, options, stack), group))
        for number in range(options.rounds):
            ceiling = measure_ceiling(options.threads)
            for trial, contenders in zip(group, lineups, strict=True):
                trial.ceilings.append(ceiling)
                for name in in_order(contenders, number):
                    if not trial.failure:
                        with trial.surviving(name):
                            trial.runs[name].append(contenders[name].run())
    for trial in group:
        trial.failure = trial.failure or ", ".join(trial.doubts())
        print(f"\n{trial.row()}", flush=True)
        for name in () if trial.failure else trial.runs:
            show(name, trial.runs)


def report(trials: list[Trial], options: argparse.Namespace) -> None:
    timed, targets = [trial for trial in trials if not trial.failure], Targets()
    cpu = timed[0].runs[TUNED][0]["machine"]["cpu"] if timed else "Nothing ran"
    print(f"\n{cpu}, {options.threads} threads, seed {options.seed}, medians of {options.rounds} rounds")
    print(f"Ceilings: {describe([ceiling for trial in trials for ceiling in trial.ceilings])}")
    print(f"no.  {'tuned over PyTorch':23} ceiling  {'fastest rival':19}  bench's flags")
    for trial in sorted(trials, key=Trial.ratio):
        print(trial.row())
    targets.require(len(timed) == len(trials), f"{len(timed)} of {len(trials)} settings ran on both sides")
    if ratios := [trial.ratio() for trial in timed]:
        targets.at_least("the worst ratio", min(ratios), LEAST_RATIO)
        targets.at_least("the geometric mean", statistics.geometric_mean(ratios), LEAST_MEAN)
    targets.finish()


def numbers(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/measure wide_speed", description=__doc__)
    option = parser.add_argument
    option("--seed", type=int, default=random.randrange(10**6), help="[a fresh one]")
    option("--count", type=int, default=40, help="of settings [40]")
    option("--only", type=numbers, help="the settings of these numbers, such as 3,17")
    option("--rounds", type=int, default=3, help="[3]")
    option("--threads", type=int, help="[bench's default]")
    option("--list", action="store_true", help="print the settings, and run nothing")
    option("--compile", action="store_true", help="add torch.compile")
    option(
        "--keep", type=Path, metavar="FOLDER", help="leave the exported archives there, for the flags to work"
    )
    option("--json", type=Path, help="save every run's figures")
    options = parser.parse_args()
    if min(options.count, options.rounds, *options.only or ()) < 1:
        parser.error("--count, --rounds and --only must be at least 1")
    return options


def save(trials: list[Trial], options: argparse.Namespace) -> None:
    if options.json:
        saved = {"seed": options.seed, "settings": [asdict(trial) for trial in trials]}
        options.json.write_text(json.dumps(saved, indent=1))


def main() -> None:
    options, trials = parse(), []
    print(f"seed {options.seed}", flush=True)
    for number in options.only or range(1, options.count + 1):
        setting = setting_of(options.seed, number, races.has_bf16())
        trials.append(Trial(number, setting, " ".join([setting.command, *flags(**setting.shape)])))
    if options.list:
        print("\n".join(f"{trial.number:3}  {trial.flags}" for trial in trials))
        return
    save(trials, options)  # so that a bad path fails at once
    options.threads = options.threads or usual_threads()
    if options.keep:
        options.keep = options.keep.resolve()
        options.keep.mkdir(parents=True, exist_ok=True)
    for group in groups(trials, len(BUILDS) * (2 if options.compile else 1)):
        run_together(group, options)
        save(trials, options)
    report(trials, options)


if __name__ == "__main__":
    main()
