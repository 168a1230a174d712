"""The CPU's measured peak, and the share of it that the tuned engine reaches."""

from benchmarks.goals import Runs, median_of
from benchmarks.races import TUNED, TUNED_BF16
from benchmarks.targets import Targets
from harness.program import devices


def best_ceilings(so_far: dict[str, float], threads: int) -> dict[str, float]:
    """A ceiling is what the machine does undisturbed, so it is the best of those between the jobs."""
    rates = {rate["precision"]: rate["flops_per_s"] for rate in devices(threads=threads)[0]["matrix"]}
    return {name: max(rate, so_far.get(name, 0)) for name, rate in rates.items() if name != "fp16"}


def report_shares(
    ceilings: dict[str, float], figures: dict[str, Runs], least: dict[str, float | None], targets: Targets
) -> None:
    print(
        "\nCeilings: " + ", ".join(f"{rate / 1e9:,.0f} GFLOP/s in {name}" for name, rate in ceilings.items())
    )
    for job, runs in figures.items():
        shares = {
            precision: median_of(runs[contender], "flops_per_s") / ceilings[precision]
            for precision, contender in (("fp32", TUNED), ("bf16", TUNED_BF16))
            if contender in runs
        }
        print(f"  {job:16} " + ", ".join(f"{share:.0%} in {name}" for name, share in shares.items()))
        if limit := least[job]:
            targets.at_least(f"{job}: share of the ceiling", shares["fp32"], limit)
