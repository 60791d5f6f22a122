"""This module builds a route, which is a pattern and its modules, one choice at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from proctor import InputError
from proctor.apps.orchestration.modules import Alarms, Registry, Request

PATTERNS = ("direct", "sequential", "parallel", "hierarchical", "adaptive")
DIRECT, SEQUENTIAL, PARALLEL, HIERARCHICAL, ADAPTIVE = PATTERNS
MAX_ALARM = 4.0
_BREAKER_THRESHOLD = 2.0
Action = dict[str, int]


@dataclass(frozen=True)
class Route:
    """A route has a module for each need (one in all if direct), and `spares` to race or fall back on."""

    pattern: str
    modules: tuple[str, ...]
    spares: tuple[str, ...] = ()


def action_space(registry: Registry) -> spaces.Space[Any]:
    modules = spaces.Discrete(len(registry.modules))
    patterns = spaces.Discrete(len(PATTERNS))
    return spaces.Dict({registry.module_key: modules, "option": patterns})


class RouteBuilder:
    """The builder takes the pattern from the first action's `option`, and a module from each later action."""

    def __init__(
        self,
        registry: Registry,
        request: Request,
        alarms: Alarms,
        patterns: Sequence[str] = PATTERNS,
        *,
        sees_deadline: bool = False,
    ) -> None:
        self.registry = registry
        self.request = request
        self.alarms = alarms
        self.pattern: str | None = None
        self._picks: list[str] = []
        # By name, so that a saved agent does not depend on the order of registration.
        self._names = sorted(registry.modules)
        self._capabilities = sorted(registry.capabilities)
        possible = {DIRECT: registry.capable(request.needs), HIERARCHICAL: registry.parts(request)}
        self.patterns = [each for each in patterns if possible.get(each, True)] or [SEQUENTIAL]
        self.features = list(map(float, registry.features(request)))
        if sees_deadline:
            self.features += [
                bool(request.deadline),
                math.log((request.deadline or 0) / registry.patience or 1),
            ]
        self._given = [
            *self.features,
            *(each in request.needs for each in self._capabilities),
            *(min(1.0, alarms.get(name, 0.0) / MAX_ALARM) for name in self._names),
        ]
        if not np.isfinite(self._given).all():
            raise InputError("a request's features must be finite numbers")

    @property
    def route(self) -> Route | None:
        """Return the finished route, or None while a module is still to be chosen."""
        places = 1 if self.pattern == DIRECT else len(self.request.needs) * self._each
        if self.pattern is None or len(self._picks) < places:
            return None
        spares = self._picks[1::2] if self._each == 2 else ()
        return Route(self.pattern, tuple(self._picks[:: self._each]), tuple(spares))

    def take(self, action: Any) -> None:
        if self.pattern is None:
            self.pattern = PATTERNS[action["option"]]
        else:
            self._picks.append(self._names[action[self.registry.module_key]])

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
        capable = self.registry.capable(asked) if (asked := self._asked()) else self._names[:1]
        patterns = self.patterns if self.pattern is None else [self.pattern]
        return np.array([name in capable for name in self._names] + [each in patterns for each in PATTERNS])

    def by_rule(self, pattern: str) -> Action:
        """Choose this pattern if possible, and the first registered module that is not failing."""
        usable = pattern if pattern in self.patterns else SEQUENTIAL
        chosen = self.pattern or (usable if usable in self.patterns else self.patterns[0])
        capable = self.registry.capable(asked) if (asked := self._asked()) else self._names[:1]
        first = self._first()
        name = min(
            capable, key=lambda name: (self.alarms.get(name, 0.0) >= _BREAKER_THRESHOLD, name == first)
        )
        return {self.registry.module_key: self._names.index(name), "option": PATTERNS.index(chosen)}

    @property
    def _each(self) -> int:
        return 2 if self.pattern in (PARALLEL, ADAPTIVE) else 1

    def _asked(self) -> Sequence[str]:
        """Return the capabilities that the next module must have."""
        if self.pattern is None:
            return ()
        step = len(self._picks) // self._each
        return self.request.needs if self.pattern == DIRECT else self.request.needs[step : step + 1]

    def _first(self) -> str | None:
        """Return the module whose spare is to be chosen next, if there is one."""
        return self._picks[-1] if len(self._picks) % self._each else None
