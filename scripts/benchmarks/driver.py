"""The driver: runs each job's contenders in turn, in an order that reverses with each round."""

import argparse
import contextlib
import json
import tempfile
from pathlib import Path

from benchmarks.ceilings import Ceilings, measure_ceiling, report_shares
from benchmarks.contenders import Contender, ResidentPyTorch
from benchmarks.goals import Runs, faults_in, median_of
from benchmarks.jobs import Benchmark
from benchmarks.races import Job, Race
from benchmarks.targets import Targets
from harness.program import FIGURE, bench, flags


def usual_threads() -> int:
    run = bench(model="lenet", data="synthetic", device="cpu", limit=1, steps=1, warmup=0)
    return int(run["spec"]["threads"])


def in_order(contenders: dict[str, Contender], round_number: int) -> list[str]:
    return list(contenders)[:: 1 if round_number % 2 == 0 else -1]


def residents(contenders: dict[str, Contender]) -> dict[str, ResidentPyTorch]:
    return {name: one for name, one in contenders.items() if isinstance(one, ResidentPyTorch)}


def show(name: str, runs: Runs) -> None:
    speeds, mfu = [run["samples_per_s"] for run in runs[name]], runs[name][-1].get("mfu")
    figures = f"{median_of(runs[name]):10,.3f} samples/s"
    figures += f" ({min(speeds):,.3f} to {max(speeds):,.3f})" if len(speeds) > 1 else ""
    figures += f", MFU {mfu:.1%}" if mfu else ""
    figures += (
        f", {median_of(runs[name], 'tokens_per_s'):,.0f} tokens/s"
        if runs[name][-1].get("tokens_per_s")
        else ""
    )
    if cut_batch := runs[name][-1].get("cut_batch"):
        figures += f", batch cut to {cut_batch}"
    peak = max(run["memory"] for run in runs[name]) / 2**20
    shown = ", ".join(faults_in(runs, name)) or figures
    print(f"{FIGURE}{name:16} {shown}, peak {peak:,.0f} MiB", flush=True)


class Driver:
    def __init__(self, benchmark: Benchmark, options: argparse.Namespace) -> None:
        self.benchmark, self.options = benchmark, options
        self.targets = Targets(enforced=not options.no_targets)
        self.figures: dict[str, Runs] = {}
        self.ceilings: dict[str, Ceilings] = {}
        self.least_shares: dict[str, dict[str, float]] = {}

    def run_all(self, jobs: dict[str, Job]) -> None:
        for together in [list(jobs)] if self.benchmark.compiles_at_once else [[name] for name in jobs]:
            with contextlib.ExitStack() as stack:
                self.options.scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                races = {name: jobs[name](self.options) for name in together}
                self.start({name: race.contenders for name, race in races.items()}, stack)
                for name, race in races.items():
                    self.run(name, race, stack)
        if self.ceilings:
            report_shares(self.ceilings, self.figures, self.least_shares, self.targets)

    def start(self, lineups: dict[str, dict[str, Contender]], stack: contextlib.ExitStack) -> None:
        """Returns once the residents have all warmed up. Of those that compile at once, some may drop out."""
        rivals = [(job, *named) for job, lineup in lineups.items() for named in residents(lineup).items()]
        for _, _, rival in rivals:
            stack.enter_context(rival.start())
            if not self.benchmark.compiles_at_once and not rival.answer():
                raise SystemExit("PyTorch failed, as above. Without a C++ compiler, give --no_compile")
        for job, name, rival in rivals if self.benchmark.compiles_at_once else []:
            if not rival.answer():
                self.targets.require(False, f"{job} compiles in {name} mode")
                del lineups[job][name]

    def run(self, job: str, race: Race, stack: contextlib.ExitStack) -> None:
        if not (race.contenders or race.once or race.goals):
            print(f"\n{job}: skipped, since this machine cannot run it", flush=True)
            return
        rounds = self.options.rounds if race.contenders else 1
        print(f"\n{job}: {' '.join(flags(**race.settings))}, {rounds} rounds", flush=True)
        runs = self.figures[job] = {name: [] for name in race.contenders | race.once}
        self.least_shares[job] = race.least_shares
        ceilings = self.ceilings.setdefault(job, []) if self.benchmark.with_ceilings else None
        self.in_turn(race.contenders, rounds, runs, ceilings)
        self.start({job: race.once}, stack)
        self.in_turn(race.once, 1, runs)
        self.targets.require(not faults_in(runs, *runs), f"{job}: no run has a wrong time or a faulty kernel")
        for goal in race.goals:
            goal(job, runs, self.targets)

    def in_turn(
        self, contenders: dict[str, Contender], rounds: int, runs: Runs, ceilings: Ceilings | None = None
    ) -> None:
        """Figures are saved and shown as they come, in case a time limit ends the rest."""
        for number in range(rounds):
            if ceilings is not None:
                ceilings.append(measure_ceiling(self.options.threads))
            for name in in_order(contenders, number):
                runs[name].append(contenders[name].run())
                self.save()
                if number == rounds - 1:
                    show(name, runs)
        for rival in residents(contenders).values():
            rival.stop()

    def save(self) -> None:
        if self.options.json:
            saved = {"ceilings": self.ceilings, "jobs": self.figures} if self.ceilings else self.figures
            self.options.json.write_text(json.dumps(saved, indent=1))
