"""Check: torch.export archives train as the modules that they came from do in Python PyTorch."""

import subprocess

import pytest
import torch
from safetensors.torch import load_file, load_model, save_file
from torch import nn

from harness.program import BENCH, bench, flags, note_codes
from helpers import absolute_error, parameters_and_buffers, refusal, scripted, train, update_error
from reference.architectures import ARCHITECTURES, BATCH, Example

DEFAULTS = {"models": "bert,llama,vit,unet,lstm,mlp,awkward"}
STEPS = 3
LR = 1e-3
TOLERANCE = 1e-4
CHANGE_TOLERANCE = 1e-2  # of the change in the weights; with no update the error is 1
# These magnify the rounding of tuned's other algorithms from step to step.
SENSITIVE = {"densenet121": 5e-3, "shufflenet_v2": 5e-3}
SENSITIVE_CHANGE_TOLERANCE = 0.25
# transformers runs these without a mask, and an export has one.
WITHOUT_MASKS = ("llama", "vit", "gpt2")
# On a CPU, whose choice is fixed.
KERNELS = {
    "unet": "norm-add-relu",
    "lstm": "fused-lstm",
    "mlp": "fused-mlp",
    "llama": "fused-loss",
    "transformer": "blocked-attention",
}


CASES = [*((name, False) for name in ARCHITECTURES), ("awkward", True), ("llama", True)]
with_llama = pytest.mark.models("llama")
torch.backends.cudnn.allow_tf32 = False


@pytest.fixture(scope="module")
def export(folder, device, pytestconfig):
    """Exports an architecture once, with batches for it. Gives it, the batches and bench's flags."""
    folder = pytestconfig.getoption("keep") or folder
    folder.mkdir(parents=True, exist_ok=True)

    def make(name, decompose):
        torch.manual_seed(0)
        example, stem = ARCHITECTURES[name](), folder / (name + "-decomposed" * decompose)
        model, data = stem.with_suffix(".pt2"), stem.with_suffix(".safetensors")
        if model not in written:
            example.export(model, decompose)
            written[model] = [example.batch(device) for _ in range(STEPS)]
        batches = written[model]
        samples = {key: torch.cat([inputs[key] for inputs, _ in batches]) for key in batches[0][0]}
        save_file(samples | {"targets": torch.cat([targets for _, targets in batches])}, data)
        job = {"model": model, "data": data, "device": device, "optimizer": "sgd", "lr": LR, "steps": STEPS}
        return example, batches, job | {"precision": "fp32", "no-shuffle": True, "warmup": 1}

    written = {}
    return make


@pytest.mark.parametrize(("model", "decompose"), CASES)
def test_training(model, decompose, export, device, tmp_path):
    if model == "awkward" and device != "cpu":
        pytest.skip("its plain tensor would stay behind in Python")
    example, batches, job = export(model, decompose)
    start = {key: value.clone() for key, value in example.module.state_dict().items()}
    module = example.module.to(device)
    optimizer = torch.optim.SGD(module.parameters(), LR, momentum=0.9, weight_decay=5e-4)
    losses, trained = train(example.loss_on, optimizer, batches), module.state_dict()

    runs = {engine: bench(**job, engine=engine, save=tmp_path / engine) for engine in ("tuned", "eager")}
    verify = flags(model=job["model"], device=device, precision="fp32", engine="tuned")
    verified = subprocess.run([BENCH, "verify", *verify], stdout=subprocess.PIPE, text=True)
    for engine, run in runs.items():
        sensitive = engine == "tuned" and model in SENSITIVE
        assert abs(run["step_loss"][0] - losses[0]) <= TOLERANCE, engine
        tolerance = SENSITIVE[model] if sensitive else TOLERANCE
        assert absolute_error(run["step_loss"], losses) <= tolerance, engine
        for names in parameters_and_buffers(module):
            if not all(torch.equal(trained[key].cpu(), start[key]) for key in names):
                error = update_error(load_file(tmp_path / engine), trained, start, names)
                assert error <= (SENSITIVE_CHANGE_TOLERANCE if sensitive else CHANGE_TOLERANCE), engine
    assert runs["eager"]["model"]["parameters"] == sum(weights.numel() for weights in module.parameters())
    if model in WITHOUT_MASKS and not decompose:
        assert "masks_removed" in note_codes(runs["eager"])
    if model in KERNELS and not decompose and device == "cpu":
        assert KERNELS[model] in runs["tuned"]["optimisations"]
    assert verified.returncode == 0, verified.stdout


@with_llama
def test_ranks_accumulation_and_precisions(export, device):
    _, _, job = export("llama", False)
    whole = bench(**job)["step_loss"]
    if device == "cpu":
        assert absolute_error(bench(**job, ranks=2)["step_loss"], whole) <= TOLERANCE
    assert absolute_error(bench(**job, batch_size=BATCH // 2, accumulate=2)["step_loss"], whole) <= TOLERANCE
    for precision in ("bf16", "fp16"):
        low = bench(**job | {"precision": precision}, engine="tuned")["step_loss"]
        assert 0 < absolute_error(low, whole) < 0.05, precision


@with_llama
def test_saved_weights_load_in_python_and_in_bench(export, device, tmp_path):
    example, batches, job = export("llama", False)
    bench(**job, engine="eager", save=tmp_path / "saved")
    load_model(example.module, tmp_path / "saved")
    expected = example.module.to(device)(**batches[0][0]).loss.item()
    assert abs(bench(**job, init=tmp_path / "saved")["step_loss"][0] - expected) <= TOLERANCE


@with_llama
def test_a_llama_learns_a_text(export, device, tmp_path):
    (tmp_path / "text.txt").write_text("to be, or not to be; " * 300)
    run = bench(model=export("llama", False)[2]["model"], data=tmp_path / "text.txt", device=device, epochs=1)
    assert run["summary"]["test_metric"] < 2


def small_classifier(path, dtype=torch.float32, training=True):
    layers = [nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(), nn.Linear(864, 10)]
    module = nn.Sequential(*layers).to(dtype).train(training)
    Example(module, lambda: {"input": torch.rand(BATCH, 1, 28, 28).to(dtype)}).export(path)
    return path


@with_llama
def test_a_classifier_learns(device, tmp_path):
    model = small_classifier(tmp_path / "small.pt2")
    run = bench(
        model=model, device=device, data="fashion", engine="tuned", batch_size=64, epochs=1, limit=6400
    )
    assert run["summary"]["test_metric"] >= 65


@with_llama
def test_bf16_weights_infer_as_they_are_and_train_in_float32(device, tmp_path):
    job = {"model": small_classifier(tmp_path / "small.pt2", torch.bfloat16), "device": device, "steps": 1}
    assert bench("infer", **job)["spec"]["precision"] == "bf16"
    assert "cast_to_float32" in note_codes(bench(**job))


@with_llama
def test_torchscript_runs_under_any_name(device, tmp_path):
    model = scripted(nn.Sequential(nn.Flatten(), nn.Linear(784, 10)), tmp_path / "script.pt2")
    assert bench(model=model, data="synthetic", limit=8, steps=1, device=device)["summary"]["steps"] == 1


@with_llama
def test_refusals(device, tmp_path):
    path = tmp_path / "model.pt2"
    damaged = bytearray(small_classifier(path, torch.bfloat16).read_bytes())
    damaged[len(damaged) // 4] ^= 1
    path.write_bytes(damaged)
    assert "checksum" in refusal(model=path, device=device)
    torch.save(nn.Linear(2, 2).state_dict(), path)
    assert "state_dict" in refusal(model=path, device=device)
    assert "model.train()" in refusal(model=small_classifier(path, training=False), device=device)
