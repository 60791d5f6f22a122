"""The one way to split problems into training, validation and exam, by the hash of an identity or by a
seed."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from proctor.core.errors import InputError
from proctor.core.task import Split, Task

_TENTHS: tuple[Split, ...] = (*("train",) * 7, "validation", "exam", "exam")
_FIRST_SEEDS = {"train": 0, "validation": 2**31, "exam": 2**31 + 2**30}
_MAX_DRAWS = 500
_GOLDEN = (5**0.5 - 1) / 2
LevelMix = Sequence[str] | Mapping[str, float]


def digest(*parts: object) -> int:
    """Return a 63-bit hash that is the same in every process."""
    text = "\x1f".join(map(str, parts))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest()) >> 1


def generator(*parts: object) -> np.random.Generator:
    """Return the random stream with this name. Streams are named, not advanced, so a resume restores none."""
    return np.random.default_rng(digest(*parts))


def split_of(identity: str) -> Split:
    """Return the split of the problem with this identity: 70% train, 10% validation and 20% exam."""
    return _TENTHS[digest(identity) % len(_TENTHS)]


def split_of_seed(seed: int) -> Split:
    """Return the split of an environment's seed. An environment with a fixed set of problems needs this."""
    return (
        "train"
        if seed < _FIRST_SEEDS["validation"]
        else "validation"
        if seed < _FIRST_SEEDS["exam"]
        else "exam"
    )


def seed_in(split: Split, number: int) -> int:
    """Turn a number into an environment's seed within the range of this split."""
    return _FIRST_SEEDS[split] + number % 2**30


def seeds_for(split: Split, count: int, *stream: object) -> list[int]:
    return [seed_in(split, digest(split, *stream, index)) for index in range(count)]


@dataclass(frozen=True)
class ProblemRef:
    """A reference from which any process can draw one problem.

    Among the problems that a task lists, it is the one at `place` in the shuffle that `shuffle_seed` gives.
    """

    split: Split
    level: str
    seed: int
    place: int = 0
    shuffle_seed: int = 0

    def __str__(self) -> str:
        return f"the {self.split} problem of level '{self.level}' and seed {self.seed}"

    def draw(self, task: Task[Any]) -> Any:
        if listed := task.listed(self.level, self.split):
            round_, place = divmod(self.place, len(listed))
            return listed[
                _shuffle(len(listed), self.shuffle_seed, round_)[place] if task._is_shuffled else place
            ]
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


def sample_problems(
    split: Split, levels: LevelMix, count: int, *stream: object, offset: int = 0
) -> list[ProblemRef]:
    """Return the first `count` problems of a named stream. Levels come in turn, or in proportion to weights.

    Streams whose names start alike share a shuffle of listed problems, and `offset` of them have gone before.
    """
    if isinstance(levels, Mapping):
        # Steps of the golden ratio spread evenly, so that every short run of problems has the right mix.
        edges = np.cumsum(list(levels.values()))
        places = (generator(split, *stream).random() + _GOLDEN * np.arange(count)) % 1 * edges[-1]
        names = [list(levels)[index] for index in edges.searchsorted(places)]
    else:
        first = digest(split, *stream) % len(levels)
        names = [levels[(first + index) % len(levels)] for index in range(count)]
    made = []
    shuffle_seed = digest(*stream[:1])
    seen = {name: offset * number // count for name, number in Counter(names).items()}
    for index, name in enumerate(names):
        made.append(ProblemRef(split, name, digest(split, *stream, index), seen[name], shuffle_seed))
        seen[name] += 1
    return made


def drop_repeats(task: Task[Any], problems: Sequence[ProblemRef]) -> list[ProblemRef]:
    """Leave out the references that would give a listed problem a second time."""
    return [
        ref
        for ref in problems
        if not (listed := task.listed(ref.level, ref.split)) or ref.place < len(listed)
    ]


@lru_cache(64)
def _shuffle(count: int, shuffle_seed: int, round_: int) -> list[int]:
    return generator("shuffle", shuffle_seed, round_).permutation(count).tolist()  # type: ignore[no-any-return]
