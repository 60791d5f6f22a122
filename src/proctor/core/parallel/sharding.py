"""Tensors that are split among ranks, and the whole ones that checkpoints hold."""

from typing import Any

from torch import Tensor


def is_sharded(tensor: Any) -> bool:
    return hasattr(tensor, "full_tensor")


def gather_full(value: Any) -> Any:
    """Return the value with each sharded tensor in it gathered on the CPU. Every rank must call this."""
    if isinstance(value, dict):
        return {key: gather_full(each) for key, each in value.items()}
    return value.full_tensor().cpu() if is_sharded(value) else value


def shard_like(value: Any, parameter: Any) -> Any:
    """Return this rank's part of a whole tensor, if it has the shape of a sharded parameter."""
    if not (is_sharded(parameter) and isinstance(value, Tensor) and value.shape == parameter.shape):
        return value
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(value, parameter.device_mesh, parameter.placements, src_data_rank=None)
