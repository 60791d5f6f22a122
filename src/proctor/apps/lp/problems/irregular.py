"""This module generates irregular models: a random core of activities and constraints, repeated over time.

Industrial models look like this. Their rows have few true siblings, their data spans many powers of ten, and
most of their equalities define one column in terms of others.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from proctor.apps.lp.model.model import Flags, Floats, Indices, Model
from proctor.apps.lp.model.sampling import pick
from proctor.apps.lp.problems.model_builder import ModelBuilder, random_data, rounded, scale

_ACTIVITIES = ("buy", "run", "feed", "cut", "mix", "burn", "hold", "sell")
_CONSTRAINTS = (
    "limit", "yield", "quota", "ratio", "spec", "load", "need", "pool", "cap", "floor", "split", "use",
)  # fmt: skip


@dataclass(frozen=True)
class _Template:
    """A template is one row of the core. A `lagged` term refers to the period before."""

    name: str
    member: int
    sense: str
    columns: Indices
    coefficients: Floats
    lagged: Flags
    homogeneous: bool


def irregular(rng: Generator, breadth: int = 1) -> Model:
    """Generate an irregular model. `breadth` multiplies the largest size of a family."""
    periods = pick(rng, [1, 1, 2, 3, 4, 6])
    builder = ModelBuilder()
    size = scale(rng, 0, 3.5)
    families = rng.permutation(_ACTIVITIES)[: rng.integers(2, 6)]
    blocks = [
        _activities(builder, rng, str(name), periods, size * scale(rng, -1, 1), breadth) for name in families
    ]
    numbers, point = (np.hstack(parts) for parts in zip(*blocks, strict=True))
    family_of = np.repeat(np.arange(len(blocks)), [block.shape[1] for block, _ in blocks])
    names = rng.permutation(_CONSTRAINTS)[: rng.integers(3, 11 if periods < 3 else 7)]
    for name in names:
        templates = _constraints(rng, str(name), family_of, periods, breadth)
        _write(builder, rng, templates, numbers, point)
    return builder.model()


def _activities(
    builder: ModelBuilder, rng: Generator, name: str, periods: int, size: float, breadth: int
) -> tuple[Indices, Floats]:
    """Add a family of columns, [periods, members], and return values that every row will allow."""
    members = int(rng.integers(1, 3 + 12 * breadth // periods))
    point = random_data(rng, random_data(rng, size, members, spread=0.8), periods, members, spread=0.15)
    point *= rng.random(members) < 0.85
    lower = np.zeros(point.shape)
    upper = np.full(point.shape, np.inf)
    some = rng.random(members) < pick(rng, [0.4, 1.0])
    style = pick(rng, ["none", "same", "own", "both", "fixed", "free"], [0.45, 0.15, 0.2, 0.1, 0.05, 0.05])
    if style == "same":
        upper[:, some] = rounded(max(point.max(), size) * 1.6, 1)
    elif style in ("own", "both"):
        upper[:, some] = rounded(np.maximum(point.max(axis=0), size / 10) * rng.uniform(1.1, 3, members), 2)[
            some
        ]
    if style == "both":
        lower[:, some] = rounded(point.min(axis=0) * rng.uniform(0.2, 0.9, members), 2)[some]
    elif style == "fixed":
        lower[:, some] = upper[:, some] = point[:, some]
    elif style == "free":
        lower[:, some] = -np.inf
    cost = random_data(rng, 5, members) * np.where(
        np.isfinite(upper[0]), pick(rng, [-1, 1]), np.isfinite(lower[0])
    )
    return builder.columns(name, range(periods), range(members), cost=cost, lower=lower, upper=upper), point


def _constraints(
    rng: Generator, name: str, family_of: Indices, periods: int, breadth: int
) -> list[_Template]:
    """Make a family of rows, which use the same families of columns and the same kind of data."""
    members = int(rng.integers(1, 3 + 8 * breadth // periods))
    used = rng.permutation(family_of.max() + 1)[: rng.integers(1, 4)]
    sense = pick(rng, ["<=", ">=", "=", "in"], [0.42, 0.23, 0.32, 0.03])
    homogeneous = sense != "in" and rng.random() < (0.65 if sense == "=" else 0.3)
    mixed = rng.random() < 0.25
    lag = rng.random() < 0.4
    parts = []
    for place, family in enumerate(used):
        columns = np.flatnonzero(family_of == family)
        values = _coefficients(rng, members, len(columns)) * (-1 if place and rng.random() < 0.5 else 1)
        parts.append((columns, values, pick(rng, [1, 1, 2, 3, len(columns)]), lag and place == 1))
    templates = []
    for member in range(members):
        picks = [
            rng.permutation(len(columns))[: max(1, count - (rng.random() < 0.25))]
            for columns, _, count, _ in parts
        ]
        templates.append(
            _Template(
                name,
                member,
                pick(rng, ["<=", ">="]) if mixed and sense in ("<=", ">=") else sense,
                np.concatenate([part[0][pick] for part, pick in zip(parts, picks, strict=True)]),
                np.concatenate([part[1][member, pick] for part, pick in zip(parts, picks, strict=True)]),
                np.concatenate(
                    [np.full(len(pick), part[3]) for part, pick in zip(parts, picks, strict=True)]
                ),
                homogeneous != (mixed and sense != "in" and rng.random() < 0.3),
            )
        )
    return templates


def _coefficients(rng: Generator, rows: int, columns: int) -> Floats:
    style = pick(rng, ["unit", "column", "row", "entry", "signed"], [0.4, 0.12, 0.1, 0.3, 0.08])
    if style == "unit":
        return np.ones((rows, columns))
    shape = (1 if style == "column" else rows, 1 if style == "row" else columns)
    values = random_data(rng, scale(rng, -2, 2), *shape, spread=pick(rng, [0.2, 0.6, 1.2, 2.0]))
    signs = rng.choice([-1, 1], shape) if style == "signed" else 1
    return np.broadcast_to(values * signs, (rows, columns))


def _write(
    builder: ModelBuilder, rng: Generator, templates: list[_Template], numbers: Indices, point: Floats
) -> None:
    """Add a family's rows in every period, with right-hand sides that the known point satisfies."""
    periods = np.arange(len(point))[:, None]
    steady = rng.random() < 0.5
    room = pick(rng, [0.03, 0.15, 0.5, 1.5])
    digits = int(rng.integers(2, 5))
    for row in templates:
        when = np.maximum(periods - row.lagged, 0)
        terms = row.coefficients * ((periods >= row.lagged) | row.lagged.all())
        parts = terms * point[when, row.columns]
        activity = parts.sum(axis=1)
        margin = np.abs(parts).sum() / len(point) * room * rng.uniform(0.3, 1)
        limits: list[Any] = [0.0] * len(point)
        levels: Any = [[]] * len(point)
        if row.homogeneous:
            # A column of its own takes up the row's activity, as a product, a stock or a capacity would.
            most = (
                rounded((np.abs(activity).max() * (1 + room) + margin) * 1.1, 2)
                if rng.random() < 0.6
                else np.inf
            )
            levels = builder.columns(f"{row.name}_level", range(len(point)), [row.member], upper=most)
        elif row.sense == "=":
            limits = rounded(activity, 9).tolist()
        else:
            ends = np.tile([activity.min(), activity.max()], (len(point), 1)) if steady else activity[:, None]
            ends = rounded(np.add(ends, [-margin, margin]), digits)
            limits = (ends if row.sense == "in" else ends[:, int(row.sense == "<=")]).tolist()
        sign = -1.0 if activity.sum() >= 0 else 1.0
        for period, columns in enumerate(numbers[when, row.columns]):
            written = [(terms[period], columns), (sign, levels[period])]
            builder.row(row.name, (period, row.member), written, row.sense, limits[period])
