"""This module defines what Proctor needs of a modelling tool, and assembles a model from a tool's lines."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from scipy.sparse import csr_array

from proctor.apps.lp.formats.source_text import Parsed, check_rows
from proctor.apps.lp.model.model import Model
from proctor.apps.lp.model.nonlinear import Nonlinear, OrderedSet


class Adapter(Protocol):
    parsed: Parsed

    def write(self, edited: Model) -> None:
        """Make the tool's own model equal to an edited copy of the one that was read."""


class Line(NamedTuple):
    """This is a row or a column. None is an infinite limit, and terms go by their columns' keys."""

    name: str
    lower: float | None
    upper: float | None
    terms: Sequence[tuple[Hashable, float]] = ()
    integer: bool = False
    is_semicontinuous: bool = False
    condition: tuple[Hashable, int] | None = None


@dataclass
class Lines:
    rows: list[Line] = field(default_factory=list)
    columns: dict[Hashable, Line] = field(default_factory=dict)
    sets: list[tuple[str, int, Sequence[Hashable]]] = field(default_factory=list)
    products: list[tuple[Hashable, Hashable, float]] = field(default_factory=list)

    def parsed(self, costs: Iterable[tuple[Hashable, float]], offset: float, *, maximise: bool) -> Parsed:
        rows = self.rows
        check_rows(len(rows))
        places = {key: place for place, key in enumerate(self.columns)}
        lines = [*rows, *self.columns.values()]
        owners = np.repeat(np.arange(len(rows)), [len(row.terms) for row in rows])
        entries = np.reshape([(places[key], value) for row in rows for key, value in row.terms], (-1, 2))
        matrix = csr_array(
            (entries[:, 1], (owners, entries[:, 0].astype(int))), (len(rows), len(places)), float
        )
        matrix.eliminate_zeros()
        cost = np.zeros(len(places))
        for key, value in costs:
            cost[places[key]] += value
        model = Model(
            names=tuple(line.name for line in lines),
            lower=np.array([-np.inf if line.lower is None else line.lower for line in lines], float),
            upper=np.array([np.inf if line.upper is None else line.upper for line in lines], float),
            matrix=matrix,
            cost=cost,
            integer=np.array([line.integer for line in self.columns.values()], bool),
            offset=float(offset),
            maximise=maximise,
        )
        return Parsed(model, self._nonlinear(places))

    def _nonlinear(self, places: Mapping[Hashable, int]) -> Nonlinear:
        products: dict[tuple[int, int], float] = {}
        for first, second, value in self.products:
            pair = places[first], places[second]
            products[pair] = products.get(pair, 0.0) + value
        return Nonlinear(
            products,
            {
                row: (places[line.condition[0]], line.condition[1])
                for row, line in enumerate(self.rows)
                if line.condition
            },
            tuple(
                OrderedSet(name, order, tuple(places[key] for key in keys)) for name, order, keys in self.sets
            ),
            tuple(places[key] for key, line in self.columns.items() if line.is_semicontinuous),
        )


def finite_or_none(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def sense_and_rhs(lower: float, upper: float) -> tuple[str, float]:
    """State a row's limits as `<`, `>` or `=` a number. A row with no limits is at most infinity."""
    if lower == upper:
        return "=", lower
    return (">", lower) if np.isfinite(lower) else ("<", upper)


def limits_of(sense: str, rhs: float) -> tuple[float | None, float | None]:
    return None if sense[0] == "<" else rhs, None if sense[0] == ">" else rhs
