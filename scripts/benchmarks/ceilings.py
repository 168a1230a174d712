"""The CPU's measured peak, and the share of it that the tuned engine reaches."""

import statistics

from benchmarks.goals import Runs
from benchmarks.races import TUNED, TUNED_BF16
from benchmarks.targets import Targets
from harness.program import Json, devices

Ceilings = list[dict[str, float]]  # by round, the FLOP/s of each precision


def measure_ceiling(threads: int) -> dict[str, float]:
    rates = devices(threads=threads)[0]["matrix"]
    return {rate["precision"]: rate["flops_per_s"] for rate in rates if rate["precision"] != "fp16"}


def share_of(ceilings: Ceilings, precision: str, runs: list[Json]) -> float:
    """The median over rounds, each against its own ceiling, since a shared machine's speed drifts."""
    pairs = zip(runs, ceilings, strict=True)
    return float(statistics.median(run["flops_per_s"] / ceiling[precision] for run, ceiling in pairs))


def describe(ceilings: Ceilings) -> str:
    rates = {name: [ceiling[name] / 1e9 for ceiling in ceilings] for name in ceilings[0]}
    return ", ".join(
        f"{statistics.median(one):,.0f} GFLOP/s in {name} ({min(one):,.0f} to {max(one):,.0f})"
        for name, one in rates.items()
    )


def report_shares(
    ceilings: dict[str, Ceilings],
    figures: dict[str, Runs],
    least: dict[str, dict[str, float]],
    targets: Targets,
) -> None:
    cpu = next(iter(figures.values()))[TUNED][0]["machine"]["cpu"]
    print(f"\nCeilings of {cpu}: {describe([one for rounds in ceilings.values() for one in rounds])}")
    for job, runs in figures.items():
        shares = {
            precision: share_of(ceilings[job], precision, runs[contender])
            for precision, contender in (("fp32", TUNED), ("bf16", TUNED_BF16))
            if contender in runs
        }
        print(f"  {job:16} " + ", ".join(f"{share:.1%} in {name}" for name, share in shares.items()))
        for name, share in shares.items():
            if limit := least[job].get(name):
                targets.at_least(f"{job}: share of the {name} ceiling", share, limit)
