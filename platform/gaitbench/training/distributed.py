"""Data-parallel training. Without a process group, every function behaves as for a world size of 1."""

import torch
from torch import Tensor, nn
from torch import distributed as dist


def get_world_size() -> int:
    """Return the number of workers in this fit."""
    return dist.get_world_size() if dist.is_initialized() else 1


def get_rank() -> int:
    """Return this worker's index."""
    return dist.get_rank() if dist.is_initialized() else 0


def shard_tensor(tensor: Tensor) -> Tensor:
    """Return this worker's contiguous shard of `tensor`. The shards partition its first axis in rank order."""
    return tensor.tensor_split(get_world_size())[get_rank()]


def all_gather_object[T](local_value: T) -> list[T]:
    """Return every worker's `local_value`, in rank order."""
    values = [local_value] * get_world_size()
    if get_world_size() > 1:
        dist.all_gather_object(values, local_value)
    return values


def wrap_ddp(network: nn.Module) -> nn.Module:
    """Wrap `network` so that its gradients are averaged over all workers."""
    return nn.parallel.DistributedDataParallel(network) if get_world_size() > 1 else network


@torch.no_grad()
def broadcast_buffers(network: nn.Module) -> None:
    """Copy the buffers of `network` from rank 0, so that all workers evaluate with the same batch-norm statistics."""
    if get_world_size() > 1:
        for buffer in network.buffers():
            dist.broadcast(buffer, 0)
