"""Checks that each part includes only those above it in docs/architecture.md, and keeps to its libraries."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Headers that only one folder may include.
CONFINED = {
    r"cuda|nccl|nvml|nvrtc|nvtx|(ATen|c10)/cuda": "src/device/cuda",
    r"mpi\.h": "src/device/mpi",
    r"casadi": "src/workloads/function/casadi",
    r"hwy": "src/kernels",
}


def problems_in(path: Path, part: str, order: list[str], with_torch: bool) -> list[str]:
    problems = []
    for header in re.findall(r'^#include [<"](.*)[>"]', path.read_text(), re.MULTILINE):
        if header.startswith("bench/") and header.split("/")[1] not in order[: order.index(part) + 1]:
            problems.append(f"{header} is not in a part above {part}")
        if header.startswith("../../") or (re.match(r"torch/|ATen/|c10/", header) and not with_torch):
            problems.append(f"{part} may not include {header}")
        for pattern, folder in CONFINED.items():
            if re.match(pattern, header) and not path.is_relative_to(ROOT / folder):
                problems.append(f"only {folder} may include {header}")
    if part != "workloads" and re.search(r'[.>]command\s*[=!]=\s*"', path.read_text()):
        problems.append("only src/workloads may ask which workload a run is; ask its Traits")
    return [f"{path.relative_to(ROOT)}: {problem}" for problem in problems]


def main() -> None:
    table = re.findall(
        r"^\| (src/\w+|models) \|.*\| *(yes)? *\|$", (ROOT / "docs/architecture.md").read_text(), re.M
    )
    order = [Path(folder).name for folder, _ in table]
    problems = [
        f"{path} is not in the table"
        for path in (ROOT / "src").iterdir()
        if path.is_dir() and path.name not in order
    ]
    for (folder, with_torch), part in zip(table, order, strict=True):
        for path in [*(ROOT / folder).rglob("*.*"), *(ROOT / "include/bench" / part).rglob("*.h")]:
            problems += problems_in(path, part, order, bool(with_torch))
    print("\n".join(problems) or f"the {len(order)} parts are in order")
    sys.exit(1 if problems else 0)


if __name__ == "__main__":
    main()
