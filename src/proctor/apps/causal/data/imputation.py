"""Rows with gaps are left out where they can be spared, and are otherwise imputed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from proctor.apps.causal.data.columns import Variable, counted
from proctor.apps.causal.data.dataset import Array, Dataset

_SPARED = 0.2
_PASSES = 25


def filled(
    dataset: Dataset,
    variables: Sequence[Variable],
    outcomes: Sequence[int],
    rng: np.random.Generator,
    notes: list[str],
) -> Dataset:
    """Fill the gaps, other than those in `outcomes`.

    Observations with gaps are left out if they are at most a fifth of the rows. Experiments never are.
    """
    is_outcome = np.isin(np.arange(dataset.size), outcomes)
    gaps = np.isnan(dataset.values) & ~is_outcome
    if not gaps.any():
        return dataset
    holed = gaps.any(axis=1) & ~dataset.is_experiment
    spared = holed & (holed.mean() <= _SPARED)
    for variable, own in zip(variables, gaps.T, strict=True):
        fates = {
            "left out": int((own & spared).sum()),
            "filled in from the other columns": int((own & ~spared).sum()),
        }
        if told := [f"{counted(count, 'row')} {fate}" for fate, count in fates.items() if count]:
            notes.append(f"{variable.column}: has gaps; {', and '.join(told)}.")
    dataset = dataset.rows(~spared)
    values = dataset.values.copy()
    for place in dataset.categories:
        own = np.isnan(values[:, place])
        values[own, place] = rng.choice(values[~own, place], own.sum())
    return replace(dataset, values=np.where(is_outcome, values, _imputed(values, rng)))


def _imputed(values: Array, rng: np.random.Generator) -> Array:
    """Fill the gaps by Gibbs draws from a joint normal. Unlike means, draws keep partial correlations."""
    gaps = np.isnan(values)
    centre = np.nanmean(values, axis=0)
    unit = np.nanstd(values, axis=0).clip(min=1e-150)
    scores = np.nan_to_num((values - centre) / unit)
    for _ in range(_PASSES):
        ridge = np.eye(len(unit)) * len(unit) / len(scores) ** 2
        precision = np.linalg.inv(scores.T @ scores / len(scores) + ridge)
        for column in np.flatnonzero(gaps.any(axis=0)):
            rows = gaps[:, column]
            own = precision[column, column]
            noise = rng.standard_normal(rows.sum()) / own**0.5
            scores[rows, column] += noise - scores[rows] @ precision[column] / own
    return np.where(gaps, centre + unit * scores, values)
