"""From losses to a step: micro-batches that fit in memory, the sum over ranks, and clipping."""

import math
from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.optim import Optimizer

from proctor.core.errors import InputError
from proctor.core.parallel import distributed as ranks
from proctor.core.parallel.sharding import gather_full, is_sharded
from proctor.runs.ui.terminal import note

Result = TypeVar("Result")
_SHARE_OF_FREE = 0.7
_BUCKET = 2**24


class Diverged(InputError):
    """A gradient was not finite. The weights are as they were."""


class MicroBatch:
    """Chooses how many examples go through at once: the `given` number, or the network's `usual`, or all.

    On a card, a usual number gives way to as many as free memory holds, going by a first round of one at a
    time. Any number is halved when memory runs out.
    """

    def __init__(self, network: nn.Module, given: int | None, usual: int | None = None) -> None:
        self.network = network
        self.device = next(network.parameters()).device
        self._measuring = (
            bool(usual) and not given and self.device.type == "cuda" and not ranks.WORLD.lockstep
        )
        self.size = 1 if self._measuring else given
        self.usual = usual

    def run(
        self, work: Callable[[int], Result], count: int, *, measure: bool = True, usual: int | None = None
    ) -> Result:
        """Call `work` with the size, and begin it again with a smaller one if memory runs out."""
        while True:
            size = max(1, min(count, self.size or usual or self.usual or count))
            try:
                return self._measured(work) if self._measuring and measure else work(size)
            except torch.OutOfMemoryError:
                if size == 1 or ranks.WORLD.lockstep:
                    raise InputError(
                        f"out of memory at a micro_batch of {size}; lower it, set "
                        "model.gradient_checkpointing=true, or --shard over more cards"
                    ) from None
            # Out here the error no longer holds the failed pass's tensors.
            self.network.zero_grad()
            torch.cuda.empty_cache()
            self.size = math.ceil(size / 2)
            note(f"out of memory, so the micro-batch is now {self.size}")

    def _measured(self, work: Callable[[int], Result]) -> Result:
        torch.cuda.reset_peak_memory_stats(self.device)
        before = torch.cuda.memory_allocated(self.device)
        result = work(1)
        each = max(1, torch.cuda.max_memory_allocated(self.device) - before)
        torch.cuda.empty_cache()
        self.size = max(1, int(_SHARE_OF_FREE * torch.cuda.mem_get_info(self.device)[0] / each))
        self._measuring = False
        return result


def backward(loss: Tensor) -> None:
    if ranks.WORLD.lockstep:
        ranks.WORLD.lockstep.backward(loss)
    else:
        torch.autograd.backward(loss)


def all_reduce_gradients(network: nn.Module) -> None:
    """Give every rank the sum of the ranks' gradients. FSDP has done so already for what it holds."""
    if ranks.WORLD.size == 1:
        return
    own = [each for each in network.parameters() if not is_sharded(each)]
    # What no rank used stays without a gradient, and the optimiser passes over it as it would in one process.
    used = zip(*ranks.all_gather(lambda: [each.grad is not None for each in own]), strict=True)
    buckets: list[list[Tensor]] = [[]]
    for parameter in (each for each, uses in zip(own, used, strict=True) if any(uses)):
        parameter.grad = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
        buckets += [[]] if sum(map(torch.numel, buckets[-1])) > _BUCKET else []
        buckets[-1].append(parameter.grad)
    for bucket in filter(None, buckets):
        distributed.all_reduce(flat := torch.cat([each.flatten() for each in bucket]))
        for gradient, total in zip(bucket, torch.split(flat, list(map(torch.numel, bucket))), strict=True):
            gradient.copy_(total.view(gradient.shape))


def optimiser_step(network: nn.Module, optimiser: Optimizer, max_norm: float, where: str) -> float:
    """Clip the gradient, step and clear it, and return its norm. One that is not finite stops the run."""
    all_reduce_gradients(network)
    norm = gather_full(nn.utils.clip_grad_norm_(network.parameters(), max_norm))
    if not norm.isfinite():
        optimiser.zero_grad()
        raise Diverged(f"{where}: the gradient is not finite; lower the learning rate or scale the inputs")
    optimiser.step()
    optimiser.zero_grad()
    return float(norm)


def broadcast_buffers(network: nn.Module) -> None:
    """Give every rank the first rank's running statistics, such as those of a batch norm."""
    for buffer in network.buffers() if ranks.WORLD.size > 1 else ():
        distributed.broadcast(buffer, 0)
