"""Benchmark: each of bench's GPU kernels, in GB/s and as a share of the rate at which the GPU copies memory.

The figures come from the trials in the warm-up of runs whose tensors are larger than the GPU's cache.
"""

import argparse
import json
from pathlib import Path

from benchmarks.targets import Targets
from harness.program import Json, bench, devices, faults_of, has_fp8

# Batches are for a GPU of 40 GB.
JOBS: list[Json] = [
    {"model": "gpt2", "num_layers": 1, "batch_size": 64},
    {"model": "llama", "num_layers": 1, "batch_size": 64},
    {"model": "qwen", "preset": "0.6b", "num_layers": 1, "batch_size": 32},
    {"model": "resnet", "batch_size": 2048},
    {"model": "vit", "preset": "tiny", "num_layers": 1, "batch_size": 512},
    {"model": "lenet", "batch_size": 4096},
    {"model": "mlp", "batch_size": 2**19},
    {"model": "image", "batch_size": 2**19},
]
FP8_JOB: Json = {"model": "llama", "preset": "1b", "num_layers": 1, "batch_size": 16, "precision": "fp8"}
# These are bound by arithmetic, by scattered addresses, or by the time that any launch takes.
NOT_STREAMING = ("conv_pool", "mlp", "hash_grid", "sum_partials", "plan_update", "lstm_cell", "add_rows")
LEAST_SHARE = 0.8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--precision", default="bf16")
    parser.add_argument("--no_targets", action="store_true", help="only report the figures")
    parser.add_argument("--json", type=Path, help="save the figures")
    args = parser.parse_args()
    targets = Targets(enforced=not args.no_targets)

    (device,) = (one for one in devices() if one["device"] == args.device)
    copy_rate, machine = device["memory_bytes_per_s"], device["machine"]
    if machine["gpu"] is None:
        raise SystemExit("only a GPU runs these kernels; choose another --device")
    if "exceeds_peak" in faults_of(device):
        raise SystemExit(1)  # bench has said why
    divisor = 1 if machine["gpu_memory_bytes"] >= 38e9 else 4 if machine["gpu_memory_bytes"] >= 11e9 else 8

    largest: dict[str, Json] = {}
    for job in [*JOBS, *([FP8_JOB] if has_fp8(args.device) else [])]:
        values = dict(job, batch_size=job["batch_size"] // divisor, data="synthetic", time=1, warmup=0)
        values.setdefault("precision", args.precision)
        for trial in bench(engine="tuned", device=args.device, **values)["kernels"]:
            if trial["faulty"]:
                targets.require(False, f"{trial['name']} on {trial['inputs']}: {trial['reason']}")
            for launch in trial["launches"]:
                if launch["bytes"] > largest.get(launch["name"], {"bytes": 0})["bytes"]:
                    largest[launch["name"]] = launch | {
                        name: trial[name] for name in ("inputs", "halvings", "kernel_s", "library_s")
                    }

    print(f"{machine['gpu']} copies {copy_rate / 1e9:,.0f} GB/s. Each kernel's largest launch:")
    print(f"{'kernel':36}{'MB':>8}{'us':>8}{'GB/s':>8}{'share':>7}{'its op, times as fast as LibTorch':>36}")
    shares = {name: one["bytes"] / one["busy_s"] / copy_rate for name, one in sorted(largest.items())}
    for name, share in shares.items():
        one = largest[name]
        print(
            f"{name:36}{one['bytes'] / 1e6:8,.1f}{one['busy_s'] * 1e6:8,.0f}"
            f"{share * copy_rate / 1e9:8,.0f}{share:7.0%}{one['library_s'] / one['kernel_s']:36.2f}"
        )
    if args.json:
        args.json.write_text(
            json.dumps({"machine": machine, "copy_bytes_per_s": copy_rate, "kernels": largest}, indent=1)
        )
    targets.require(bool(largest), "kernels were tried")
    for name, share in shares.items():
        if not name.startswith(NOT_STREAMING):
            targets.at_least(f"{name}, share of the copy rate", share, LEAST_SHARE)
    targets.finish()


if __name__ == "__main__":
    main()
