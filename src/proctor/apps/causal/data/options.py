"""The user's description of a campaign is checked here, and its names are matched to the table's."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from proctor import InputError
from proctor.apps.causal.data.columns import Value, resolve

Range = tuple[float | None, float | None]
Price = float | Mapping[Value, float]
Item = TypeVar("Item")
MAX_CHOICES = 10_000
_NEW_KNOB = " (a new knob needs a column, with the value that it had in the runs so far)"
_GOALS = {
    "min": "min",
    "minimize": "min",
    "minimise": "min",
    "max": "max",
    "maximize": "max",
    "maximise": "max",
}


@dataclass(frozen=True)
class Options:
    """These are the arguments of `suggest` that describe the campaign. A goal is min, max or a value."""

    goals: Mapping[str, str | float]
    bounds: Mapping[str, Range]
    choices: Mapping[str, Sequence[Value]]
    limits: Mapping[str, Range]
    costs: Mapping[str, Price]
    log: Sequence[str]
    integers: Sequence[str]
    constraints: Sequence[str]
    fixed: Sequence[str]
    causes: Sequence[str]
    not_causes: Sequence[str]
    at_most: int | None

    @property
    def outcomes(self) -> list[str]:
        return list({**self.goals, **self.limits})

    @property
    def categories(self) -> list[str]:
        """Return the columns whose choices are words."""
        return [
            name for name, listed in self.choices.items() if any(isinstance(each, str) for each in listed)
        ]

    def spelled_as(self, columns: Sequence[str]) -> "Options":
        """Return the options with the table's own spelling of each name, and refuse those that clash."""

        def keyed(given: Mapping[str, Item], where: str, hint: str = "") -> dict[str, Item]:
            return dict(zip(resolve(given, columns, where, hint), given.values(), strict=True))

        own = replace(
            self,
            goals=keyed(self.goals, "target"),
            bounds=keyed(self.bounds, "bounds", _NEW_KNOB),
            choices=keyed(self.choices, "choices", _NEW_KNOB),
            limits=keyed(self.limits, "limits"),
            log=resolve(self.log, columns, "log"),
            integers=resolve(self.integers, columns, "integers"),
            fixed=resolve(self.fixed, columns, "fixed"),
            causes=resolve(self.causes, columns, "cause"),
            not_causes=resolve(self.not_causes, columns, "not a cause"),
        )
        knobs = {*own.bounds, *own.choices}
        for clash, message in (
            (set(own.causes) & set(own.not_causes), "is given both as a cause and as not one"),
            (knobs & set(own.fixed), "is fixed, so it cannot have bounds or choices"),
            (
                set(own.goals) & {*knobs, *own.causes},
                "is the target, so it cannot be set or be its own cause",
            ),
            (set(own.limits) & knobs, "can be set, so give its limits as its bounds"),
        ):
            if clash:
                raise InputError(f"'{min(clash)}' {message}")
        return own


def checked_goals(target: str | Mapping[str, Any], goal: Any) -> dict[str, str | float]:
    if isinstance(target, Mapping) and (goal is not None or not target):
        raise InputError("give one target and its goal, or else a dict of targets and their goals")
    goals: dict[str, str | float] = {}
    for name, given in (target if isinstance(target, Mapping) else {target: goal}).items():
        if not is_number(given) and str(given).lower() not in _GOALS:
            raise InputError(f"the goal is 'min' or 'max' or a value to reach, not {given!r:.60}")
        goals[str(name)] = float(given) if is_number(given) else _GOALS[str(given).lower()]
    return goals


def checked_ranges(ranges: Mapping[str, Any] | None, where: str) -> dict[str, Range]:
    checked = {}
    for name, pair in (ranges or {}).items():
        try:
            low, high = (None if each is None else float(each) for each in pair)
        except (TypeError, ValueError):
            raise InputError(f"{where}: '{name}' needs a low and a high number, not {pair!r:.60}") from None
        if low is not None and high is not None and not low <= high:
            raise InputError(f"{where}: '{name}' would run from {low:g} to {high:g}; give the low end first")
        checked[str(name)] = low, high
    return checked


def checked_choices(choices: Mapping[str, Any] | None) -> dict[str, list[Value]]:
    checked = {}
    for name, given in (choices or {}).items():
        listed = [] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
        listed = [each.item() if isinstance(each, np.generic) else each for each in listed]
        if not 0 < len(listed) <= MAX_CHOICES or not all(
            is_number(each) or isinstance(each, str | bool) for each in listed
        ):
            raise InputError(
                f"choices: '{name}' needs a list of 1 to {MAX_CHOICES:,} words or numbers, not {given!r:.60}"
            )
        checked[str(name)] = (
            sorted(listed, key=str) if isinstance(given, set) else list(dict.fromkeys(listed))
        )
    return checked


def checked_costs(costs: Mapping[str, Any] | None) -> dict[str, Price]:
    for name, price in (costs or {}).items():
        prices = price.values() if isinstance(price, Mapping) else [price]
        if not all(is_number(each) and each >= 0 for each in prices):
            raise InputError(
                f"costs: '{name}' needs a price of 0 or more, or one for each choice, not {price!r:.60}"
            )
    return dict(costs or {})


def as_list(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else [str(each) for each in given]


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
