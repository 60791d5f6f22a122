"""What any method of choosing experiments gives, and the simple ones."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from proctor.apps.causal.menu import Menu
from proctor.apps.causal.records import Array, Records, Scope, Setting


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


def greedy(beliefs: Beliefs, scope: Scope, rng: np.random.Generator, records: Records) -> Counsel:
    """Try what looks best."""
    menu = Menu(records, beliefs.edges(records), scope, rng)
    return Counsel(menu.settings[menu.forecast.mean.argmin()], menu.best, menu.parents)


def hopeful(beliefs: Beliefs, scope: Scope, rng: np.random.Generator, records: Records) -> Counsel:
    """Try what has the most expected improvement."""
    menu = Menu(records, beliefs.edges(records), scope, rng)
    return Counsel(
        menu.settings[np.lexsort([menu.forecast.mean, -menu.improvements()])[0]], menu.best, menu.parents
    )


def haphazard(beliefs: Beliefs, scope: Scope, rng: np.random.Generator, records: Records) -> Counsel:
    """Try anything, and conclude as the others do."""
    menu = Menu(records, beliefs.edges(records), scope, rng)
    return Counsel(scope.random(rng), menu.best, menu.parents)
