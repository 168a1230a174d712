"""Check: an epoch of Fashion-MNIST at the device's defaults learns in both engines, and how fast."""

import json
import subprocess

from harness.program import FIGURE, bench_command, faults_of

# Over the epoch. After one, ResNet-18's test accuracy still swings with BatchNorm's running statistics.
LEAST_TRAIN_ACCURACY = 55


def test_an_epoch(engine, pytestconfig):
    device, saved = pytestconfig.getoption("device") or "cuda:0", pytestconfig.getoption("json")
    job = dict(model=pytestconfig.getoption("model"), data="fashion", device=device, engine=engine, epochs=1)
    ended = subprocess.run(bench_command(**job), stdout=subprocess.PIPE, text=True)
    assert ended.stdout
    if saved:
        saved.with_stem(f"{saved.stem}-{engine}").write_text(ended.stdout)
    run = json.loads(ended.stdout)["runs"][0]
    summary, faults = run["summary"], faults_of(run)
    speed = "no speed" if faults or ended.returncode else f"{summary['samples_per_s']:,.0f} samples/s"
    train, test = (summary[f"best_{split}_accuracy"] or 0 for split in ("train", "test"))
    print(f"\n{FIGURE}{engine}, {run['spec']['precision']}: {speed}; {train:.1f}% train, {test:.1f}% test")
    assert ended.returncode == 0 and not faults
    assert train >= LEAST_TRAIN_ACCURACY
    if engine == "tuned" and device != "cpu":
        assert "graph-replay" in run["optimisations"]
        assert any(trial["used"] for trial in run["kernels"])
