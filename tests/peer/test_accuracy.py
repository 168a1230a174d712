"""Check: over several seeds, full runs with the default recipe reach the accuracies that PyTorch does."""

import statistics

import pytest

from harness.program import bench_command, run_for_json

DEFAULTS = {"models": "lenet,pinn"}  # resnet and lstm each take half an hour a seed on two cores
# With the count of seeds, and the least or the most for the median of their final test metrics.
CASES = [
    ("lenet", {"data": "fashion"}, 5, 87.5, None),
    ("lenet", {"data": "mnist"}, 5, 98.8, None),
    ("resnet", {"data": "fashion", "epochs": 1}, 3, 79, None),
    ("lstm", {"preset": "small"}, 3, None, 118),
    ("gpt2", {"preset": "tiny"}, 3, None, 1.86),
    ("llama", {"preset": "tiny"}, 3, None, 1.86),
    ("pinn", {}, 5, None, 0.03),
    ("image", {}, 5, 47, None),
    ("nerf", {}, 5, 25.5, None),
]


@pytest.mark.parametrize(("model", "job", "seeds", "least", "most"), CASES, ids=str)
def test_accuracy(model, job, seeds, least, most, engine, device, pytestconfig):
    job = dict(job, model=model, engine=engine, device=device, threads=pytestconfig.getoption("threads"))
    runs = run_for_json(bench_command(seed=f"0:{seeds - 1}", precision="fp32", **job))[0]["runs"]
    values = [run["summary"]["test_metric"] for run in runs]
    median = statistics.median(values)
    print(f"\n{runs[0]['model']['metric']}: {median:.4g} ({min(values):.4g} to {max(values):.4g})")
    assert "stalled" not in [run["status"] for run in runs]
    assert median >= least if least else median <= most
