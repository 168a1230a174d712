"""The table of jobs. A job's shape is flags that both bench and benchmarks.pytorch take."""

from dataclasses import dataclass

from benchmarks import races
from harness.program import Json
from reference.published import SMOLLM2


@dataclass
class Benchmark:
    summary: str
    selector: str  # the option that chooses jobs, by the first word of their names
    options: Json  # its others, with their defaults
    jobs: dict[str, races.Job]
    optional: tuple[str, ...] = ()  # jobs that run only if they are named
    compiles_at_once: bool = False  # for all its jobs, before anything is timed
    with_ceilings: bool = False  # it gives speeds as shares of the CPU's measured peak


def decoder(model: str, preset: str, batch_size: int, seq_len: int, vocab_size: int) -> Json:
    return dict(model=model, preset=preset, batch_size=batch_size, seq_len=seq_len, vocab_size=vocab_size)


MLP: Json = dict(model="mlp", batch_size=2**17)
LSTM: Json = dict(model="lstm", batch_size=20)
RESNET: Json = dict(model="resnet", batch_size=32, warmup=1, steps=4)
SMALL_IMAGES: Json = dict(batch_size=32, image_size=64)
CPU_TEXT, GPU_TEXT = dict(batch_size=2, seq_len=256), dict(batch_size=8, seq_len=1024, steps=30)
EXPORTED_STEPS = dict(resnet18=20, mobilenet_v3=40, unet=100, lstm=500, bert_base=3, llama_135m=3)
LORA: Json = dict(model=SMOLLM2, lora=16, batch_size=2, seq_len=512)
LLAMA_1B: Json = dict(model="llama", preset="1b", batch_size=8, seq_len=2048, weights="bf16")
H100 = "NVIDIA H100 80GB HBM3"
SIMD: Json = dict(builtin="1e4", method="simd", steps=3)
SIMD_SAMPLE_BYTES = 8 * (660 + 19 + 907 + 33)

BENCHMARKS = {
    "speed": Benchmark(
        "LeNet and ResNet-18 in both engines, in turn with Python PyTorch, for speed and peak memory.",
        "models",
        dict(
            engines="eager,tuned", device="cpu", batch_size=128, threads=None, precision="fp32", compile=False
        ),
        {
            "lenet": races.classifier(
                dict(model="lenet", warmup=20, steps=468), dict(steps=936), dict(eager=2, tuned=3)
            ),
            "resnet": races.classifier(
                dict(model="resnet", warmup=2, steps=3), dict(warmup=20, steps=200), dict(eager=1, tuned=1.5)
            ),
        },
    ),
    "cpu_speed": Benchmark(
        "the tuned engine on a CPU in turn with PyTorch and torch.compile, and in bf16 with itself.",
        "jobs",
        dict(rounds=5, threads=None, no_compile=False, no_bf16=False, no_rivals=False, baseline=""),
        {
            "gpt2-tiny": races.tuned_on_cpu(decoder("gpt2", "tiny", 12, 64, 65), 100, 1.8),
            "gpt2-mini": races.tuned_on_cpu(
                decoder("gpt2", "mini", 8, 256, 65), 5, 1.3, dict(fp32=0.75), 1.4, leanest=True
            ),
            "gpt2-mini-4": races.tuned_on_cpu(decoder("gpt2", "mini", 4, 256, 65), 10, None, dict(fp32=0.75)),
            "gpt2-124m": races.tuned_on_cpu(
                decoder("gpt2", "124m", 2, 256, 50257), 3, 1.3, dict(fp32=0.75, bf16=0.75), leanest=True
            ),
            "llama-135m": races.tuned_on_cpu(
                decoder("llama", "135m", 2, 256, 49152), 3, 1.3, dict(bf16=0.75)
            ),
            "vit-tiny": races.tuned_on_cpu(dict(model="vit", preset="tiny", batch_size=16), 5, 1.3),
            "resnet50": races.tuned_on_cpu(
                dict(model="resnet50", batch_size=16), 3, 1.4, least_gain_in_bf16=1.5
            ),
            "lenet": races.tuned_on_cpu(dict(model="lenet", batch_size=128), 468, 5, data="fashion"),
            "resnet": races.tuned_on_cpu(dict(model="resnet", batch_size=128), 4, 2.25, data="fashion"),
            "mlp-64": races.tuned_on_cpu(dict(MLP, width=64), 24, 1.8),
            "mlp-16": races.tuned_on_cpu(dict(MLP, width=16), 120),
            "lstm-small": races.tuned_on_cpu(dict(LSTM, preset="small"), 60, 1.4),
            "lstm-medium": races.tuned_on_cpu(dict(LSTM, preset="medium"), 10, 1.2),
            "pinn": races.tuned_on_cpu(dict(model="pinn", batch_size=1024), 256, None, dict(fp32=0.35)),
            "mnasnet": races.tuned_on_cpu(
                dict(SMALL_IMAGES, architecture="mnasnet0_5"), 30, None, dict(fp32=0.28)
            ),
            "regnet": races.tuned_on_cpu(
                dict(SMALL_IMAGES, architecture="regnet_y_400mf"), 20, None, dict(fp32=0.45)
            ),
            "bert-base": races.tuned_on_cpu(dict(architecture="bert_base"), 3, least_gain_in_bf16=1.5),
        },
        with_ceilings=True,
    ),
    "gpu_speed": Benchmark(
        "the tuned engine in turn with each mode of torch.compile. Under 80 GB, give --jobs one at a time.",
        "jobs",
        dict(modes="default,reduce-overhead,max-autotune,graphed", unfused=False, device="cuda:0")
        | dict(precision="bf16", steps=None),
        {
            "gpt2": races.tuned_on_gpu(dict(model="gpt2", batch_size=8, seq_len=1024), 60, 1.2, leanest=True),
            "gpt2-64": races.alone_on_large_gpu(
                dict(model="gpt2", batch_size=64, seq_len=1024, limit=768, warmup=10, steps=36), H100, 500_000
            ),
            "resnet50": races.tuned_on_gpu(dict(model="resnet50", batch_size=128), 50, 1.2),
            "resnet": races.tuned_on_gpu(dict(model="resnet", batch_size=128), 460, 1.5, data="fashion"),
            "mlp": races.tuned_on_gpu(dict(model="mlp", batch_size=4096), 2000, 5),
            "mlp-large": races.tuned_on_gpu(MLP, 2000, 5),
            "llama": races.tuned_on_gpu(dict(model="llama", batch_size=8, seq_len=1024), 40),
            "vit": races.tuned_on_gpu(dict(model="vit", batch_size=64), 50),
            "llama-fp8": races.in_fp8(dict(LLAMA_1B, limit=384, warmup=5, steps=20), 1.2),
        },
        optional=("gpt2-64", "llama", "vit", "llama-fp8"),
        compiles_at_once=True,
    ),
    "large_speed": Benchmark(
        "GPT-2, Llama, ResNet-50, ViT and the folder loader in turn with Python PyTorch.",
        "models",
        dict(device="cpu", precision="fp32", threads=None, num_workers=2, compile=False, brief=False),
        {
            "gpt2": races.large(dict(CPU_TEXT, model="gpt2"), GPU_TEXT),
            "llama": races.large(dict(CPU_TEXT, model="llama"), GPU_TEXT),
            "resnet50": races.large(dict(model="resnet50", batch_size=8), dict(batch_size=64, steps=50)),
            "vit": races.large(dict(model="vit", batch_size=4), dict(batch_size=64, steps=30)),
            "loader": races.folder_loader(dict(batch_size=64, steps=32), 1.5),
            "gpt2-checkpointing": races.large(dict(CPU_TEXT, model="gpt2", checkpointing="on"), GPU_TEXT),
        },
        optional=("gpt2-checkpointing",),
    ),
    "finetune_speed": Benchmark(
        "LoRA on SmolLM2, which it downloads, and Qwen2.5-0.5B on a GPU, in turn with transformers and peft.",
        "jobs",
        dict(threads=None, device="cuda:0", compile=False),
        {
            "lora-fp32": races.lora_on_cpu(LORA, "fp32", 2.2, 0.7),
            "lora-bf16": races.lora_on_cpu(LORA, "bf16", 2.2, 0.7),
            "qwen": races.pretraining(
                dict(model="qwen", batch_size=32, seq_len=1024, accumulate=16, weights="bf16")
            ),
        },
        optional=("qwen",),
    ),
    "workload_speed": Benchmark(
        "the LSTM, the MLP and two ranks in turn with Python PyTorch, and `simd` with `parallel`.",
        "only",
        dict(threads=None),
        {
            "mlp train 16": races.workload(dict(MLP, width=16, warmup=3, steps=40), 2.5),
            "mlp train 64": races.workload(dict(MLP, width=64, warmup=3, steps=8), 1.6),
            "mlp infer 64": races.workload(dict(MLP, width=64, warmup=3, steps=24), 1.3, "infer"),
            "mlp memory": races.working_memory(
                dict(model="mlp", engine="tuned", warmup=1, steps=2), (2**14, 2**20), 3 * 64 * 4
            ),
            "lstm small": races.workload(dict(LSTM, preset="small", warmup=2, steps=50), 1.15),
            "lstm medium": races.workload(dict(LSTM, preset="medium", warmup=2, steps=8), 1.15),
            "ranks eager": races.two_ranks(RESNET, "eager", 0.85),
            "ranks tuned": races.two_ranks(RESNET, "tuned", 0.85),
            "function 1e3": races.function(dict(builtin="1e3", batch_size=32768), 1.5),
            "function 1e4": races.function(dict(builtin="1e4", batch_size=32768), 1.5),
            "function memory": races.working_memory(SIMD, (256, 32768), SIMD_SAMPLE_BYTES, "function"),
        },
    ),
    "sharding_speed": Benchmark(
        "two fully sharded ranks on a CPU in turn with PyTorch's FSDP on Gloo.",
        "jobs",
        {},
        {
            "gpt2-tiny": races.sharded(decoder("gpt2", "tiny", 6, 64, 65) | dict(warmup=5, steps=100)),
            "gpt2-124m": races.sharded(decoder("gpt2", "124m", 1, 256, 50257) | dict(warmup=1, steps=3)),
            "llama-135m": races.sharded(decoder("llama", "135m", 1, 256, 49152) | dict(warmup=1, steps=3)),
        },
    ),
    "exported_speed": Benchmark(
        "torch.export archives in turn with their modules in Python PyTorch, and their profiles' sums.",
        "models",
        dict(device="cpu", steps=None),
        {name: races.exported(name, steps) for name, steps in EXPORTED_STEPS.items()},
    ),
}
