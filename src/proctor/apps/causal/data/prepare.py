"""A user's table and options are checked here, and turned into a dataset and an intervention space."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from proctor import InputError
from proctor.apps.causal.data import knobs
from proctor.apps.causal.data.columns import (
    INTERVENED,
    Variable,
    interventions,
    outcome_of,
    variable_of,
)
from proctor.apps.causal.data.dataset import Array, Dataset, Flags, Setting
from proctor.apps.causal.data.formulas import Formula, parse_constraint
from proctor.apps.causal.data.imputation import filled
from proctor.apps.causal.data.options import Options, is_number
from proctor.apps.causal.data.pool import Pool, described
from proctor.apps.causal.data.relations import relations
from proctor.apps.causal.data.space import InterventionSpace
from proctor.extend import Table, find_name, rows_named

MAX_VARIABLES = 200
ROWS_USED = 30_000
_FEWEST_OBSERVATIONS = 8


@dataclass(frozen=True)
class PreparedData:
    """This table is ready to analyse. The variables keep their natural values, in the table's order."""

    options: Options
    columns: Sequence[str]
    variables: Sequence[Variable]
    dataset: Dataset
    space: InterventionSpace
    pending: Setting
    knobs: Sequence[int]
    """Every run sets these variables, so nothing in the table causes them."""
    derived: Sequence[int]
    """These are computed from other variables, so they get values and are no inputs."""
    candidates: Table | None
    """These are the rows of the space's pool, as the user wrote them."""
    notes: list[str]

    def names(self, places: NDArray[np.intp]) -> list[str]:
        return [self.variables[place].column for place in places.tolist()]

    def place(self, name: str) -> int:
        return [each.column for each in self.variables].index(name)


def prepare(
    table: Table, candidates: Table | None, options: Options, rng: np.random.Generator
) -> PreparedData:
    """Clean the table. Rows and columns are sorted, so that their order in the table changes nothing."""
    return _Preparation(table, candidates, options).result(rng)


class _Preparation:
    """The constructor reads the columns and decides what part each plays, and `result` builds the arrays."""

    def __init__(self, table: Table, candidates: Table | None, options: Options) -> None:
        self.table = table
        self.notes = list(table.notes)
        frame = table.frame.dropna(how="all")
        if repeated := [name for name, count in Counter(frame.columns).items() if count > 1]:
            raise InputError(f"{table.source}: two columns are called '{repeated[0]}'; rename one")
        if candidates:
            frame = described(frame, candidates, options.outcomes)
        started = bool(len(frame))
        self.pool = candidates and Pool.of(candidates, list(frame.columns), options.outcomes, started=started)
        pooled = list(self.pool.knobs) if self.pool else []
        for name in () if started else (*pooled, *options.bounds, *options.choices, *options.outcomes):
            frame = frame if find_name(name, frame.columns) else frame.assign(**{name: np.empty(0)})
        self.frame = frame
        intervened = find_name(INTERVENED, frame.columns)
        self.columns = [name for name in frame.columns if name != intervened]
        self.options = options.spelled_as(self.columns)
        self.set_in = interventions(frame[intervened], self.columns, table.source) if intervened else {}
        self.declared = {*self.options.bounds, *self.options.choices, *self.options.integers, *pooled}
        self.declared -= {*self.options.fixed, *self.options.outcomes}
        self.formulas = self._constraints()
        self.declared.update(name for formula in self.formulas for name in formula.weights)
        self.done = self._completed_rows()
        self.variables = self._variables()
        self.designed = not intervened and self._mark_design()
        self.derived = list[str]()
        self.settable = self._settable()
        self._keep_relations()

    def result(self, rng: np.random.Generator) -> PreparedData:
        variables = sorted(self.variables.values(), key=lambda each: each.column.casefold())
        names = [each.column for each in variables]
        self._check_size()
        pooled = {name: self.pool.read(self.variables[name]) for name in self.pool.knobs} if self.pool else {}
        log = knobs.log_columns(self.variables.values(), self.formulas, self.options, pooled, self.notes)
        space = knobs.intervention_space(variables, self.settable, log, self.formulas, self.options, pooled)
        outcomes = [names.index(name) for name in self.options.outcomes]
        categories = tuple(
            place for place, each in enumerate(variables) if each.labels and place not in outcomes
        )
        was_set = np.column_stack([self._was_set(name) for name in names])
        values = _logged(np.column_stack([each.values for each in variables]), space)
        dataset = _subsampled(Dataset(values, was_set[self.done], outcomes[0], categories), rng, self.notes)
        dataset = filled(dataset, variables, outcomes, rng, self.notes)
        space, always = self._with_required(space, dataset, names)
        candidates = None
        if self.pool:
            rows = self.pool.table.frame
            pool = _logged(
                np.column_stack([pooled.get(name, np.full(len(rows), np.nan)) for name in names]), space
            )
            allowed = space.allows(pool)
            candidates = replace(self.pool.table, frame=rows[allowed])
            space = replace(space, pool=pool[allowed])
        if not len(space.sample(256, rng)):
            listed = "; ".join(each.text for each in self.formulas)
            raise InputError(
                f"no setting within the bounds satisfies the constraints{listed and ': '}{listed}"
            )
        pending = self._pending(variables, was_set[~self.done], space)
        derived = [names.index(name) for name in self.derived]
        columns = list(self.frame.columns)
        return PreparedData(
            self.options, columns, variables, dataset, space, pending, always, derived, candidates, self.notes
        )

    def _constraints(self) -> list[Formula]:
        """Return the constraints on knobs. One on a single column that is only measured becomes a limit."""
        formulas = []
        limits = dict(self.options.limits)
        measured = {*self.options.fixed, *self.options.outcomes}
        if self.declared or self.set_in:
            measured |= {*self.columns} - self.declared - {*self.set_in}
        for formula in (
            each for text in self.options.constraints for each in parse_constraint(text, self.columns)
        ):
            (name, weight), *others = formula.weights.items()
            if not others and name in measured:
                low, high = sorted([formula.low / weight, formula.high / weight])
                before = limits.get(name, (None, None))
                low = low if before[0] is None else max(low, before[0])
                limits[name] = low, high if before[1] is None else min(high, before[1])
            elif unset := formula.weights.keys() & {*self.options.fixed, *self.options.outcomes}:
                raise InputError(f"constraint '{formula.text:.60}': '{min(unset)}' cannot be set")
            else:
                formulas.append(formula)
        self.options = replace(self.options, limits=limits)
        return formulas

    def _completed_rows(self) -> Flags:
        """Flag the rows that have a result. The others are pending."""
        done = np.zeros(len(self.frame), bool)
        for name in self.options.goals:
            done |= ~np.isnan(outcome_of(self.frame[name], self.table, self.notes).values)
        if not done.all():
            rows = rows_named(list(self.frame.index[~done]))
            self.notes.append(f"{', '.join(self.options.goals)}: has no value in {rows}. Taken as pending.")
        for name in self.set_in.keys() & self.options.goals.keys():
            rows = rows_named(list(self.frame.index[self.set_in[name]]))
            self.notes.append(f"{name}: was itself set in {rows}. Left out.")
            done &= ~self.set_in[name]
        return done

    def _variables(self) -> dict[str, Variable]:
        options = self.options
        variables = {}
        for name in self.columns:
            column = self.frame[name]
            if name in options.outcomes:
                outcome = outcome_of(column, self.table, [] if name in options.goals else self.notes)
                variables[name] = replace(outcome, values=outcome.values[self.done])
                continue
            if self.pool and name in self.pool.table.frame and name not in self.pool.knobs:
                continue
            labels = options.choices.get(name, ())
            labels = () if all(map(is_number, labels)) else labels
            if self.pool and name in self.pool.knobs and name not in options.choices:
                labels = self.pool.labels(name)
            named = name in (*self.declared, *options.causes) or (
                name in self.set_in and bool(self.done.any())
            )
            found = variable_of(column[self.done], self.table.decimal, self.notes, named=named, labels=labels)
            if named and (found is None or (self.done.any() and np.isnan(found.values).all())):
                raise InputError(
                    f"{self.table.source}: '{name}' has no usable value in the rows with a result"
                )
            in_formula = any(name in each.weights for each in self.formulas)
            numeric = name in options.integers or in_formula or (name in options.choices and not labels)
            if found and found.labels and numeric:
                raise InputError(
                    f"{self.table.source}: '{name}' must hold numbers, and holds '{found.labels[0]!s:.40}'"
                )
            if found:
                variables[name] = found
        return variables

    def _mark_design(self) -> bool:
        """Return whether the declared columns look designed, in a table with no column `intervened`.

        If they do, and are most of the columns that could be set, they are taken as set in every row.
        """
        free = [name for name in self.variables if name not in (*self.options.fixed, *self.options.outcomes)]
        designed = knobs.looks_designed([self.variables[name] for name in self.declared], self.options)
        if self.pool or (designed and 2 * len(self.declared) > len(free)):
            self.set_in = dict.fromkeys(self.declared, np.ones(len(self.frame), bool))
            note = (
                f"The knobs are taken to have been set in every row. If not, add the column '{INTERVENED}'."
            )
            self.notes += [note] * bool(self.done.any())
        return designed

    def _was_set(self, name: str) -> Flags:
        return self.set_in.get(name, np.zeros(len(self.frame), bool))

    def _settable(self) -> set[str]:
        """Return the columns that may be set. Where every row is an experiment, others are only measured."""
        free = {*self.variables} - {*self.options.fixed, *self.options.outcomes}
        if self.pool:
            if absent := self.declared - {*self.pool.knobs}:
                raise InputError(f"candidates: they have no column '{min(absent)}' that describes them")
            return free & {*self.pool.knobs}
        if not np.any([self._was_set(name) for name in self.columns], axis=0)[self.done].all():
            return free
        if not any(self._was_set(name)[self.done].all() for name in free):
            return free
        for name in sorted(measured := free - self.declared - {*self.set_in}):
            self.notes.append(
                f"{name}: no run set it, so it is taken as measured. Give it bounds if it can be set."
            )
        return free - measured

    def _keep_relations(self) -> None:
        """Turn each relation among knobs into a constraint, and drop a column that only repeats others."""
        named = {*self.declared, *self.set_in, *self.options.causes}
        numeric = [
            name
            for name, each in self.variables.items()
            if not each.labels and name not in self.options.outcomes
        ]
        numeric.sort(key=lambda name: name not in named)
        for target in self.options.outcomes if len(numeric) > 1 else ():
            for name in [each for each in numeric if each not in named]:
                pair = np.array([self.variables[target].values, self.variables[name].values])
                pair = pair[:, ~np.isnan(pair).any(axis=0)]
                if (
                    pair.shape[1] > 4
                    and np.ptp(pair, axis=1).all()
                    and abs(np.corrcoef(pair)[0, 1]) > 1 - 1e-6
                ):
                    self._drop(
                        name, f"is collinear with the target, {target}; name it as a cause if it is one"
                    )
                    numeric.remove(name)
        if len(numeric) < 2 or self.pool:
            return
        for relation in relations({name: self.variables[name].values for name in numeric}):
            formula = relation.formula()
            self._fill_by(formula)
            if not relation.is_mixture and relation.column not in named:
                self._drop(relation.column, f"is collinear with {', '.join(relation.weights)}")
            elif not any(formula.weights.keys() <= each.weights.keys() for each in self.formulas):
                self._constrain(formula)
                self.derived += [relation.column] * (
                    not relation.is_mixture and self.settable >= formula.weights.keys()
                )

    def _fill_by(self, formula: Formula) -> None:
        """Fill each gap that is the only one in its row of a relation."""
        terms = np.array([weight * self.variables[name].values for name, weight in formula.weights.items()])
        alone = np.isnan(terms) & (np.isnan(terms).sum(axis=0) == 1)
        for gaps, (name, weight) in zip(alone, formula.weights.items(), strict=True):
            values = np.where(
                gaps, (formula.low - np.nansum(terms, axis=0)) / weight, self.variables[name].values
            )
            self.variables[name] = replace(self.variables[name], values=values)

    def _constrain(self, formula: Formula) -> None:
        """Keep a relation. Where some of its columns cannot be set, the others keep their range of sums."""
        weights = {name: weight for name, weight in formula.weights.items() if name in self.settable}
        if len(weights) < len(formula.weights):
            sums = sum(weight * self.variables[name].values for name, weight in weights.items())
            formula = Formula(weights, np.nanmin(sums), np.nanmax(sums), formula.text)
        if len(weights) > 1:
            self.formulas.append(formula)
            self.notes.append(f"Every row has {formula.text}, so the suggestions keep to that.")

    def _drop(self, name: str, reason: str) -> None:
        del self.variables[name]
        self.settable.discard(name)
        self.notes.append(f"{name}: {reason}. Left out.")

    def _check_size(self) -> None:
        source = self.table.source
        for name in self.options.goals if not self.declared and not self.set_in else ():
            if self.done.any() and len(np.unique(self.variables[name].values)) == 1:
                raise InputError(
                    f"{source}: the target '{name}' is constant; give the knobs' bounds to explore them"
                )
        if len(self.variables) == len(self.options.outcomes):
            raise InputError(
                f"{source}: has no column of varying numbers beside the target; give bounds or choices"
            )
        if len(self.variables) > MAX_VARIABLES:
            raise InputError(
                f"{source}: has {len(self.variables)} variables, and the limit is {MAX_VARIABLES}"
            )
        if not self.settable:
            raise InputError(f"{source}: no column is left that can be set")

    def _with_required(
        self, space: InterventionSpace, dataset: Dataset, names: Sequence[str]
    ) -> tuple[InterventionSpace, list[int]]:
        """Return the space with the variables that every suggestion sets, and those that every run does."""
        settable = np.isin(names, list(self.settable))
        declared = settable & np.isin(names, list(self.declared))
        tied = np.isin(names, [name for each in self.formulas for name in each.weights]) | (
            settable & bool(self.pool)
        )
        if tied.sum() > space.at_most:
            raise InputError(f"at_most is {space.at_most}, but {tied.sum()} columns must be set together")
        # Under a limit on columns, dwelling on some in every experiment does not make them knobs.
        experiments = dataset.was_set[dataset.is_experiment | (space.at_most < settable.sum())]
        enough = len(experiments) >= min(3, len(dataset.values))
        always = tied | (settable & (experiments.all(axis=0) & enough)) | (declared & self.designed)
        if len(dataset.values) < _FEWEST_OBSERVATIONS:
            always = settable
        wanted = always.copy()
        wanted[declared] |= ~knobs.linked(dataset.values[:, declared], ~dataset.is_experiment)
        required = next(each for each in (wanted, always, tied) if each.sum() <= space.at_most)
        if space.at_most < settable.sum() and required.sum() == space.at_most:
            required = always if always.sum() <= space.at_most else tied
        space = replace(space, required=tuple(np.flatnonzero(required).tolist()))
        return space, np.flatnonzero(always).tolist()

    def _pending(self, variables: Sequence[Variable], was_set: Flags, space: InterventionSpace) -> Setting:
        rows = self.frame[~self.done]
        values = np.column_stack([each.read(rows[each.column], self.table.decimal) for each in variables])
        was_set = (
            was_set | ~was_set.any(axis=1, keepdims=True) | np.isin(np.arange(len(variables)), space.required)
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            settings = _logged(np.where(was_set & ~np.isnan(space.low), values, np.nan), space)
        return settings[np.isfinite(settings).any(axis=1) & ~np.isinf(settings).any(axis=1)]


def _logged(values: Array, space: InterventionSpace) -> Array:
    values[:, list(space.log)] = np.log10(values[:, list(space.log)])
    return values


def _subsampled(dataset: Dataset, rng: np.random.Generator, notes: list[str]) -> Dataset:
    """Sort the rows, and sample them if they are too many: experiments first, then the fewest gaps."""
    if not len(dataset.values):
        return dataset
    values = np.delete(dataset.values, dataset.target, axis=1)
    spread = np.nan_to_num(values).std(axis=0)
    key = np.nan_to_num(values) @ (rng.random(len(spread)) / np.where(spread > 0, spread, np.inf))
    order = np.lexsort([dataset.values[:, dataset.target], dataset.was_set.sum(axis=1), key.round(9)])
    if len(order) > ROWS_USED:
        notes.append(
            f"Of {len(order):,} rows, a sample of {ROWS_USED:,} was used, with the experiments first."
        )
        order = rng.permutation(order)
        order = order[np.lexsort([np.isnan(values).sum(axis=1)[order], ~dataset.is_experiment[order]])]
    return dataset.rows(order[:ROWS_USED])
