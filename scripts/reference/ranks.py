"""PyTorch ranks of one thread each, on Gloo over loopback."""

import os
import tempfile
from collections.abc import Callable

import torch
from torch import nn


def start(rank: int, ranks: int, store: str, work: Callable[..., None], *arguments: object) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=rank, world_size=ranks)
    work(rank, *arguments)
    torch.distributed.destroy_process_group()


def spawn(work: Callable[..., None], ranks: int, *arguments: object) -> None:
    """Calls work(rank, *arguments) in each of the ranks."""
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(start, (ranks, f"{folder}/store", work, *arguments), ranks)  # type: ignore[attr-defined]


def fully_sharded(network: nn.Module, ranks: int) -> nn.Module:
    """Under FSDP, with a group for each of a transformer's blocks and one for the rest."""
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import fully_shard

    mesh = init_device_mesh("cpu", (ranks,))
    blocks = [
        module for module in network.modules() if type(module).__name__.endswith(("Block", "DecoderLayer"))
    ]
    for module in (*blocks, network):
        fully_shard(module, mesh=mesh)
    return network
