"""The processes of a data-parallel run. Each goes through the whole run, and does its share of the work.

Outside such a run there is one rank, and nothing here waits or imports torch.
"""

import atexit
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache, wraps
from typing import Any, ParamSpec, Protocol, TypeVar

Item = TypeVar("Item")
Arguments = ParamSpec("Arguments")
# A rank may wait for another through a whole batch of slow episodes.
_PATIENCE = timedelta(hours=6)


class Lockstep(Protocol):
    """A sharded model, which needs every rank to take part in every pass."""

    def backward(self, loss: Any) -> None: ...

    def finish(self) -> None:
        """Help the other ranks with their passes, until they have none left."""


@dataclass
class _World:
    rank: int = 0
    size: int = 1
    lockstep: Lockstep | None = None


WORLD = _World()


@contextmanager
def process_group() -> Iterator[None]:
    """Join the other ranks, if torchrun or Ray Train started this process."""
    from torch import distributed

    started = distributed.is_available() and distributed.is_initialized()
    before = WORLD.size, WORLD.lockstep
    if started or (int(os.environ.get("WORLD_SIZE", 1)) > 1 and "MASTER_ADDR" in os.environ):
        _messages()
        WORLD.rank = distributed.get_rank()
        WORLD.size = distributed.get_world_size()
    try:
        yield
    finally:
        WORLD.size, WORLD.lockstep = before


def local_shard(items: Sequence[Item]) -> Sequence[Item]:
    return items[WORLD.rank :: WORLD.size] if WORLD.size > 1 else items


def all_gather(work: Callable[[], Item]) -> list[Item]:
    """Run `work` on every rank, and return all the results in order. If one rank raises, all do."""
    if WORLD.size == 1:
        return [work()]
    from torch import distributed

    outcome: tuple[Any, Exception | None]
    try:
        outcome = work(), None
    except (ValueError, OSError) as error:
        outcome = None, error
    if WORLD.lockstep:
        WORLD.lockstep.finish()
    outcomes: list[Any] = [None] * WORLD.size
    distributed.all_gather_object(outcomes, outcome, _messages())
    if failure := outcome[1] or next((error for _, error in outcomes if error), None):
        raise failure
    return [result for result, _ in outcomes]


def map_over_ranks(work: Callable[[Sequence[Item]], Sequence[Any]], items: Sequence[Item]) -> list[Any]:
    """Return a result for each item, with each rank giving `work` its share of them."""
    shares = all_gather(lambda: work(local_shard(items)))
    return [shares[at % len(shares)][at // len(shares)] for at in range(len(items))]


def all_reduce_sum(work: Callable[[], Mapping[str, float]]) -> dict[str, float]:
    totals: Any = Counter()
    for values in all_gather(work):
        totals.update(values)
    return dict(totals)


def on_rank_zero(action: Callable[Arguments, Item]) -> Callable[Arguments, Item]:
    """Wrap a function that writes, so that the first rank runs it while the others wait."""

    @wraps(action)
    def by_the_first(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Item:
        def alone() -> Any:
            size = WORLD.size
            WORLD.size = 1
            try:
                return None if WORLD.rank else action(*arguments, **keywords)
            finally:
                WORLD.size = size

        if WORLD.size == 1:
            return action(*arguments, **keywords)
        all_gather(lambda: None)
        result: Item = all_gather(alone)[0]
        return result

    return by_the_first


@contextmanager
def entered_on_rank_zero(holding: AbstractContextManager[None]) -> Iterator[None]:
    with ExitStack() as stack:
        on_rank_zero(stack.enter_context)(holding)
        yield


def all_reduce_max(code: int) -> int:
    import torch
    from torch import distributed

    distributed.all_reduce(codes := torch.tensor(code), distributed.ReduceOp.MAX, _messages())
    return int(codes)


@cache
def _messages() -> Any:
    """Return the process group on the CPU, which carries everything but gradients and shards."""
    from torch import distributed

    if not distributed.is_initialized():
        import torch

        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
        distributed.init_process_group(backend, timeout=_PATIENCE)
        atexit.register(distributed.destroy_process_group)
    return distributed.new_group(backend="gloo", timeout=_PATIENCE)
