"""The cautions tell the user where the advice is weak, and which results deserve a second look."""

from collections.abc import Iterator

import numpy as np

from proctor.apps.causal.api.analysis import FEWEST_RESULTS, Analysis
from proctor.apps.causal.data.dataset import Setting

_COLLINEAR = 0.995
_FEWEST_TO_JUDGE = 8
_FAR = 3.0
"""A result is an outlier if it is this many times the range of all the others away from them."""


def cautions(analysis: Analysis, best: Setting, *, exhausted: bool) -> list[str]:
    notes = ["No more different experiments are allowed."] if exhausted else []
    if not analysis.models:
        return [
            *notes,
            f"The suggestions fill the space, until {FEWEST_RESULTS} runs have results that differ.",
        ]
    dataset = analysis.models[0].dataset
    if len(dataset.values) < (wanted := max(30, 3 * dataset.size)):
        notes.append(f"Too little data to be sure of the causes: {wanted} rows are wanted.")
    notes += [*_outliers(analysis), *_collinear_pairs(analysis)]
    if unconfirmed := analysis.unconfirmed(best):
        notes.append(
            f"No experiment has yet confirmed the effect of {', '.join(unconfirmed)}. Something unrecorded "
            "may explain it, so the intervals allow for no effect, and the suggestions test it first."
        )
    notes += _broken_limits(analysis, best)
    if np.isnan(best).all():
        notes.append("No setting is yet believed to help, so the suggestions are for learning.")
    return notes


def _outliers(analysis: Analysis) -> Iterator[str]:
    """Name a lone extreme result. It may be a discovery or a slip of the hand, so it is still believed."""
    for name, place, measured in zip(analysis.names, analysis.places, analysis.measured, strict=True):
        results = np.sort(measured[~np.isnan(measured)])
        if len(np.unique(results)) < _FEWEST_TO_JUDGE:
            continue
        for extreme, nearest, farthest in (results[[0, 1, -1]], results[[-1, -2, 0]]):
            if abs(extreme - nearest) > _FAR * abs(nearest - farthest):
                value = 10**extreme if place in analysis.space.log else extreme
                yield f"{name}: {value:g} is far from every other result, and sways the advice. Check it."


def _collinear_pairs(analysis: Analysis) -> Iterator[str]:
    model = analysis.models[0]
    values = model.dataset.values
    scores = (values - values.mean(axis=0)) / values.std(axis=0).clip(min=1e-300)
    correlations = np.abs(scores.T @ scores) / len(scores)
    for pair in np.argwhere(np.triu(correlations, 1) > _COLLINEAR):
        tied = any(each.weights[pair].all() for each in analysis.space.constraints)
        if not tied and not np.isin(pair, analysis.places).any() and model.parents[pair].max() > 0.3:
            both = " and ".join(analysis.prepared.names(pair))
            yield f"{both}: are nearly collinear. Set one alone to tell them apart."


def _broken_limits(analysis: Analysis, best: Setting) -> Iterator[str]:
    for name, (low, high) in analysis.prepared.options.limits.items():
        expected = analysis.intervals(best[None], analysis.names.index(name))[0, 0]
        if (low is not None and expected < low) or (high is not None and expected > high):
            yield f"{name}: no setting is yet known to keep it within its limits, and `best` does not."
