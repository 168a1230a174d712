"""Checks that torch.export archives train as the modules that they came from do in Python PyTorch."""

import argparse
import dataclasses
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import torch
from architectures import ARCHITECTURES, BATCH, Example
from harness import BENCH, Checks, Json, bench, flags
from safetensors.torch import load_file, load_model, save_file
from torch import Tensor, nn

STEPS = 3
LR = 1e-3
QUICK = "bert,llama,vit,unet,lstm,mlp,awkward"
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


def farthest(ours: list[float], theirs: list[float]) -> float:
    return max(abs(a - b) for a, b in zip(ours, theirs, strict=True))


def check_training(name: str, folder: Path, device: str, checks: Checks, decompose: bool = False) -> Json:
    """Gives the flags of the run."""
    torch.manual_seed(0)
    example = ARCHITECTURES[name]()
    title = name + ("-decomposed" if decompose else "")
    model, data, saved = (folder / f"{title}{end}" for end in (".pt2", ".safetensors", "-saved.safetensors"))
    example.export(model, decompose)
    batches = [(example.inputs(), example.targets()) for _ in range(STEPS)]
    samples = {key: torch.cat([inputs[key] for inputs, _ in batches]) for key in batches[0][0]}
    save_file(samples | {"targets": torch.cat([targets for _, targets in batches])}, data)

    before = {key: value.clone() for key, value in example.module.state_dict().items()}
    module = example.module.to(device)
    optimizer = torch.optim.SGD(module.parameters(), LR, momentum=0.9, weight_decay=5e-4)
    expected = [
        example.step(
            optimizer, {key: one.to(device) for key, one in inputs.items()}, targets.to(device)
        ).item()
        for inputs, targets in batches
    ]
    job = {"model": model, "data": data, "device": device, "optimizer": "sgd", "lr": LR, "steps": STEPS}
    job |= {"precision": "fp32", "no-shuffle": True, "warmup": 1}
    state = module.state_dict()

    def changes(weights: dict[str, Tensor], keys: list[str]) -> Tensor:
        return torch.cat([(weights[key].cpu().double() - before[key]).flatten() for key in keys])

    def follow(engine: str, tolerance: float, change_tolerance: float) -> Json:
        run = bench(**job, engine=engine, save=saved)
        checks.at_most(f"{title}: {engine}'s first loss", abs(run["step_loss"][0] - expected[0]), TOLERANCE)
        checks.at_most(f"{title}: {engine}'s losses", farthest(run["step_loss"], expected), tolerance)
        for kind, tensors in (("weights", module.named_parameters()), ("buffers", module.named_buffers())):
            keys = [key for key, _ in tensors if key in state]
            if keys and (change := changes(state, keys)).any():
                error = float((changes(load_file(saved), keys) - change).norm() / change.norm())
                checks.at_most(f"{title}: {engine}'s change in its {kind}", error, change_tolerance)
        return run

    tuned = follow(
        "tuned",
        SENSITIVE.get(name, TOLERANCE),
        SENSITIVE_CHANGE_TOLERANCE if name in SENSITIVE else CHANGE_TOLERANCE,
    )
    print(f"     tuned ran with {', '.join(tuned['optimisations'])}")
    run = follow("eager", TOLERANCE, CHANGE_TOLERANCE)
    counted = sum(parameter.numel() for parameter in module.parameters())
    checks.that(run["model"]["parameters"] == counted, f"{title}: {counted:,} parameters")
    if title in WITHOUT_MASKS:
        checks.that("masks_removed" in codes(run), f"{title}: attention has no mask, as in the module")
    if title in KERNELS and device == "cpu":
        checks.that(KERNELS[name] in tuned["optimisations"], f"{title}: tuned uses {KERNELS[name]}")
    verify = [BENCH, "verify", *flags(model=model, device=device, precision="fp32", engine="tuned")]
    verified = subprocess.run(verify, stdout=subprocess.PIPE, text=True, check=False)
    checks.that(
        verified.returncode == 0, f"{title}: verify" + ("\n" + verified.stdout if verified.returncode else "")
    )
    return job


def codes(run: Json) -> set[str]:
    return {note["code"] for note in run["notes"]}


def check_commands(folder: Path, device: str, checks: Checks) -> None:
    job = check_training("llama", folder, device, checks, decompose=True)
    job["model"] = folder / "llama.pt2"
    whole = bench(**job)["step_loss"]
    if device == "cpu":
        checks.at_most("two ranks", farthest(bench(**job, ranks=2)["step_loss"], whole), TOLERANCE)
    halves = bench(**job, batch_size=BATCH // 2, accumulate=2)["step_loss"]
    checks.at_most("two accumulated halves", farthest(halves, whole), TOLERANCE)
    for precision in ("bf16", "fp16"):
        low = bench(**job | {"precision": precision}, engine="tuned")["step_loss"]
        checks.that(0 < farthest(low, whole) < 0.05, f"{precision} is near fp32, and not the same")

    example = ARCHITECTURES["llama"]()
    load_model(example.module, folder / "llama-saved.safetensors")
    first = {key: value[:BATCH] for key, value in load_file(job["data"]).items() if key != "targets"}
    again = bench(**job, init=folder / "llama-saved.safetensors")["step_loss"][0]
    checks.at_most(
        "--save into Python, and --init", abs(again - example.module(**first).loss.item()), TOLERANCE
    )
    (folder / "text.txt").write_text("to be, or not to be; " * 300)
    run = bench(model=job["model"], data=folder / "text.txt", device=device, epochs=1)
    checks.that(run["summary"]["test_metric"] < 2, "a Llama learns a text")

    def pictures() -> dict[str, Tensor]:
        return {"input": torch.rand(BATCH, 1, 28, 28)}

    layers = [nn.Conv2d(1, 6, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(), nn.Linear(864, 10)]
    small = Example(nn.Sequential(*layers), pictures)
    small.export(folder / "small.pt2")
    usual = {"model": folder / "small.pt2", "device": device}
    run = bench(**usual, data="fashion", engine="tuned", batch_size=64, epochs=1, limit=6400)
    checks.at_least("a classifier's accuracy on Fashion-MNIST", run["summary"]["test_metric"], 65)
    dataclasses.replace(small, module=small.module.eval()).export(folder / "small.pt2")
    shutil.copy(folder / "small.pt2", folder / "evaluating.pt2")
    dataclasses.replace(
        small,
        module=small.module.train().bfloat16(),
        inputs=lambda: {"input": pictures()["input"].bfloat16()},
    ).export(folder / "small.pt2")
    checks.that(
        bench("infer", **usual, steps=1)["spec"]["precision"] == "bf16", "bf16 weights infer as they are"
    )
    checks.that("cast_to_float32" in codes(bench(**usual, steps=1)), "and train in float32")

    torch.jit.script(nn.Sequential(nn.Flatten(), nn.Linear(784, 10))).save(str(folder / "script.pt2"))
    run = bench(model=folder / "script.pt2", data="synthetic", limit=8, steps=1, device=device)
    checks.that(run["summary"]["steps"] == 1, "a TorchScript file runs under any name")

    damaged = bytearray((folder / "small.pt2").read_bytes())
    damaged[len(damaged) // 4] ^= 1
    (folder / "flipped.pt2").write_bytes(damaged)
    torch.save(small.module.state_dict(), folder / "state.pt2")
    for name, cause in (("flipped", "checksum"), ("state", "state_dict"), ("evaluating", "model.train()")):
        refused = subprocess.run(
            [BENCH, *flags(model=folder / f"{name}.pt2", device=device)],
            capture_output=True,
            text=True,
            check=False,
        )
        checks.that(
            refused.returncode == 2 and cause in refused.stderr and refused.stderr.count("\n") == 1,
            refused.stderr.strip(),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default=QUICK, help=f"all, or some of {', '.join(ARCHITECTURES)}")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--keep", type=Path, help="a folder to leave the archives in")
    args = parser.parse_args()
    names = list(ARCHITECTURES) if args.models == "all" else args.models.split(",")
    if unknown := set(names) - set(ARCHITECTURES):
        parser.error(f"there is no model {min(unknown)}; choose from {', '.join(ARCHITECTURES)}")
    warnings.simplefilter("ignore")
    torch.backends.cudnn.allow_tf32 = False
    print(f"exported by PyTorch {torch.__version__}")
    checks = Checks()
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.keep or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        for name in names:
            if name != "awkward" or args.device == "cpu":  # its plain tensor would stay behind in Python
                check_training(name, folder, args.device, checks)
        if "awkward" in names and args.device == "cpu":
            check_training("awkward", folder, args.device, checks, decompose=True)
        if "llama" in names:
            check_commands(folder, args.device, checks)
    checks.finish()


if __name__ == "__main__":
    main()
