"""Rows with gaps: left out where they can be spared, and otherwise filled in."""

from collections.abc import Sequence

import numpy as np

from proctor.apps.causal.data.columns import Variable, counted
from proctor.apps.causal.data.dataset import Array, Records

_SPARED = 0.2
_PASSES = 25


def filled(
    records: Records, variables: Sequence[Variable], rng: np.random.Generator, notes: list[str]
) -> Records:
    """Observations with gaps are left out if they are at most a fifth of the rows. Experiments never are."""
    gaps = np.isnan(records.values)
    holed = gaps.any(axis=1) & ~records.is_experiment
    spared = holed & (holed.mean() <= _SPARED)
    for name, own in {each.column: gaps[:, place] for place, each in enumerate(variables)}.items():
        fates = {
            "left out": int((own & spared).sum()),
            "filled in from the other columns": int((own & ~spared).sum()),
        }
        if told := [f"{counted(count, 'row')} {fate}" for fate, count in fates.items() if count]:
            notes.append(f"{name}: has gaps; {', and '.join(told)}.")
    records = records.rows(~spared)
    return Records(_imputed(records.values, rng), records.was_set, records.target) if gaps.any() else records


def _imputed(values: Array, rng: np.random.Generator) -> Array:
    """Gibbs draws from a joint normal. Unlike means, draws keep the columns' partial correlations."""
    gaps = np.isnan(values)
    centre = np.nanmean(values, axis=0)
    unit = np.nanstd(values, axis=0).clip(min=1e-150)
    scores = np.nan_to_num((values - centre) / unit)
    for _ in range(_PASSES):
        precision = np.linalg.inv(
            scores.T @ scores / len(scores) + np.eye(len(unit)) * len(unit) / len(scores) ** 2
        )
        for column in np.flatnonzero(gaps.any(axis=0)):
            rows = gaps[:, column]
            own = precision[column, column]
            noise = rng.standard_normal(rows.sum()) / own**0.5
            scores[rows, column] += noise - scores[rows] @ precision[column] / own
    return np.where(gaps, centre + unit * scores, values)
