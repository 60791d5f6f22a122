"""The intervention space is built from the user's options and from what the table shows of each column."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from proctor import InputError
from proctor.apps.causal.data.columns import Variable
from proctor.apps.causal.data.dataset import Array, Flags
from proctor.apps.causal.data.formulas import Formula
from proctor.apps.causal.data.options import Options
from proctor.apps.causal.data.space import Constraint, InterventionSpace

FEW_ROWS = 30
_DECADES = 1000.0
_LINKED = 0.35


@dataclass(frozen=True)
class _Knob:
    low: float
    high: float
    levels: Array | None = None
    whole: bool = False


def spans_decades(values: Array, bounds: tuple[float | None, float | None] = (None, None)) -> bool:
    """Say whether a column is positive, covers decades, and is not spread evenly on a linear scale."""
    present = values[~np.isnan(values)]
    ends = np.append(present, [each for each in bounds if each is not None])
    if not len(ends) or ends.min() <= 0:
        return False
    if None not in bounds and ends.max() >= _DECADES * ends.min():
        return len(present) < 8 or bool(np.quantile(present, 0.25) < 0.1 * ends.max())
    low, high = np.quantile(present, [0.1, 0.9]) if len(present) > 2 else (1, 1)
    return bool(high >= 50 * low and np.median(present) < 0.2 * high)


def log_columns(
    variables: Iterable[Variable],
    formulas: Sequence[Formula],
    options: Options,
    candidates: Mapping[str, Array],
    notes: list[str],
) -> set[str]:
    """Return the columns that the user wants on a log scale, and those that span decades."""
    log = {*options.log}
    for variable in variables:
        name = variable.column
        if variable.labels or name in log or any(name in each.weights for each in formulas):
            continue
        ends = [*options.limits.get(name, ()), options.goals.get(name)]
        aims_below_zero = any(isinstance(each, float) and -np.inf < each <= 0 for each in ends)
        if aims_below_zero or (variable.values <= 0).any():
            continue
        values = candidates.get(name, np.array(options.choices.get(name, variable.values), float))
        if name in options.outcomes:
            # An outcome that closes in on a floor of zero spans a few decades without being a scale.
            values = np.sqrt(values)
        if spans_decades(values, options.bounds.get(name, (None, None))):
            log.add(name)
            notes.append(f"{name}: spans decades, so it is modelled on a log scale.")
    return log


def looks_designed(variables: Sequence[Variable], options: Options) -> bool:
    """Say whether these columns show the marks of having been set: listed levels, or runs at the bounds."""
    marks = []
    for variable in variables:
        values = variable.values
        low, high = options.bounds.get(variable.column, (None, None))
        if (low is not None and (values < low).any()) or (high is not None and (values > high).any()):
            return False
        at_bound = max((values == low).sum(), (values == high).sum()) > 1
        marks.append(at_bound or len(values) < FEW_ROWS or 3 * len(np.unique(values)) <= len(values))
    return any(marks)


def linked(values: Array, observed: Flags) -> Flags:
    """Flag the columns that follow another in observations, so that setting one may cut the other off."""
    rows = values[observed]
    if len(rows) < FEW_ROWS:
        return np.zeros(values.shape[1], bool)
    scores = (rows - rows.mean(axis=0)) / rows.std(axis=0).clip(min=1e-300)
    correlations = np.abs(scores.T @ scores) / len(rows)
    np.fill_diagonal(correlations, 0)
    return np.asarray((correlations > max(_LINKED, 4 / len(rows) ** 0.5)).any(axis=0))


def intervention_space(
    variables: Sequence[Variable],
    settable: Collection[str],
    log: Collection[str],
    formulas: Sequence[Formula],
    options: Options,
    candidates: Mapping[str, Array],
) -> InterventionSpace:
    """Return the space, with nothing yet required. The variables' values are in natural units."""
    knobs = {
        place: _knob(each, options, candidates.get(each.column), formulas)
        for place, each in enumerate(variables)
        if each.column in settable
    }
    ends = np.full((2, len(variables)), np.nan)
    for place, knob in knobs.items():
        ends[:, place] = knob.low, knob.high
    logged = tuple(place for place, each in enumerate(variables) if each.column in log)
    for place in logged:
        own = variables[place]
        if own.labels or np.nanmin([*own.values, ends[0, place], 1]) <= 0:
            raise InputError(
                f"log: '{own.column}' must be a number above zero, in every row and in its bounds"
            )
        ends[:, place] = np.log10(ends[:, place])
    space = InterventionSpace(
        ends[0],
        ends[1],
        min(options.at_most or len(knobs), len(knobs)),
        log=logged,
        integers=tuple(place for place, knob in knobs.items() if knob.whole),
        levels={place: knob.levels for place, knob in knobs.items() if knob.levels is not None},
    )
    weights = [
        np.array([each.weights.get(variable.column, 0.0) for variable in variables]) for each in formulas
    ]
    constraints = (Constraint(own, each.low, each.high) for own, each in zip(weights, formulas, strict=True))
    return replace(space, constraints=tuple(constraints))


def _knob(
    variable: Variable, options: Options, candidates: Array | None, formulas: Sequence[Formula]
) -> _Knob:
    """Return where a variable may be set: as the user says, or else within its range in the table."""
    name = variable.column
    low, high = options.bounds.get(name, (None, None))
    listed = options.choices.get(name)
    if variable.labels or listed or candidates is not None:
        if listed:
            levels = (
                np.arange(len(listed), dtype=float) if variable.labels else np.sort(np.array(listed, float))
            )
        else:
            levels = (
                np.arange(len(variable.labels), dtype=float) if candidates is None else np.unique(candidates)
            )
        if name in options.bounds and len(variable.labels) > 2:
            raise InputError(f"bounds: '{name}' is a category, so list its choices")
        levels = levels[
            (levels >= (-np.inf if low is None else low)) & (levels <= (np.inf if high is None else high))
        ]
        if not len(levels):
            raise InputError(f"bounds: '{name}' has no value within its bounds")
        return _Knob(levels[0], levels[-1], levels)
    present = variable.values[~np.isnan(variable.values)]
    if not len(present) and None in (low, high):
        raise InputError(f"'{name}' has no values in the table yet, so give both of its bounds")
    low = present.min() if low is None else low
    high = present.max() if high is None else high
    if not -np.inf < low <= high < np.inf:
        raise InputError(
            f"bounds: '{name}' would run from {low:g} to {high:g}; give two finite numbers, low first"
        )
    if name in options.integers:
        if np.ceil(low) > np.floor(high):
            raise InputError(f"integers: '{name}' has no whole number within its bounds")
        return _Knob(np.ceil(low), np.floor(high), whole=True)
    # A few whole numbers in a short range may be only the corners of a continuous one.
    shown = len(np.unique(present)) > 2 or name not in options.bounds
    fractions = [
        number % 1
        for each in formulas
        if name in each.weights and each.low == each.high
        for number in (each.low, *each.weights.values())
    ]
    return _Knob(
        low, high, whole=shown and not (present % 1).any() and not any([low % 1, high % 1, *fractions])
    )
