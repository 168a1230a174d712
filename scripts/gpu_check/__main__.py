"""Runs everything that needs a GPU, in parts of under nine minutes that can be run apart.

Part 1 says whether bench computes correctly here, and how fast the main job is. Part 2 times GPT-2 and
ResNet-50 beside torch.compile. Each leaves an archive of results and a summary.
Exits 0 if every stage passed, 1 if one failed, 2 if the device is unusable, and 3 if one was skipped.
"""

import argparse
import dataclasses
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from gpu_check.parts import LAST_USUAL_PART, PART_S, Machine, Part, Plan
from gpu_check.stages import Outcome, Status, note, run_all
from harness.program import bench_command, has_fp8

FAILED, UNUSABLE, INCOMPLETE, INTERRUPTED = 1, 2, 3, 130
PROBE_S = 120


def probe(device: str) -> Machine:
    """By asking bench for a step, which it refuses where the device is missing."""

    def step(**values: object) -> subprocess.CompletedProcess[str]:
        command = bench_command(model="mlp", batch_size=64, limit=512, steps=1, warmup=0, **values)
        ended = subprocess.run(
            ["timeout", "--verbose", "--kill-after=3", str(PROBE_S), *command], capture_output=True, text=True
        )
        if ended.returncode != 0:
            print(ended.stderr.strip(), file=sys.stderr)
        return ended

    if (alone := step(device=device)).returncode != 0:
        raise SystemExit(UNUSABLE)
    run = json.loads(alone.stdout)["runs"][0]
    if device == "cpu":
        return Machine(run["machine"]["cpu"], 0, "fp32,bf16,fp16")
    gpus = 1
    if run["machine"]["gpu_count"] > 1 and (everywhere := step(device="cuda:all", independent=True)).stdout:
        gpus = json.loads(everywhere.stdout)["runs"][0]["spec"]["ranks"]
    from_ampere = run["spec"]["precision"] == "tf32"
    return Machine(
        run["machine"]["gpu"],
        gpus,
        "fp32,tf32,bf16,fp16" if from_ampere else "fp32,fp16",
        run["machine"]["gpu_memory_bytes"],
        from_ampere and has_fp8(device),
    )


def counts(outcomes: list[Outcome]) -> str:
    return ", ".join(
        f"{sum(one.status is status for one in outcomes)} {status.name.lower()}" for status in Status
    )


def verdict(outcomes: list[Outcome], whole: bool) -> str:
    if any(one.status is Status.FAILED and "its limit" not in one.reason for one in outcomes):
        return "Verdict: NOT CORRECT. Trust no figure from here until log.txt explains it."
    if whole and all(one.status is Status.PASSED for one in outcomes):
        return "Verdict: correct, against float64, the CPU and PyTorch."
    return "Verdict: not known, since not every check ran to its end."


def run_part(part: Part, whole: bool, machine: Machine, out: Path) -> list[Outcome]:
    """Leaves its summary and its archive however it ends. Some stages alone add to what is there."""
    log, folder = out / "log.txt", out / str(part)
    if whole:
        shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(exist_ok=True)
    start = log.stat().st_size
    title = f"Part {part} on {machine.name}"
    print(f"\n{title}", flush=True)
    outcomes: list[Outcome] = []
    lines = [title]

    def say(line: str) -> None:
        lines.append(line)
        note(log, line)
        print(line, flush=True)

    try:
        for outcome in run_all(part.stages, log):
            outcomes.append(outcome)
            for line in (str(outcome), *(f"       {figure}" for figure in outcome.figures)):
                say(line)
    except KeyboardInterrupt:
        say(f"interrupted during {part.stages[min(len(outcomes), len(part.stages) - 1)].name}")
        raise
    finally:
        if part.number == 1:
            say(verdict(outcomes, whole and len(outcomes) == len(part.stages)))
        (folder / "summary.txt").write_text("\n".join([*lines, counts(outcomes), ""]))
        with (folder / "log.txt").open("ab") as own_log:
            own_log.write(log.read_bytes()[start:])
        print(f"Saved {shutil.make_archive(str(folder), 'gztar', out, folder.name)}", flush=True)
    return outcomes


def arguments() -> tuple[argparse.ArgumentParser, argparse.Namespace]:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="cuda:N, or cpu to rehearse")
    parser.add_argument("--out", type=Path, default=Path("gpu-results"))
    parser.add_argument("--part", default="", help="numbers, such as 1 or 2,3 [all]")
    parser.add_argument("--only", default="", help="the stages with this in their names")
    parser.add_argument("--one-gpu", action="store_true", help="leave out the stages that need two")
    parser.add_argument("--no-large", action="store_true", help=f"leave out parts 2 to {LAST_USUAL_PART}")
    parser.add_argument(
        "--compile", action="store_true", help="add ResNet-18 under torch.compile, a part a precision"
    )
    parser.add_argument("--stretch", type=float, default=1, help="multiplies every time limit")
    parser.add_argument("--tests", required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if not 0 < args.stretch <= 1000:
        parser.error("--stretch must be above 0 and at most 1000")
    if args.device in ("cuda", "gpu", "auto"):
        args.device = "cuda:0"  # a numbered GPU never falls back
    return parser, args


def chosen_parts(every: list[Part], parser: argparse.ArgumentParser, args: argparse.Namespace) -> list[Part]:
    numbers = args.part.replace(",", " ").split()
    if set(numbers) - {str(part.number) for part in every}:
        parser.error(f"--part takes the numbers of {', '.join(map(str, every))}")
    chosen = []
    for part in every:
        stages = [stage for stage in part.stages if args.only in stage.name]
        left_out = args.no_large and not args.only and 2 <= part.number <= LAST_USUAL_PART
        if stages and (str(part.number) in numbers if numbers else not left_out):
            # Fewer stages have the same time among them.
            stretch = args.stretch * PART_S / sum(stage.limit_s for stage in stages)
            stretched = [dataclasses.replace(stage, limit_s=stage.limit_s * stretch) for stage in stages]
            chosen.append(dataclasses.replace(part, stages=stretched))
    if not chosen and args.only:
        known = ", ".join(stage.name for part in every for stage in part.stages)
        parser.error(f"no stage has '{args.only}' in its name; they are {known}")
    if not chosen:
        parser.error(f"part {args.part} needs a GPU with compute-sanitizer, bf16 or fp8; choose another")
    return chosen


def main() -> None:
    parser, args = arguments()
    machine = probe(args.device)
    every = Plan(args.device, machine, args.tests, args.one_gpu, args.compile, args.out).parts()
    parts = chosen_parts(every, parser, args)
    try:
        args.out.mkdir(parents=True, exist_ok=True)
        (args.out / "log.txt").write_text("")
    except OSError as error:
        parser.error(f"cannot write to {args.out}: {error.strerror}; give another --out")
    print(f"Output goes to {args.out / 'log.txt'} as it comes.", flush=True)
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    outcomes: list[Outcome] = []
    try:
        for part in parts:
            outcomes += run_part(
                part, len(part.stages) == len(every[part.number - 1].stages), machine, args.out
            )
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPTED) from None
    note(args.out / "log.txt", counts(outcomes))
    print(f"\n{counts(outcomes)}")
    statuses = {outcome.status for outcome in outcomes}
    raise SystemExit(FAILED if Status.FAILED in statuses else INCOMPLETE if Status.SKIPPED in statuses else 0)


if __name__ == "__main__":
    main()
