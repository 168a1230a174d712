"""Check: other programs read what bench writes (the JSON Schema, SciPy, CSV, traces)."""

import csv
import io
import json
import math

import jsonschema
import pytest
import scipy.io

from harness.program import ROOT, captured, flags

LABEL = '=1+1, "größe" 日本'


JOB = flags(data="synthetic", device="cpu", limit=8, batch_size=4, epochs=2, warmup=0)
COMMANDS = {
    "sweep": [
        *JOB,
        *flags(model="lenet", engine="eager,tuned", repeat=2, label=LABEL, price=2.5, mat="sweep.mat"),
    ],
    "diverged": [*JOB, *flags(model="lenet", lr=1e20)],
    "profile": ["profile", *JOB, *flags(window="1:3", ops=True, trace="trace")],
    "infer": ["infer", *JOB, *flags(model="mlp", ranks=2)],
    "function": ["function", *flags(builtin="1e1", batch_size="1,4", steps=3, mat="function.mat")],
    "accept": ["accept", *flags(quick=True, device="cpu", time=0.1, price="$2")],
}


@pytest.fixture(scope="module", autouse=True)
def results(folder):
    for name, words in COMMANDS.items():
        captured(*words, "--json", name, cwd=folder)
    return {name: json.loads((folder / name).read_text()) for name in COMMANDS}


def closed(schema):
    """The schema with unknown keys forbidden, so that a key that it does not describe is an error."""
    if not isinstance(schema, dict):
        return schema
    copy = {key: closed(value) for key, value in schema.items()}
    return copy | {"additionalProperties": False} if "properties" in schema else copy


@pytest.mark.parametrize("name", COMMANDS)
def test_schema(name, results):
    schema = closed(json.loads((ROOT / "docs/result.schema.json").read_text()))
    errors = jsonschema.Draft202012Validator(schema).iter_errors(results[name])
    assert not [error.message[:200] for error in errors]


def test_trace(folder):
    spans = [
        event for event in json.loads((folder / "trace").read_text())["traceEvents"] if event["ph"] == "X"
    ]
    thread = next(event["tid"] for event in spans if event["name"] == "step")
    callers, paths, crossings = [], [], 0
    for event in sorted((e for e in spans if e["tid"] == thread), key=lambda e: (e["ts"], -e["dur"])):
        begin = round(event["ts"] * 1000)
        end = begin + round(event["dur"] * 1000)
        callers = [caller for caller in callers if caller[1] > begin + 2]  # a double rounds these nanoseconds
        crossings += bool(callers) and end > callers[-1][1] + 2
        callers.append((event["name"], end))
        paths.append("/".join(name for name, _ in callers if not name.startswith("autograd::")))
    assert crossings == 0
    assert paths.count("step") == 2
    assert "step/forward/layer1/layer1.0/layer1.0.conv1/aten::conv2d" in paths
    assert "step/backward/conv1 backward" in paths


def speeds(runs):
    return [run["summary"]["samples_per_s"] for run in runs]


def test_csv(folder, results):
    rows = list(csv.DictReader(io.StringIO(captured("export", folder / "sweep", "--format", "csv").stdout)))
    assert [float(row["samples_per_s"]) for row in rows] == speeds(results["sweep"]["runs"])
    for row in rows:
        assert math.isclose(float(row["samples_per_price"]), 3600 * float(row["samples_per_s"]) / 2.5)
    assert rows[0]["label"] == "'" + LABEL, "a label is no formula"


def test_mat(folder, results):
    mat, runs = scipy.io.loadmat(folder / "sweep.mat", simplify_cells=True)["runs"], results["sweep"]["runs"]
    assert speeds(mat) == speeds(runs)
    assert mat[1]["step_loss"].tolist() == runs[1]["step_loss"]
    assert mat[1]["epochs"]["lr"].tolist() == [epoch["lr"] for epoch in runs[1]["epochs"]]
    assert mat[0]["spec"]["label"] == LABEL


def test_github(folder):
    entries = json.loads(captured("export", folder / "sweep", "--format", "github").stdout)
    assert len({entry["name"] for entry in entries}) == 2
    assert set(entries[0]) == {"name", "unit", "value", "range", "extra"}


def test_mat_of_a_function(folder, results):
    mat = scipy.io.loadmat(folder / "function.mat", simplify_cells=True)
    runs = [run for run in results["function"]["runs"] if run["spec"]["method"] == "serial"]
    assert mat["n_1e1"]["serial_cpu"].tolist() == [[ms / 1e3 for ms in run["step_ms"]] for run in runs]
    for field in ("cusadi", "pytorch", "serial_cpu_transfer", "parallel_cpu", "parallel_cpu_transfer"):
        assert mat["n_1e1"][field].shape == (2, 3), field
    assert (mat["N_ENVS_SWEEP"].tolist(), mat["N_INSTRUCTIONS"]) == ([1, 4], 55)
