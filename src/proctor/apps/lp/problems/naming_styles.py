"""This module rewrites a model as different people and tools would have written it."""

import re
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import sparse

from proctor.apps.lp.model.model import AT_LEAST, AT_MOST, Change, Edit, Indices, Model
from proctor.apps.lp.model.rounding import significant
from proctor.apps.lp.model.sampling import pick

NAMINGS = {"indexed": 0.4, "joined": 0.15, "coded": 0.2, "numbered": 0.15, "opaque": 0.1}


def reformulated(model: Model, rng: Generator) -> Model:
    """Vary a model's algebra, with intended outliers, bounds written as rows, and rescaled rows."""
    if rng.random() < 0.4:
        model = _with_outliers(model, rng)
    if rng.random() < 0.15:
        model = _bounds_as_rows(model)
    return _rescaled(model, rng) if rng.random() < 0.5 else model


def anonymised(model: Model, rng: Generator, naming: str) -> tuple[Model, Indices]:
    """Shuffle and rename a model so that positions reveal nothing. Also return each row's old position."""
    rows = rng.permutation(np.flatnonzero(np.diff(model.matrix.indptr)))
    model = model.select(rows, rng.permutation(model.columns))
    return replace(model, names=_renamed(model, rng, naming)), rows


def _families(names: tuple[str, ...]) -> Indices:
    return np.unique([name.partition("(")[0] for name in names], return_inverse=True)[1]


def _with_outliers(model: Model, rng: Generator) -> Model:
    """Add outliers that are intended, as real models have. Otherwise every outlier would be the fault."""
    outliers = []
    for _ in range(rng.integers(1, 3 + model.rows // 12)):
        factor = pick(rng, [2, 0.5, 10, 0.1, 10 ** rng.uniform(-1, 1)], [1, 1, 0.5, 0.5, 4])
        if rng.random() < 0.5:
            entry = int(rng.integers(model.matrix.nnz))
            new = float(f"{model.matrix.data[entry] * factor:.3g}")
            outliers.append(
                Edit("coefficient", int(model.entry_rows()[entry]), new, int(model.matrix.indices[entry]))
            )
            continue
        line = int(rng.integers(model.rows) if rng.random() < 0.7 else rng.integers(len(model.names)))
        lower, upper = model.limits(line)
        old = upper if np.isfinite(upper) else lower
        if np.isfinite(old) and (lower == upper or np.isinf([lower, upper]).any() or lower == 0):
            change: Change = "both" if lower == upper else "upper" if np.isfinite(upper) else "lower"
            outliers.append(Edit(change, line, float(f"{old * factor:.3g}")))
    return model.edited(outliers)


def _bounds_as_rows(model: Model) -> Model:
    moved = model.rows + np.flatnonzero(np.isfinite(model.upper[model.rows :]) & ~model.integer)
    return model.edited(Edit("upper", line, np.inf) for line in moved.tolist()).with_rows(
        [f"max_{model.names[line]}" for line in moved],
        sparse.eye_array(model.columns, format="csr")[moved - model.rows],
        np.full(len(moved), -np.inf),
        model.upper[moved],
    )


def _rescaled(model: Model, rng: Generator) -> Model:
    """Negate or change the units of whole families of rows, or write every inequality the same way round."""
    families = _families(model.names[: model.rows])
    senses = model.senses()[: model.rows]
    factors = rng.choice([1, -1, 100, 0.001], families.max() + 1, p=[0.55, 0.35, 0.05, 0.05])[families]
    if rng.random() < 0.3:
        factors = np.where(senses == pick(rng, [AT_LEAST, AT_MOST], [0.8, 0.2]), -1.0, 1.0)
    factors = np.concatenate([factors, np.ones(model.columns)])
    ends = significant(np.stack([model.lower, model.upper]) * factors, 12) + 0.0
    matrix = model.matrix.copy()
    matrix.data = significant(matrix.data * factors[model.entry_rows()], 12)
    return replace(model, lower=ends.min(axis=0), upper=ends.max(axis=0), matrix=matrix)


def _renamed(model: Model, rng: Generator, style: str) -> tuple[str, ...]:
    if style == "indexed":
        return model.names
    if style == "joined":
        return tuple(re.sub(r"[(,]", "_", name).rstrip(")") for name in model.names)
    lines = np.arange(len(model.names))
    if style == "numbered":
        return tuple(f"{'R' if line < model.rows else 'C'}{line:04}" for line in lines)
    letters = ["".join(word) for word in rng.choice(list("ABCDEFGHIJKLMNOPQRSTUVWXYZ"), (len(lines), 5))]
    if style == "coded":
        return tuple(f"{letters[family][:3]}{line:03}" for line, family in enumerate(_families(model.names)))
    return tuple(f"{word}{line}" for line, word in enumerate(letters))
