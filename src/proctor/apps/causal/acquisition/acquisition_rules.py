"""What any method of choosing experiments gives, and the simple ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from proctor.apps.causal.acquisition.candidates import Menu
from proctor.apps.causal.data.dataset import Array, Records, Scope, Setting


@dataclass(frozen=True)
class Counsel:
    """The next experiment, the setting believed best, and any probabilities of being the target's parents."""

    experiment: Setting
    best: Setting
    parents: Array | None = None


Adviser = Callable[[Records], Counsel]
"""It is asked once a turn, with records that have grown by a row."""


class Beliefs(Protocol):
    def edges(self, records: Records, known: Array | None = None) -> Array: ...


RULES: dict[object, Callable[[Menu], Array]] = {
    "greedy": lambda menu: -menu.forecast.mean,
    "improvement": Menu.improvements,
}
"""Each experiment's appeal: how good it looks, or its expected improvement."""


def by_rule(name: str, beliefs: Beliefs, scope: Scope, rng: np.random.Generator, records: Records) -> Counsel:
    menu = Menu(records, beliefs.edges(records), scope, rng)
    first = np.lexsort([menu.forecast.mean, -RULES[name](menu)])[0]
    return Counsel(menu.settings[first], menu.best, menu.parents)


greedy = partial(by_rule, "greedy")
hopeful = partial(by_rule, "improvement")


def haphazard(beliefs: Beliefs, scope: Scope, rng: np.random.Generator, records: Records) -> Counsel:
    """Try anything, and conclude as the others do."""
    menu = Menu(records, beliefs.edges(records), scope, rng)
    return Counsel(scope.random(rng), menu.best, menu.parents)
