"""This module builds a model one family of rows or columns at a time."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array

from proctor.apps.lp.model.model import Floats, Indices, Model
from proctor.apps.lp.model.rounding import significant
from proctor.apps.lp.model.sampling import pick


class ModelBuilder:
    def __init__(self, *, maximise: bool = False) -> None:
        self.maximise = maximise
        self._rows: list[tuple[str, float, float]] = []
        self._columns: list[tuple[str, float, float, float, bool]] = []
        self._terms: list[tuple[int, int, float]] = []

    def columns(
        self,
        name: str,
        *sets: Sequence[Any],
        cost: ArrayLike = 0.0,
        lower: ArrayLike = 0.0,
        upper: ArrayLike = np.inf,
        integer: bool = False,
    ) -> Indices:
        """Add a family of columns over these index sets, and return their numbers in the sets' shape."""
        shape = tuple(map(len, sets))
        first = len(self._columns)
        numbers = (np.full(shape, each, float).ravel().tolist() for each in (lower, upper, cost))
        for index, least, most, price in zip(product(*sets), *numbers, strict=True):
            self._columns.append((_label(name, index), least, most, price, integer))
        return np.arange(first, len(self._columns)).reshape(shape)

    def row(
        self, name: str, index: Any, terms: Sequence[tuple[ArrayLike, ArrayLike]], sense: str, rhs: Any
    ) -> None:
        """Add a row from (coefficients, columns) pairs. With the sense 'in', `rhs` is a pair of limits."""
        lower, upper = (
            rhs if sense == "in" else (-np.inf if sense == "<=" else rhs, np.inf if sense == ">=" else rhs)
        )
        for coefficients, columns in terms:
            numbers = np.asarray(columns).ravel().tolist()
            values = np.asarray(coefficients).ravel().tolist()
            values = values * len(numbers) if len(values) == 1 else values
            self._terms += [(len(self._rows), *term) for term in zip(numbers, values, strict=True) if term[1]]
        self._rows.append((_label(name, index if isinstance(index, tuple) else (index,)), lower, upper))

    def model(self) -> Model:
        names, lower, upper = zip(*self._rows, *(column[:3] for column in self._columns), strict=True)
        rows, columns, values = zip(*self._terms, strict=True)
        matrix = coo_array((values, (rows, columns)), (len(self._rows), len(self._columns)), float).tocsr()
        matrix.eliminate_zeros()
        return Model(
            names=names,
            lower=np.array(lower, float) + 0.0,
            upper=np.array(upper, float) + 0.0,
            matrix=matrix,
            cost=np.array([column[3] for column in self._columns], float),
            integer=np.array([column[4] for column in self._columns]),
            maximise=self.maximise,
        )


def random_data(
    rng: np.random.Generator, typical: ArrayLike, *shape: int, spread: float | None = None
) -> Floats:
    """Draw positive data around a typical value. It is mostly varied, but may have one or a few values."""
    spread = pick(rng, [0.0, 0.1, 0.3, 0.6, 1.0], [0.15, 0.2, 0.3, 0.25, 0.1]) if spread is None else spread
    noise = rng.normal(size=shape)
    if rng.random() < 0.25:
        noise = noise.round()
    return significant(
        np.asarray(typical * np.exp(spread * noise)), pick(rng, [1, 2, 3, 4], [0.15, 0.45, 0.3, 0.1])
    )


def rounded(values: ArrayLike, digits: int = 3) -> Floats:
    return significant(np.asarray(values, float), digits)


def scale(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw a number log-uniformly between 10^low and 10^high."""
    return float(10 ** rng.uniform(low, high))


def _label(name: str, index: tuple[Any, ...]) -> str:
    return f"{name}({','.join(map(str, index))})" if index else name
