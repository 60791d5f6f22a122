"""An analysis fits a model of each outcome to a prepared table, and puts its answers in the user's terms."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from proctor.apps.causal.acquisition.candidates import CandidateSet
from proctor.apps.causal.acquisition.design import keys, space_filling, unseen
from proctor.apps.causal.acquisition.objective import Goal, Objective, pareto_front
from proctor.apps.causal.api.advice import Experiment, Prediction
from proctor.apps.causal.api.prices import prices
from proctor.apps.causal.data.columns import Value
from proctor.apps.causal.data.dataset import Array, Flags, Setting
from proctor.apps.causal.data.prepare import PreparedData
from proctor.apps.causal.model.fitted_scm import FittedSCM
from proctor.apps.causal.model.structure import GraphPosterior, Knowledge, prior_structure

FEWEST_RESULTS = 5
"""With fewer results than this, suggestions fill the space and nothing is predicted."""
_UNCONFOUNDED = 0.85
"""A cause that no experiment has confirmed has its probability multiplied by this."""
_PROMISING = 0.15
_NEGLIGIBLE = 0.02
"""A run that is expected to gain under this many deviations of the noise is spent on filling the space."""


class Analysis:
    """`models` is empty until every outcome has enough results that differ."""

    def __init__(self, prepared: PreparedData, posterior: GraphPosterior, rng: np.random.Generator) -> None:
        self.prepared = prepared
        self.space = prepared.space
        self.rng = rng
        self.names = prepared.options.outcomes
        self.places = [prepared.place(name) for name in self.names]
        self.goals = [self._goal(name) for name in self.names]
        self.measured = prepared.dataset.values.T[self.places]
        results = [own[~np.isnan(own)] for own in self.measured]
        ready = all(len(own) >= FEWEST_RESULTS and np.ptp(own) > 0 for own in results)
        self.models = [self._fit(place, posterior) for place in self.places] if ready else []

    def choose(self, rank: Callable[[CandidateSet, int], Array], count: int) -> tuple[Setting, Setting]:
        """Return the best setting and a batch of experiments, which fills the space if none is promising."""
        prepared = self.prepared
        dataset = prepared.dataset
        space = self.space
        if prepared.options.costs:
            # A wrong cost is refused now, though a first design does not use it.
            self._prices(space.sample(64, self.rng))
        runs = np.where(np.isnan(space.low), np.nan, dataset.values)
        batch = runs[:0]
        found = None
        if self.models:
            objective = Objective(self.goals, self.measured, self.rng)
            found = CandidateSet.of(
                self.models, objective, space, self.rng, pending=prepared.pending, count=count
            )
            relevance = np.max([model.relevance for model in self.models], axis=0)
            idle = (relevance < 0.5) & ~np.isin(np.arange(dataset.size), prepared.knobs)
            best = np.where(idle, np.nan, found.best)
            if relevance[space.settable].max() > _PROMISING:
                found = replace(found, prices=self._prices(found.settings))
                unproven = self._doubtful & ~np.isnan(best) & (dataset.was_set.sum(axis=0) < 2)
                noise = self.models[0].mechanism.noise ** 0.5
                batch = found.batch(rank, count, unproven, _NEGLIGIBLE * noise * (not space.optional.any()))
        else:
            front = pareto_front(self.goals, self.measured) & space.allows(runs)
            best = runs[front.argmax()] if front.any() else space.nothing()
        if len(batch) < count:
            made = np.vstack([runs, prepared.pending, batch])
            batch = np.vstack(
                [batch, space_filling(space, dataset.categories, made, count - len(batch), self.rng)]
            )
        if found and len(batch) < count:
            # Every allowed run has been made, so the most promising are repeated.
            repeats = unseen(found.settings[found.mean.argsort()], batch)
            batch = np.vstack([batch, repeats[: count - len(batch)]])
        return best, batch

    def intervals(self, settings: Setting, outcome: int = 0) -> Array:
        """Return an outcome's expected value and its 95% interval in natural units, [3, settings].

        Where a setting rests on an unconfirmed cause, the interval also covers that cause having no effect.
        """
        model = self.models[outcome]
        intervals = model.intervals(settings)
        doubtful = self._doubtful & (model.relevance > 0.5)
        if (resting := ~np.isnan(settings[:, doubtful]).all(axis=1)).any():
            without = model.intervals(np.where(doubtful, np.nan, settings[resting]))
            intervals[1, resting] = np.minimum(intervals[1, resting], without[1])
            intervals[2, resting] = np.maximum(intervals[2, resting], without[2])
        return 10**intervals if self.places[outcome] in self.space.log else intervals

    def experiments(self, settings: Setting) -> list[Experiment]:
        unknown = np.full((3, len(settings)), np.nan)
        intervals = [
            self.intervals(settings, at) if self.models else unknown for at in range(len(self.names))
        ]
        experiments = []
        for setting, rows in zip(settings, np.transpose(intervals, (2, 0, 1)).tolist(), strict=True):
            outcomes = {name: Prediction(*row) for name, row in zip(self.names, rows, strict=True)}
            expected, low, high = rows[0]
            experiments.append(Experiment(self.values(setting), expected, low, high, outcomes))
        return experiments

    def values(self, setting: Setting) -> dict[str, Value]:
        """Return a setting by the columns' names, in the table's order and with the user's own choices."""
        prepared = self.prepared
        found: dict[str, Value] = {}
        for place, number in enumerate(self.space.natural(setting).tolist()):
            variable = prepared.variables[place]
            if np.isnan(number):
                continue
            listed = prepared.options.choices.get(variable.column, ())
            if variable.labels:
                found[variable.column] = variable.labels[int(number)]
            elif listed:
                found[variable.column] = listed[np.abs(np.array(listed, float) - number).argmin()]
            else:
                found[variable.column] = (
                    round(number)
                    if variable.column in prepared.options.integers
                    else float(f"{number:.12g}") + 0.0
                )
        found = {name: found[name] for name in prepared.columns if name in found}
        if prepared.candidates and (row := self._pool_rows.get(keys(setting[None])[0])) is not None:
            (written,) = prepared.candidates.frame.iloc[[row]].to_dict("records")
            typed = {name: value for name, value in found.items() if isinstance(written[name], str)}
            return {str(name): value for name, value in written.items() if pd.notna(value)} | typed
        return found

    def parents(self) -> dict[str, float]:
        """Return each column's probability of directly causing the first target, likeliest first."""
        if not self.models:
            return {}
        chances = self.models[0].parents * np.where(self._doubtful, _UNCONFOUNDED, 1)
        places = [each for each in np.argsort(-chances.round(6), kind="stable") if each not in self._ignored]
        return {self.prepared.variables[place].column: round(float(chances[place]), 6) for place in places}

    def confirmed(self) -> list[str]:
        return self.prepared.names(np.flatnonzero(self.models[0].confirmed)) if self.models else []

    def unconfirmed(self, setting: Setting) -> list[str]:
        """Return the columns that a setting relies on, and that only observations speak for."""
        relied_on = ~np.isnan(setting) & (self.models[0].relevance > 0.5)
        return self.prepared.names(np.flatnonzero(self._doubtful & relied_on))

    def pareto(self) -> list[dict[str, Value]]:
        """Return the runs that no other beats in every objective, with their measured outcomes."""
        if len(self.prepared.options.goals) < 2:
            return []
        rows = self.prepared.dataset.values[
            pareto_front(self.goals, self.measured) & ~np.isnan(self.measured).any(axis=0)
        ]
        shown = ~np.isnan(self.space.low) | np.isin(np.arange(len(self.space.low)), self.places)
        return [self.values(np.where(shown, row, np.nan)) for row in rows[rows[:, self.places[0]].argsort()]]

    @cached_property
    def _doubtful(self) -> Flags:
        """Flag the variables that neither experiments nor the user vouch for."""
        untested = np.all([model.untested for model in self.models], axis=0)
        untested[[self.prepared.place(name) for name in self.prepared.options.causes]] = False
        return np.asarray(untested)

    @cached_property
    def _ignored(self) -> list[int]:
        return [*self.places, *self.prepared.derived]

    @cached_property
    def _pool_rows(self) -> dict[bytes, int]:
        assert self.space.pool is not None
        return {key: row for row, key in enumerate(keys(self.space.pool))}

    def _prices(self, settings: Setting) -> Array:
        """Return the prices as multiples of their mean. None is so low that it is chosen for that alone."""
        prepared = self.prepared
        if not prepared.options.costs or not len(settings):
            return np.ones(len(settings))
        columns = [*prepared.columns, *(prepared.candidates.frame.columns if prepared.candidates else ())]
        runs = pd.DataFrame(map(self.values, settings), columns=list(dict.fromkeys(columns)))
        total = prices(
            runs, prepared.options.costs, prepared.candidates.decimal if prepared.candidates else "."
        )
        return np.asarray((total / (total.mean() or 1)).clip(min=0.05))

    def _goal(self, name: str) -> Goal:
        options = self.prepared.options
        aim = options.goals.get(name)
        low, high = options.limits.get(name, (None, None))
        numbers = np.array(
            [
                -np.inf if low is None else low,
                np.inf if high is None else high,
                aim if isinstance(aim, float) else 1,
            ]
        )
        if self.prepared.place(name) in self.space.log:
            numbers = np.log10(numbers.clip(min=1e-300))
        sign = 0 if aim is None else -1 if aim == "max" else 1
        return Goal(sign, numbers[2] if isinstance(aim, float) else None, numbers[0], numbers[1])

    def _fit(self, place: int, posterior: GraphPosterior) -> FittedSCM:
        prepared = self.prepared
        dataset = prepared.dataset.rows(~np.isnan(prepared.dataset.values[:, place]))
        was_set = dataset.was_set & (np.arange(dataset.size) != place)
        dataset = replace(dataset, values=np.nan_to_num(dataset.values), was_set=was_set, target=place)

        def places(names: Sequence[str]) -> list[int]:
            kept = {each.column for each in prepared.variables} if place == self.places[0] else set()
            return [prepared.place(name) for name in names if name in kept]

        exogenous = [*prepared.knobs, *dataset.categories]
        options = prepared.options
        knowledge = Knowledge(places(options.causes), places(options.not_causes), exogenous, self._ignored)
        return FittedSCM(
            dataset, self.space, prior_structure(dataset, self.space, posterior, knowledge), self.rng
        )
