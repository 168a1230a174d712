"""Runs a benchmark of the table in jobs.py, as its command line says."""

import argparse
import shutil
import sys
from pathlib import Path

from benchmarks.driver import Driver, usual_threads
from benchmarks.jobs import BENCHMARKS
from benchmarks.races import Job

HELP = {
    "threads": "[bench's default]",
    "steps": "[a second's worth or two]",
    "compile": "add torch.compile",
    "no_compile": "leave out torch.compile",
    "no_bf16": "leave out bf16",
    "no_rivals": "time only the tuned engine, against the ceilings",
    "baseline": "another bench program, whose tuned engine takes turns too",
    "unfused": "also time bench without its kernels",
    "brief": "one small step, to see that it all runs",
    "no_targets": "only report the figures",
}


def parse(name: str, words: list[str]) -> tuple[argparse.Namespace, dict[str, Job]]:
    benchmark = BENCHMARKS[name]
    parser = argparse.ArgumentParser(prog=f"scripts/measure {name}", description=benchmark.summary)
    groups = list(dict.fromkeys(job.split()[0] for job in benchmark.jobs))
    usual = ",".join(group for group in groups if group not in benchmark.optional)
    parser.add_argument(f"--{benchmark.selector}", default=usual, help=f"of {', '.join(groups)} [{usual}]")
    for option, default in ({"rounds": 3, "no_targets": False} | benchmark.options).items():
        if default is False:
            parser.add_argument(f"--{option}", action="store_true", help=HELP[option])
        else:
            kind, text = str if isinstance(default, str) else int, HELP.get(option, f"[{default}]")
            parser.add_argument(f"--{option}", type=kind, default=default, help=text)
    parser.add_argument("--json", type=Path, help="save every run's figures")
    options = parser.parse_args(words)
    named = getattr(options, benchmark.selector).split(",")
    if unknown := set(named) - set(groups):
        parser.error(f"there is no job {min(unknown)}; choose from {', '.join(groups)}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if getattr(options, "baseline", "") and not shutil.which(options.baseline):
        parser.error(f"--baseline {options.baseline} is not a program")
    if "threads" in options and not options.threads:
        options.threads = usual_threads()
    return options, {
        key: job for group in named for key, job in benchmark.jobs.items() if key.split()[0] == group
    }


def main() -> None:
    options, jobs = parse(sys.argv[1], sys.argv[2:])
    driver = Driver(BENCHMARKS[sys.argv[1]], options)
    driver.run_all(jobs)
    driver.targets.finish()


if __name__ == "__main__":
    main()
