"""Check: an epoch of Fashion-MNIST at the device's defaults learns in both engines, and how fast."""

import argparse
import json
import subprocess
from pathlib import Path

from harness import FIGURE, Checks, bench_command, faults_of

# Over the epoch. After one, ResNet-18's test accuracy still swings with BatchNorm's running statistics.
LEAST_TRAIN_ACCURACY = 55


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--model", default="resnet", help="lenet takes a CPU seconds")
    parser.add_argument("--json", type=Path, help="save each engine's result, under this name and its own")
    args = parser.parse_args()
    checks = Checks()
    for engine in ("eager", "tuned"):
        command = bench_command(model=args.model, data="fashion", device=args.device, engine=engine, epochs=1)
        ended = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
        checks.that(ended.returncode == 0, f"{engine} ends well")
        if not ended.stdout:
            continue
        if args.json:
            args.json.with_stem(f"{args.json.stem}-{engine}").write_text(ended.stdout)
        run = json.loads(ended.stdout)["runs"][0]
        summary, faults = run["summary"], faults_of(run)
        speed = "no speed" if faults or ended.returncode else f"{summary['samples_per_s']:,.0f} samples/s"
        train, test = (summary[f"best_{split}_accuracy"] or 0 for split in ("train", "test"))
        print(f"{FIGURE}{engine}, {run['spec']['precision']}: {speed}; {train:.1f}% train, {test:.1f}% test")
        checks.that(not faults, f"{engine} has no fault {faults or ''}")
        checks.at_least(f"{engine}'s training accuracy", train, LEAST_TRAIN_ACCURACY)
        if engine == "tuned" and args.device != "cpu":
            checks.that("graph-replay" in run["optimisations"], "tuned replays a graph")
            checks.that(any(trial["used"] for trial in run["kernels"]), "tuned uses bench's kernels")
    checks.finish()


if __name__ == "__main__":
    main()
