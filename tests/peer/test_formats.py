"""Check: other programs read what bench writes (the JSON Schema, SciPy, CSV, traces)."""

import csv
import io
import json
import math
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import jsonschema
import scipy.io
from harness import BENCH, Checks, Json, flags

ROOT = Path(__file__).parents[2]
LABEL = '=1+1, "größe" 日本'


def output_of(*words: str) -> str:
    return subprocess.run([BENCH, *words], capture_output=True, text=True, check=False).stdout


def closed(schema: Any) -> Any:
    """The schema with unknown keys forbidden, so that a key that it does not describe is an error."""
    if not isinstance(schema, dict):
        return schema
    copy = {key: closed(value) for key, value in schema.items()}
    return copy | {"additionalProperties": False} if "properties" in schema else copy


def check_trace(path: Path, checks: Checks) -> None:
    spans = [event for event in json.loads(path.read_text())["traceEvents"] if event["ph"] == "X"]
    thread = next(event["tid"] for event in spans if event["name"] == "step")
    callers: list[tuple[str, int]] = []
    paths: list[str] = []
    crossings = 0
    for event in sorted((e for e in spans if e["tid"] == thread), key=lambda e: (e["ts"], -e["dur"])):
        begin = round(event["ts"] * 1000)
        end = begin + round(event["dur"] * 1000)
        callers = [caller for caller in callers if caller[1] > begin + 2]  # a double rounds these nanoseconds
        crossings += bool(callers) and end > callers[-1][1] + 2
        callers.append((event["name"], end))
        paths.append("/".join(name for name, _ in callers if not name.startswith("autograd::")))
    checks.that(crossings == 0, f"the trace's {len(paths)} events nest")
    checks.that(paths.count("step") == 2, "it holds the window's two steps")
    for wanted in (
        "step/forward/layer1/layer1.0/layer1.0.conv1/aten::conv2d",
        "step/backward/conv1 backward",
    ):
        checks.that(wanted in paths, f"it has {wanted}")


def check_exports(folder: Path, saved: Json, checks: Checks) -> None:
    runs = saved["runs"]
    speeds = [run["summary"]["samples_per_s"] for run in runs]
    rows = list(csv.DictReader(io.StringIO(output_of("export", str(folder / "sweep"), "--format", "csv"))))
    checks.that(
        [float(row["samples_per_s"]) for row in rows] == speeds, "CSV has every run at full precision"
    )
    checks.that(
        all(
            math.isclose(float(row["samples_per_price"]), 3600 * speed / 2.5)
            for row, speed in zip(rows, speeds, strict=True)
        ),
        "CSV has the samples for the money",
    )
    checks.that(rows[0]["label"] == "'" + LABEL, "a label in CSV is no formula")

    mat = scipy.io.loadmat(folder / "sweep.mat", simplify_cells=True)["runs"]
    checks.that(
        [run["summary"]["samples_per_s"] for run in mat] == speeds, "SciPy reads the MAT file's speeds"
    )
    checks.that(mat[1]["step_loss"].tolist() == runs[1]["step_loss"], "and its losses")
    checks.that(
        mat[1]["epochs"]["lr"].tolist() == [epoch["lr"] for epoch in runs[1]["epochs"]], "and its epochs"
    )
    checks.that(mat[0]["spec"]["label"] == LABEL, "and its label")

    entries = json.loads(output_of("export", str(folder / "sweep"), "--format", "github"))
    keys = {"name", "unit", "value", "range", "extra"}
    checks.that(
        len({entry["name"] for entry in entries}) == 2 and set(entries[0]) == keys, "github has two series"
    )


def check_function_mat(folder: Path, checks: Checks) -> None:
    mat = scipy.io.loadmat(folder / "function.mat", simplify_cells=True)
    runs = [
        run
        for run in json.loads((folder / "function").read_text())["runs"]
        if run["spec"]["method"] == "serial"
    ]
    seconds = [[step_ms / 1e3 for step_ms in run["step_ms"]] for run in runs]
    checks.that(
        mat["n_1e1"]["serial_cpu"].tolist() == seconds, "SciPy reads a function's batch sizes x repeats"
    )
    fields = ("cusadi", "pytorch", "serial_cpu_transfer", "parallel_cpu", "parallel_cpu_transfer")
    checks.that(all(mat["n_1e1"][field].shape == (2, 3) for field in fields), "for every method")
    checks.that((mat["N_ENVS_SWEEP"].tolist(), mat["N_INSTRUCTIONS"]) == ([1, 4], 55), "and the two rows")


def main() -> None:
    checks = Checks()
    schema = closed(json.loads((ROOT / "docs/result.schema.json").read_text()))
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        job = flags(data="synthetic", device="cpu", limit=8, batch_size=4, epochs=2, warmup=0)
        sweep = flags(
            model="lenet", engine="eager,tuned", repeat=2, label=LABEL, price=2.5, mat=folder / "sweep.mat"
        )
        commands = {
            "sweep": [*job, *sweep],
            "diverged": [*job, *flags(model="lenet", lr=1e20)],
            "profile": ["profile", *job, *flags(window="1:3", ops=True, trace=folder / "trace")],
            "infer": ["infer", *job, *flags(model="mlp", ranks=2)],
            "function": [
                "function",
                *flags(builtin="1e1", batch_size="1,4", steps=3, mat=folder / "function.mat"),
            ],
            "suite": ["suite", *flags(quick=True, device="cpu", repeat=1)],
        }
        for name, words in commands.items():
            output_of(*words, *flags(json=folder / name))
            errors = jsonschema.Draft202012Validator(schema).iter_errors(
                json.loads((folder / name).read_text())
            )
            problem = next((error.message[:200] for error in errors), "")
            checks.that(not problem, f"the {name} result fits the schema {problem}")
        check_exports(folder, json.loads((folder / "sweep").read_text()), checks)
        check_function_mat(folder, checks)
        check_trace(folder / "trace", checks)
    checks.finish()


if __name__ == "__main__":
    main()
