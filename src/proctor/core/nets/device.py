"""Choosing a device, and keeping torch's seeds and thread counts from leaking between runs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

from proctor.core.errors import InputError
from proctor.core.parallel.distributed import WORLD
from proctor.core.splits import digest


def choose_device(name: str) -> torch.device:
    """Return the named device. 'auto' is a CUDA card if there is one, and each rank takes its own."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.lower().partition(":")
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if kind not in present or not (index or "0").isdecimal():
        raise InputError(f"'{name}' is not a device; use auto, cpu, cuda, cuda:N or mps")
    if int(index or 0) >= present[kind]:
        raise InputError(f"this machine has no device '{name}'; use --device auto")
    if kind == "cuda" and WORLD.size > 1:
        if index:
            raise InputError("each rank takes a card of its own; use --device cuda, and CUDA_VISIBLE_DEVICES")
        if (own := int(os.environ.get("LOCAL_RANK", 0))) >= present[kind]:
            raise InputError(f"this machine has {present[kind]} cards, which is fewer than its ranks")
        torch.cuda.set_device(own)
        return torch.device(kind, own)
    return torch.device(name.lower())


@contextmanager
def seeded(*stream: object) -> Iterator[None]:
    """Make torch's own randomness, such as initial weights and dropout, follow the named stream."""
    in_use = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
    with torch.random.fork_rng(devices=range(torch.cuda.device_count() if in_use else 0)):
        torch.default_generator.manual_seed(digest(*stream))
        if in_use:
            torch.cuda.manual_seed_all(digest(*stream))
        yield


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Make torch use this many CPU threads. The order of its sums, and so the last bits, depend on it."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep NumPy's matrix products to one thread, so that they do not fight torch's for the cores."""
    with _thread_pools().limit(limits=1):
        yield


@cache
def _thread_pools() -> Any:
    return ThreadpoolController().select(internal_api="openblas")
