"""A user's table and options are checked here, and turned into a dataset and an intervention space."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from proctor import InputError
from proctor.apps.causal.data.columns import (
    INTERVENED,
    Variable,
    collinear,
    counted,
    interventions,
    resolve,
    variables_of,
)
from proctor.apps.causal.data.dataset import STEPS, Array, Dataset, Flags, InterventionSpace
from proctor.apps.causal.data.imputation import filled
from proctor.extend import Table, find_name, rows_named

MAX_VARIABLES = 200
ROWS_USED = 30_000
FEWEST_ROWS = 8
Bounds = Mapping[str, tuple[float | None, float | None]]


@dataclass(frozen=True)
class SuggestOptions:
    """The user's options for `suggest`. `sign` is 1 to lower the target, and −1 to raise it."""

    target: str
    sign: int
    bounds: Bounds
    fixed: Sequence[str]
    causes: Sequence[str]
    not_causes: Sequence[str]
    at_most: int | None

    def spelled_as(self, columns: Sequence[str]) -> "SuggestOptions":
        (target,) = resolve([self.target], columns, "target")
        bounds = dict(zip(resolve(self.bounds, columns, "bounds"), self.bounds.values(), strict=True))
        fixed = resolve(self.fixed, columns, "fixed")
        causes = resolve(self.causes, columns, "cause")
        not_causes = resolve(self.not_causes, columns, "not a cause")
        for clash, message in (
            (set(causes) & set(not_causes), "is given both as a cause and as not one"),
            (set(bounds) & set(fixed), "is fixed, so it cannot have bounds"),
            ({target} & {*bounds, *causes}, "is the target, so it cannot be set or be its own cause"),
        ):
            if clash:
                raise InputError(f"'{min(clash)}' {message}")
        return SuggestOptions(target, self.sign, bounds, fixed, causes, not_causes, self.at_most)


@dataclass(frozen=True)
class PreparedData:
    """A table that is ready to analyse. Its target's sign is such that lower is better."""

    options: SuggestOptions
    variables: Sequence[Variable]
    dataset: Dataset
    space: InterventionSpace
    known: Array
    notes: list[str]


def prepare(table: Table, options: SuggestOptions, rng: np.random.Generator) -> PreparedData:
    """Clean the table. Rows and columns are sorted, so that their order in the table changes nothing."""
    frame = table.frame
    notes = list(table.notes)
    if repeated := [name for name, count in Counter(frame.columns).items() if count > 1]:
        raise InputError(f"{table.source}: two columns are called '{repeated[0]}'; rename one")
    intervened = find_name(INTERVENED, frame.columns)
    columns = [name for name in frame.columns if name != intervened]
    options = options.spelled_as(columns)
    set_in = interventions(frame[intervened], columns, table.source) if intervened else {}
    usable = _usable_rows(table, options.target, set_in, notes)
    frame = frame if usable.all() else frame[usable]
    named = {options.target, *options.bounds, *options.causes, *set_in}
    variables = [
        variable
        for name in columns
        for variable in variables_of(
            frame[name], table.decimal, [] if name == options.target else notes, named=name in named
        )
    ]
    _check_size(table.source, variables, options)
    places = {name: place for place, name in enumerate(columns)}
    variables.sort(key=lambda each: (each.column.casefold(), each.category))
    values = np.column_stack([each.values for each in variables])
    was_set = np.column_stack([set_in.get(each.column, ~usable)[usable] for each in variables])
    target = [each.column for each in variables].index(options.target)
    values[:, target] *= options.sign
    ranges = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
    dataset = filled(_subsampled(Dataset(values, was_set, target), rng, notes), variables, rng, notes)
    kept = _independent(variables, dataset, named, places, notes)
    choices = np.array([_choices(variables[at], ranges[0][at], ranges[1][at], options) for at in kept])
    variables = [replace(variables[at], values=np.empty(0)) for at in kept]
    target = kept.index(target)
    _check_size(table.source, variables, options)
    if np.isnan(choices).all():
        raise InputError(f"{table.source}: no column is left that can be set")
    dataset = Dataset(dataset.values[:, kept], dataset.was_set[:, kept], target)
    if len(dataset.values) < (wanted := max(30, 3 * len(kept))):
        notes.append(
            f"Too little data: {len(dataset.values)} rows for {len(kept)} variables, where {wanted} are "
            "wanted. Take the causes as guesses, and the experiments as a way to learn."
        )
    settable = int((~np.isnan(choices[:, 0])).sum())
    space = InterventionSpace(choices, min(options.at_most or settable, settable))
    return PreparedData(options, variables, dataset, space, _known(variables, target, options), notes)


def _usable_rows(table: Table, target: str, set_in: Mapping[str, Flags], notes: list[str]) -> Flags:
    own: list[str] = []
    found = variables_of(table.frame[target], table.decimal, own, named=True) if len(table.frame) > 1 else []
    if len(table.frame) >= FEWEST_ROWS and (len(found) != 1 or found[0].category):
        reason = own[-1].removeprefix(f"{target}: ").partition(". ")[0].partition(", so")[0]
        raise InputError(f"{table.source}: the target '{target}' {reason}; it must be a number that varies")
    usable = ~np.isnan(found[0].values) if found else np.ones(len(table.frame), bool)
    notes += own
    if not usable.all():
        notes.append(f"{target}: has no value in {rows_named(list(table.frame.index[~usable]))}. Left out.")
    if target in set_in:
        rows = rows_named(list(table.frame.index[set_in[target]]))
        notes.append(f"{target}: was itself set in {rows}. Left out.")
        usable &= ~set_in[target]
    if usable.sum() < FEWEST_ROWS:
        have = counted(int(usable.sum()), "row")
        raise InputError(
            f"{table.source}: too little data: {have} with a result, and {FEWEST_ROWS} are needed"
        )
    return usable


def _check_size(source: str, variables: Sequence[Variable], options: SuggestOptions) -> None:
    if options.target not in (each.column for each in variables):
        raise InputError(
            f"{source}: the target '{options.target}' does not vary in the rows that can be used"
        )
    if len(variables) < 2:
        raise InputError(f"{source}: has no column of varying numbers beside the target")
    if len(variables) > MAX_VARIABLES:
        raise InputError(f"{source}: has {len(variables)} variables, and the limit is {MAX_VARIABLES}")


def _subsampled(dataset: Dataset, rng: np.random.Generator, notes: list[str]) -> Dataset:
    """Sort the rows, and sample them if they are too many: experiments first, then the fewest gaps."""
    values = np.delete(dataset.values, dataset.target, axis=1)
    key = np.nan_to_num(values) @ (rng.random(values.shape[1]) / np.nanstd(values, axis=0))
    order = np.lexsort([dataset.values[:, dataset.target], dataset.was_set.sum(axis=1), key.round(9)])
    if len(order) > ROWS_USED:
        notes.append(
            f"Of {len(order):,} rows, a sample of {ROWS_USED:,} was used, with the experiments first."
        )
        order = rng.permutation(order)
        order = order[np.lexsort([np.isnan(values).sum(axis=1)[order], ~dataset.is_experiment[order]])]
    return dataset.rows(order[:ROWS_USED])


def _independent(
    variables: Sequence[Variable],
    dataset: Dataset,
    named: set[str],
    places: Mapping[str, int],
    notes: list[str],
) -> list[int]:
    """Return the variables to keep. Of collinear ones, that is the one named, or else the first."""
    names = [each.column for each in variables]
    values = dataset.values
    target = dataset.target
    others = sorted(set(range(len(names))) - {target}, key=lambda each: places[names[each]])
    reasons = {each: "is constant in the rows used" for each in others if not np.ptp(values[:, each])}
    scores = (values - values.mean(axis=0)) / values.std(axis=0).clip(min=1e-300)
    for each in np.flatnonzero(np.abs(scores[:, target] @ scores) / len(scores) > 1 - 1e-6).tolist():
        if len(others) > 1 and names[each] not in named:
            reasons[each] = f"is collinear with the target, {names[target]}; name it as a cause if it is one"
    others = [each for each in others if each not in reasons]
    if len(others) > 1:
        candidates = [variables[each] for each in others]
        for place, partners in collinear(candidates, values[:, others], named).items():
            listed = ", ".join(candidates[each].column for each in partners)
            reasons[others[place]] = f"is collinear with {listed}"
    notes += [f"{names[each]}: {reason}. Left out." for each, reason in reasons.items()]
    return [each for each in range(len(names)) if each not in reasons]


def _choices(variable: Variable, least: float, most: float, options: SuggestOptions) -> Array:
    """Return round values between the bounds, or else in the table's range. Whole numbers stay whole."""
    name = variable.column
    if name in (options.target, *options.fixed) or variable.category:
        return np.full(STEPS, np.nan)
    given = options.bounds.get(name, (None, None))
    low = least if given[0] is None else given[0]
    high = most if given[1] is None else given[1]
    if not -math.inf < low <= high < math.inf:
        raise InputError(
            f"bounds: '{name}' would run from {low:g} to {high:g}; give two finite numbers, low first"
        )
    if variable.labels and not {low, high} <= {0, 1}:
        raise InputError(f"bounds: '{name}' is {variable.labels[0]} (0) or {variable.labels[1]} (1)")
    whole = not (np.nan_to_num(variable.values) % 1).any() and not (low % 1 or high % 1)
    digits = 0 if whole or high == low else 2 - math.floor(math.log10(high - low))
    return np.array([low, *np.linspace(low, high, STEPS)[1:-1].round(digits).clip(low, high) + 0.0, high])


def _known(variables: Sequence[Variable], target: int, options: SuggestOptions) -> Array:
    known = np.full((len(variables),) * 2, np.nan)
    for place, variable in enumerate(variables):
        if variable.column in options.causes:
            known[place, target] = 1
            known[target, place] = 0
        elif variable.column in options.not_causes:
            known[place, target] = 0
    return known
