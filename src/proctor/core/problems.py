"""Naming problems by seed, so that any process can draw the same one and no split sees another's."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from proctor.core.errors import InputError
from proctor.core.task import Split, Task

_TENTHS: tuple[Split, ...] = (*("train",) * 7, "validation", "exam", "exam")
_MAX_DRAWS = 500
_GOLDEN = (5**0.5 - 1) / 2
Mix = Sequence[str] | Mapping[str, float]


def digest(*parts: object) -> int:
    """A 63-bit hash that is the same in every process."""
    text = "\x1f".join(map(str, parts))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


def generator(*parts: object) -> np.random.Generator:
    """The random stream with this name. Streams are named, not advanced, so a resume restores none."""
    return np.random.default_rng(digest(*parts))


def split_of(identity: str) -> Split:
    return _TENTHS[digest(identity) % len(_TENTHS)]


@dataclass(frozen=True)
class Ticket:
    """Stands for one problem."""

    split: Split
    level: str
    seed: int

    def draw(self, task: Task[Any]) -> Any:
        rng = generator("problem", self.seed)
        for _ in range(_MAX_DRAWS):
            problem = task.draw(self.level, self.split, rng)
            identity = task.identity(problem)
            if identity is None or split_of(identity) == self.split:
                return problem
        raise InputError(
            f"{type(task).__name__} has too few distinct problems at level '{self.level}' to keep some for "
            f"the {self.split} split. Draw more varied problems or, if the variety comes from the "
            "environment's seed, have identity() return None."
        )


def tickets(split: Split, levels: Mix, count: int, *stream: object) -> list[Ticket]:
    """The first `count` problems of a named stream. Levels come in turn, or in proportion to weights."""
    if isinstance(levels, Mapping):
        # Steps of the golden ratio spread evenly, so that every short run of problems has the right mix.
        edges = np.cumsum(list(levels.values()))
        places = (generator(split, *stream).random() + _GOLDEN * np.arange(count)) % 1 * edges[-1]
        names = [list(levels)[index] for index in edges.searchsorted(places)]
        return [Ticket(split, name, digest(split, *stream, index)) for index, name in enumerate(names)]
    first = digest(split, *stream) % len(levels)
    return [
        Ticket(split, levels[(first + index) % len(levels)], digest(split, *stream, index))
        for index in range(count)
    ]
