"""Updating on a second core while the environments step."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

from proctor.agents.envs.observation_encoder import Array
from proctor.agents.envs.vector import Step

_SECONDS_WORTH_A_THREAD = 5e-4
_ROUNDS_BETWEEN_TIMINGS = 50


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Overlap:
    """Runs a step and an update that share nothing, at the same time if both are slow and there is a core.

    The result is the same either way. The environments stay on the caller's thread, which some insist on.
    """

    def __init__(self, *, enabled: bool) -> None:
        self._enabled = enabled and usable_cores() > 1
        self._learner = ThreadPoolExecutor(1, "learner", torch.set_num_threads, (torch.get_num_threads(),))
        self._rounds = 0
        self._is_worthwhile = False

    def run(self, step: Callable[[Array], Step], tokens: Array, update: Callable[[], None]) -> Step:
        self._rounds += 1
        if self._is_worthwhile and self._rounds % _ROUNDS_BETWEEN_TIMINGS:
            updating = self._learner.submit(update)
            try:
                return step(tokens)
            finally:
                updating.result()
        start = time.perf_counter()
        update()
        middle = time.perf_counter()
        result = step(tokens)
        shorter = min(middle - start, time.perf_counter() - middle)
        self._is_worthwhile = self._enabled and shorter > _SECONDS_WORTH_A_THREAD
        return result

    def close(self) -> None:
        self._learner.shutdown()
