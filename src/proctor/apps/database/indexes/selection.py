"""Index selection finds the set of candidates that saves most within a storage budget."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeAlias, TypeVar

Item = TypeVar("Item")
LEAST_SAVING = 0.02
"""An index is worth having only if it saves this share of the workload's time."""


class Option(NamedTuple):
    """Adding the candidate at `place` would save `saving`, and take `size` more of the budget."""

    place: int
    saving: float
    size: float


@dataclass(frozen=True)
class Problem(Generic[Item]):
    """`cost` gives the workload's time with a set of indexes, writes included. `size` is that of one."""

    candidates: Sequence[frozenset[Item]]
    cost: Callable[[frozenset[Item]], float]
    size: Callable[[Item], float]
    budget: float

    def room(self, chosen: frozenset[Item]) -> float:
        return self.budget - sum(map(self.size, chosen))

    def options(self, chosen: frozenset[Item]) -> list[Option]:
        """Return the candidates that still fit, and that are worth adding to those chosen."""
        cost = self.cost(chosen)
        room = self.room(chosen)
        options = []
        for place, candidate in enumerate(self.candidates):
            size = sum(map(self.size, candidate - chosen))
            if 0 < size <= room and (saving := cost - self.cost(chosen | candidate)) >= LEAST_SAVING * cost:
                options.append(Option(place, saving, size))
        return options

    def added(self, chosen: frozenset[Item], option: Option) -> frozenset[Item]:
        """Add a candidate, and drop the indexes that it makes needless, the largest first."""
        before = self.cost(chosen)
        grown = chosen | self.candidates[option.place]
        for index in sorted(chosen, key=lambda each: (-self.size(each), repr(each))):
            without = self.cost(grown - {index})
            if without < min(before * (1 - LEAST_SAVING / 2), self.cost(grown) * (1 + LEAST_SAVING / 2)):
                grown -= {index}
        return grown


Rule: TypeAlias = Callable[[Sequence[Option], float, float], int]
"""A rule is given the options, the present cost and the room left, and returns which option to take."""


def by_saving(options: Sequence[Option], cost: float, room: float) -> int:
    """Take the smallest of the options that save about the most."""
    enough = max(option.saving for option in options) - LEAST_SAVING / 4 * cost
    return min(range(len(options)), key=lambda at: (options[at].saving < enough, options[at].size))


def by_saving_per_byte(options: Sequence[Option], cost: float, room: float) -> int:
    return max(range(len(options)), key=lambda at: options[at].saving / options[at].size)


def follow(problem: Problem[Item], rule: Rule) -> frozenset[Item]:
    chosen = frozenset[Item]()
    while options := problem.options(chosen):
        chosen = problem.added(chosen, options[rule(options, problem.cost(chosen), problem.room(chosen))])
    return chosen


def greedy(problem: Problem[Item]) -> frozenset[Item]:
    """Return the better result of the two greedy rules, as either alone can be far from the best."""
    return min((follow(problem, rule) for rule in (by_saving_per_byte, by_saving)), key=problem.cost)
