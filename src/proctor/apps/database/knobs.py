"""A knob is a setting that may be tuned. The search sees the knobs as coordinates of the unit cube."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from proctor import InputError
from proctor.extend import did_you_mean

Setting: TypeAlias = Mapping[str, float]
"""A setting holds each knob's value, in its own unit."""
Point: TypeAlias = NDArray[np.float64]
_UNITS: Mapping[str, Mapping[str, float]] = {
    "kB": {"kb": 1, "mb": 2**10, "gb": 2**20, "tb": 2**30},
    "MB": {"mb": 1, "gb": 2**10},
    "s": {"ms": 1e-3, "s": 1, "min": 60},
}
_SWITCH = {"on": 1, "true": 1, "off": 0, "false": 0}


@dataclass(frozen=True)
class Knob:
    """A knob takes whole numbers on a log scale. Going from `low` to `high` costs `price` in reward.

    No value above `ceiling` is tried or advised, whatever the bounds.
    """

    name: str
    low: float
    high: float
    unit: str = ""
    price: float = 0.0
    ceiling: float = math.inf

    def from_unit(self, place: float) -> float:
        first, last = self._ends
        return min(self.high, max(self.low, round(math.exp(first + (last - first) * place) - 1)))

    def to_unit(self, value: float) -> float:
        """Map a value to [0, 1]. A timeout of zero means none, and so counts as the longest."""
        first, last = self._ends
        value = self.high if self.unit == "s" and not value else min(self.high, max(self.low, value))
        return (math.log1p(value) - first) / (last - first)

    def parsed(self, given: float | str) -> float:
        word = str(given).strip().lower()
        units = {"": 1, **_UNITS.get(self.unit, {})}
        found = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?([a-z]*)", str(_SWITCH.get(word, word)))
        if not found or found[2] not in units:
            raise InputError(f"{self.name}: {given!r:.40} is not a value such as {self.shown(self.high)}")
        value = float(found[1]) * units[found[2]]
        return value if self.unit == "s" else round(value)

    def shown(self, value: float) -> str:
        if self.unit == "switch" or (self.unit and not value):
            return "on" if value else "off"
        return f"{value:.10g}{self.unit}"

    @property
    def _ends(self) -> tuple[float, float]:
        return math.log(self.low + 0.5), math.log(self.high + 1.5)


def narrowed(knobs: Sequence[Knob], bounds: Mapping[str, tuple[float | str, float | str]]) -> list[Knob]:
    found = {knob.name: knob for knob in knobs}
    for name, ends in bounds.items():
        knob = named(knobs, name)
        low, high = map(knob.parsed, ends)
        if not knob.low <= low <= high <= knob.high:
            raise InputError(
                f"{name}: bounds must lie from {knob.shown(knob.low)} to {knob.shown(knob.high)}"
            )
        if low > knob.ceiling:
            raise InputError(
                f"{name}: the server is not known to bear more than {knob.shown(knob.ceiling)}; "
                "lower the bounds, or give its memory with --memory"
            )
        found[knob.name] = replace(knob, low=low, high=high)
    return [replace(knob, high=min(knob.high, knob.ceiling)) for knob in found.values()]


def named(knobs: Sequence[Knob], name: str) -> Knob:
    known = {knob.name: knob for knob in knobs}
    if (key := name.strip().lower().replace("-", "_")) not in known:
        raise InputError(f"there is no knob '{name}'; {did_you_mean(name, known)}")
    return known[key]


def setting_at(knobs: Sequence[Knob], point: Point) -> dict[str, float]:
    return {knob.name: knob.from_unit(place) for knob, place in zip(knobs, point.tolist(), strict=True)}


def point_of(knobs: Sequence[Knob], setting: Setting) -> Point:
    return np.array([knob.to_unit(setting[knob.name]) for knob in knobs])
