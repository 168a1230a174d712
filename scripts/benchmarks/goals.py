"""What the runs of a race are held to."""

import statistics
from collections.abc import Callable, Iterable, Sequence

from benchmarks.targets import Targets
from harness.program import FIGURE, Json, bench, share_outside_rows

Runs = dict[str, list[Json]]  # of each contender, by round
Goal = Callable[[str, Runs, Targets], None]  # is given the job's name


def median_of(runs: list[Json], figure: str = "samples_per_s") -> float:
    return float(statistics.median(run[figure] for run in runs))


def faults_in(runs: Runs, *names: str) -> list[str]:
    return sorted({fault for name in names for run in runs[name] for fault in run.get("faults", [])})


def fastest(runs: Runs, names: Iterable[str]) -> str | None:
    return max(runs.keys() & names, key=lambda name: median_of(runs[name]), default=None)


def ratios_by_round(runs: Runs, ours: str, theirs: str) -> list[float]:
    return [a["samples_per_s"] / b["samples_per_s"] for a, b in zip(runs[ours], runs[theirs], strict=True)]


def speed(ours: str, rivals: Sequence[str], least: float | None = None, ranks: int = 1) -> Goal:
    """The median over rounds of our speed over that of the fastest rival, for each of our `ranks`."""

    def judge(job: str, runs: Runs, targets: Targets) -> None:
        theirs = fastest(runs, rivals)
        if theirs is None or faults_in(runs, ours, theirs):
            return  # the driver has counted that as a failure
        ratios = [ratio / ranks for ratio in ratios_by_round(runs, ours, theirs)]
        what = f"{job}: {ours} over {f'{ranks} x ' if ranks > 1 else ''}{theirs}"
        spread = f" ({min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
        print(f"{FIGURE}{what}: {statistics.median(ratios):.2f}x{spread}")
        if least:
            targets.at_least(what, statistics.median(ratios), least)

    return judge


def tokens_on(gpu: str, ours: str, least: float) -> Goal:
    """Tokens a second, which are a target only on the GPU of that name."""

    def judge(job: str, runs: Runs, targets: Targets) -> None:
        if runs[ours][0]["machine"]["gpu"] == gpu and not faults_in(runs, ours):
            targets.at_least(f"{job}: {ours}, tokens/s", median_of(runs[ours], "tokens_per_s"), least)

    return judge


def memory(
    ours: str, rivals: Sequence[str], of_rounds: Callable[[Iterable[int]], int] = max, most: float = 1
) -> Goal:
    """Our peak is no more than that share of the leanest rival's."""

    def judge(job: str, runs: Runs, targets: Targets) -> None:
        if peaks := {name: of_rounds(run["memory"] for run in runs[name]) for name in runs.keys() & rivals}:
            theirs = min(peaks, key=lambda name: peaks[name])
            share = max(run["memory"] for run in runs[ours]) / peaks[theirs]
            targets.at_most(f"{job}: {ours} over {theirs}, peak memory", share, most)

    return judge


def time_accounted(ours: str) -> Goal:
    def judge(job: str, runs: Runs, targets: Targets) -> None:
        share = max(run["other_s"] / run["train_s"] for run in runs[ours])
        targets.at_most(f"{job}: {ours}, share of other_s", share, 0.01)

    return judge


def profile_adds_up(values: Json) -> Goal:
    return lambda job, _, targets: targets.at_most(
        f"{job}: the share of a step in no row", share_outside_rows(bench("profile", **values)), 0.02
    )


def checkpointing_saves(values: Json, most: float) -> Goal:
    """By the account, and by what a profile finds that the layers keep."""

    def judge(job: str, _: Runs, targets: Targets) -> None:
        off, on = (bench("profile", **values | {"checkpointing": one, "steps": 2}) for one in ("off", "on"))
        share = on["summary"]["memory"]["activations"] / off["summary"]["memory"]["activations"]
        targets.at_most(f"{job}: activations with checkpointing, by the account", share, most)
        kept_off, kept_on = (sum(row["saved_bytes"] or 0 for row in run["layers"]) for run in (off, on))
        targets.at_most(f"{job}: activations with checkpointing, as kept", kept_on / kept_off, most)

    return judge


def bounded_growth(data_bytes: int) -> Goal:
    """From the first contender to the second, memory grows by little more than this."""

    def judge(job: str, runs: Runs, targets: Targets) -> None:
        small, large = (rounds[0]["peak_memory_bytes"] for rounds in runs.values())
        growth = (large - small - data_bytes) / 2**20
        targets.at_most(f"{job}: MiB of growth beyond inputs and outputs", growth, 16)

    return judge
