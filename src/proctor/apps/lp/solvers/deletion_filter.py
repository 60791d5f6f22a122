"""The deletion filter, which shrinks a set until every item that is left is needed."""

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Generic, NamedTuple, TypeVar

from proctor.apps.lp.solvers.highs import Budget

Item = TypeVar("Item")


class Filtered(NamedTuple, Generic[Item]):
    """The items that remain. The test could not decide on some, and the budget may have left some untried."""

    needed: list[Item]
    undecided: list[Item]
    untried: list[Item]


def deletion_filter(
    items: list[Item],
    can_delete: Callable[[list[Item], Iterator[Item]], bool | None],
    budget: Budget,
    block: int,
    *,
    grow: bool = True,
) -> Filtered[Item]:
    """Delete items in order, a block at a time. The block doubles after a success and halves after a failure.

    `can_delete` is given a block and the items that would remain. It returns None if it cannot tell.
    """
    needed: list[Item] = []
    undecided: list[Item] = []
    while items and budget.seconds:
        trial = items[:block]
        verdict = can_delete(trial, chain(needed, undecided, islice(items, block, None)))
        if verdict or block == 1:
            items = items[block:]
        if not verdict and block == 1:
            (undecided if verdict is None else needed).extend(trial)
        block = 2 * block if verdict and grow else max(1, len(trial) // 2)
    return Filtered(needed, undecided, items)
