"""A route is a pattern and its modules. It is drafted one choice at a time, in training and in use alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from proctor import InputError
from proctor.apps.orchestration.modules import Alarms, Registry, Request

PATTERNS = DIRECT, SEQUENTIAL, PARALLEL, HIERARCHICAL, ADAPTIVE = (
    "direct",
    "sequential",
    "parallel",
    "hierarchical",
    "adaptive",
)
LOUDEST = 4.0
_TRIPPED = 2.0
Action = dict[str, int]


@dataclass(frozen=True)
class Route:
    """A module for each need; one in all if direct. `spares` are a second chain, or each need's fallback."""

    pattern: str
    modules: tuple[str, ...]
    spares: tuple[str, ...] = ()


def action_space(registry: Registry) -> spaces.Space[Any]:
    modules = spaces.Discrete(len(registry.modules))
    patterns = spaces.Discrete(len(PATTERNS))
    return spaces.Dict({registry.roster: modules, "option": patterns})


class Draft:
    """The first action's `option` sets the pattern, and each later one's module fills a place in it."""

    def __init__(
        self, registry: Registry, request: Request, alarms: Alarms, patterns: Sequence[str] = PATTERNS
    ) -> None:
        self.registry = registry
        self.request = request
        self.alarms = alarms
        self.pattern: str | None = None
        self._picks: list[str] = []
        # By name, so that a saved agent does not depend on the order of registration.
        self._names = sorted(registry.modules)
        self._capabilities = sorted(registry.capabilities)
        possible = {DIRECT: registry.able(request.needs), HIERARCHICAL: registry.parts(request)}
        self._patterns = [each for each in patterns if possible.get(each, True)] or [SEQUENTIAL]
        self._given = [
            *map(float, registry.features(request)),
            *(each in request.needs for each in self._capabilities),
            *(min(1.0, alarms.get(name, 0.0) / LOUDEST) for name in self._names),
        ]
        if not np.isfinite(self._given).all():
            raise InputError("a request's features must be finite numbers")

    @property
    def route(self) -> Route | None:
        """None until every place is filled."""
        places = 1 if self.pattern == DIRECT else len(self.request.needs) * self._each
        if self.pattern is None or len(self._picks) < places:
            return None
        spares = self._picks[1::2] if self._each == 2 else ()
        return Route(self.pattern, tuple(self._picks[:: self._each]), tuple(spares))

    def take(self, action: Any) -> None:
        if self.pattern is None:
            self.pattern = PATTERNS[action["option"]]
        else:
            self._picks.append(self._names[action[self.registry.roster]])

    def observation(self) -> NDArray[np.float32]:
        asked = self._asked()
        first = self._first()
        state = [
            *(each == self.pattern for each in PATTERNS),
            *(each in asked for each in self._capabilities),
            *(name == first for name in self._names),
            *(name in self._picks for name in self._names),
        ]
        return np.array(self._given + state, np.float32)

    def mask(self) -> NDArray[np.bool_]:
        able = self.registry.able(asked) if (asked := self._asked()) else self._names[:1]
        patterns = self._patterns if self.pattern is None else [self.pattern]
        return np.array([name in able for name in self._names] + [each in patterns for each in PATTERNS])

    def by_rule(self, pattern: str) -> Action:
        """This pattern where possible, and modules as they were registered, behind a circuit breaker."""
        usable = pattern if pattern in self._patterns else SEQUENTIAL
        chosen = self.pattern or (usable if usable in self._patterns else self._patterns[0])
        able = self.registry.able(asked) if (asked := self._asked()) else self._names[:1]
        first = self._first()
        name = min(able, key=lambda name: (self.alarms.get(name, 0.0) >= _TRIPPED, name == first))
        return {self.registry.roster: self._names.index(name), "option": PATTERNS.index(chosen)}

    @property
    def _each(self) -> int:
        return 2 if self.pattern in (PARALLEL, ADAPTIVE) else 1

    def _asked(self) -> Sequence[str]:
        """The capabilities of the place to be filled next."""
        if self.pattern is None:
            return ()
        step = len(self._picks) // self._each
        return self.request.needs if self.pattern == DIRECT else self.request.needs[step : step + 1]

    def _first(self) -> str | None:
        """The module whose spare is to be picked."""
        return self._picks[-1] if len(self._picks) % self._each else None
