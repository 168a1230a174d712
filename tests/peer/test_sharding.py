"""Check: sharded ranks train a Hugging Face model as one process of transformers does, and save it whole."""

import numpy
import pytest
import torch
import transformers
from safetensors.torch import load_file

from harness.program import bench
from helpers import absolute_error, train, update_error

WORDS, LENGTH, BATCH, STEPS, RATE = 97, 16, 6, 20, 0.05
CONFIGS = {
    "llama": lambda: transformers.LlamaConfig(
        vocab_size=WORDS, hidden_size=48, intermediate_size=70, num_hidden_layers=5, num_attention_heads=3,
        num_key_value_heads=1, tie_word_embeddings=False,
    ),
    "gpt2": lambda: transformers.GPT2Config(
        vocab_size=WORDS, n_embd=48, n_layer=3, n_head=3, n_positions=LENGTH, resid_pdrop=0, embd_pdrop=0,
        attn_pdrop=0, bos_token_id=0, eos_token_id=0,
    ),
}  # fmt: skip


@pytest.fixture(scope="module", params=CONFIGS)
def model(request, folder):
    """Its folder, and transformers' losses and weights. With SGD, a wrong scale or clip would show."""
    torch.manual_seed(0)
    network = transformers.AutoModelForCausalLM.from_config(CONFIGS[request.param]())
    place = folder / request.param
    network.save_pretrained(place)
    tokens = (WORDS ** torch.rand(2 * STEPS * BATCH * LENGTH)).long() - 1
    numpy.save(place / "tokens.npy", tokens.numpy())
    windows = tokens.unfold(0, LENGTH + 1, LENGTH)[: STEPS * BATCH].split(BATCH)
    optimizer = torch.optim.SGD(network.parameters(), RATE, momentum=0.9)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: (step + 1) / 100)

    def loss(window):
        logits = network(window[:, :-1]).logits
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), window[:, 1:].flatten())

    losses = train(loss, optimizer, [(one,) for one in windows], clip=1, after_step=schedule.step)
    network.save_pretrained(place / "trained")
    return place, losses


@pytest.mark.parametrize("shard", ["optimizer", "full"])
def test_the_same_training(model, shard, engine, tmp_path, pytestconfig):
    place, losses = model
    device = pytestconfig.getoption("ranks_device")
    ranks = {"ranks": 3 if shard == "full" else 2, "threads": 1} if device == "cpu" else {}
    job = dict(model=place, data=place / "tokens.npy", seq_len=LENGTH, batch_size=BATCH, no_shuffle=True)
    job |= dict(optimizer="sgd", lr=RATE, steps=STEPS, warmup=1, precision="fp32", engine=engine)
    run = bench(device=device, shard=shard, save=tmp_path / "end", **job, **ranks)
    assert absolute_error(run["step_loss"], losses) <= 1e-4
    start, theirs, ours = (
        load_file(one / "model.safetensors") for one in (place, place / "trained", tmp_path / "end")
    )
    assert ours.keys() == theirs.keys()
    assert update_error(ours, theirs, start, start.keys()) <= 1e-3
