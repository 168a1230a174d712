"""Benchmark: the LSTM, the MLP and two ranks in turn with Python PyTorch, and `simd` with `parallel`."""

import argparse
import statistics
from collections.abc import Callable

from harness import TUNED_MALLOC, Checks, Json, bench, default_threads, run_fastest_build

THREADS = default_threads()
Measure = Callable[[], float]


def ours(*words: str, **values: object) -> Measure:
    return lambda: float(bench(*words, device="cpu", **values)["summary"]["samples_per_s"])


def pytorch(**values: object) -> Measure:
    return lambda: float(
        run_fastest_build("pytorch_workloads.py", TUNED_MALLOC, **values)[0]["samples_per_s"]
    )


class Rounds(Checks):
    def __init__(self, rounds: int) -> None:
        super().__init__()
        self.rounds = rounds

    def in_turn(self, *contenders: Measure) -> list[list[float]]:
        speeds: list[list[float]] = [[] for _ in contenders]
        for number in range(self.rounds):
            for index in list(range(len(contenders)))[:: 1 if number % 2 == 0 else -1]:
                speeds[index].append(contenders[index]())
        return speeds

    def ratio(self, what: str, above: list[float], below: list[float], least: float) -> None:
        ratios = [a / b for a, b in zip(above, below, strict=True)]
        speeds = f"{statistics.median(above):,.1f} against {statistics.median(below):,.1f} a second"
        self.at_least(
            f"{what} ({speeds}; {min(ratios):.2f} to {max(ratios):.2f})", statistics.median(ratios), least
        )

    def working_memory(
        self, what: str, run: Callable[[int], Json], small: int, large: int, row_bytes: int
    ) -> None:
        peaks = [run(batch)["summary"]["peak_memory_bytes"] - batch * row_bytes for batch in (small, large)]
        self.at_most(f"{what}, MiB of growth beyond inputs and outputs", (peaks[1] - peaks[0]) / 2**20, 16)


def check_mlp(checks: Rounds) -> None:
    for command, width, steps, least in (
        ("train", 16, 40, 2.5),
        ("train", 64, 8, 1.6),
        ("infer", 64, 24, 1.3),
    ):
        job = {
            "model": "mlp",
            "width": width,
            "batch_size": 2**17,
            "threads": THREADS,
            "warmup": 3,
            "steps": steps,
        }
        rival = pytorch(**job, **({"infer": True} if command == "infer" else {}))
        above, below = checks.in_turn(ours(command, engine="tuned", **job), rival)
        checks.ratio(f"mlp {command}, width {width}", above, below, least)

    def run(batch: int) -> Json:
        return bench(
            model="mlp", engine="tuned", device="cpu", batch_size=batch, limit=batch, steps=2, warmup=1
        )

    checks.working_memory(
        "mlp from batch 2^14 to 2^20", run, 2**14, 2**20, 3 * 64 * 4
    )  # inputs, targets, outputs


def check_lstm(checks: Rounds) -> None:
    for preset, steps in (("small", 50), ("medium", 8)):
        job = {"model": "lstm", "preset": preset, "threads": THREADS, "warmup": 2, "steps": steps}
        above, below = checks.in_turn(ours(engine="tuned", data="synthetic", **job), pytorch(**job))
        checks.ratio(f"lstm {preset}", above, below, 1.15)


def check_ranks(checks: Rounds) -> None:
    job = {"model": "resnet", "batch_size": 32, "threads": 1, "warmup": 1, "steps": 4}
    weak = job | {"data": "synthetic", "scaling": "weak", "limit": 1024}
    one, two, ddp = checks.in_turn(ours(ranks=1, **weak), ours(ranks=2, **weak), pytorch(ranks=2, **job))
    checks.ratio("resnet eager, weak-scaling efficiency on 2 ranks", two, [2 * speed for speed in one], 0.85)
    checks.ratio("resnet eager on 2 ranks over DistributedDataParallel", two, ddp, 1)
    one, two = checks.in_turn(*(ours(ranks=ranks, engine="tuned", **weak) for ranks in (1, 2)))
    checks.ratio("resnet tuned, weak-scaling efficiency on 2 ranks", two, [2 * speed for speed in one], 0.85)


def check_function(checks: Rounds) -> None:
    for name in ("1e3", "1e4"):
        above, below = checks.in_turn(
            *(
                ours("function", builtin=name, method=method, batch_size=32768)
                for method in ("simd", "parallel")
            )
        )
        checks.ratio(f"function {name}, simd over parallel", above, below, 1.5)

    def run(batch: int) -> Json:
        return bench("function", builtin="1e4", method="simd", batch_size=batch, steps=3)

    checks.working_memory("simd from batch 256 to 32768", run, 256, 32768, 8 * (660 + 19 + 907 + 33))


def main() -> None:
    parts = {"mlp": check_mlp, "lstm": check_lstm, "ranks": check_ranks, "function": check_function}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(parts))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    checks = Rounds(args.rounds)
    for name in args.only.split(","):
        parts[name](checks)
    checks.finish()


if __name__ == "__main__":
    main()
