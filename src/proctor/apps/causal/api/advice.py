"""`Advice` is the result of `suggest`. It can be printed, plotted, or written as a report or a sheet."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from proctor.apps.causal.data.columns import INTERVENED, Value, counted
from proctor.extend import find_name, write_table

_SHOWN = 8
_WORTH_SHOWING = 0.05


@dataclass(frozen=True)
class Prediction:
    """`low` to `high` is a 95% interval of one run's result. All are NaN until there is enough data."""

    expected: float
    low: float
    high: float


@dataclass(frozen=True)
class Experiment:
    """Set these values, and leave the rest alone. The prediction is of the first target.

    `outcomes` has the prediction of every target and limited outcome.
    """

    values: Mapping[str, Value]
    expected: float
    low: float
    high: float
    outcomes: Mapping[str, Prediction]


@dataclass(frozen=True)
class Layout:
    """The sheet of suggestions follows this layout, which is that of the user's table."""

    columns: Sequence[str]
    separator: str
    decimal: str
    units: Mapping[str, str]
    settable: Sequence[str]


class Illustrator(Protocol):
    def write_plot(self, path: Path, advice: "Advice") -> None: ...

    def write_report(self, path: Path, advice: "Advice") -> None: ...


@dataclass(frozen=True)
class Advice:
    """`parents` are probabilities of directly causing the first target, likeliest first.

    `confirmed` are the causes that experiments have shown, and `usual` sets nothing. With several `goals`,
    `pareto` has the runs that no other beats in all of them, and `best` is a compromise.
    """

    target: str
    goal: str | float
    goals: Mapping[str, str | float]
    parents: Mapping[str, float]
    confirmed: Sequence[str]
    suggestions: Sequence[Experiment]
    best: Experiment
    usual: Experiment
    pareto: Sequence[Mapping[str, Value]]
    rows: int
    experiments: int
    pending: int
    notes: Sequence[str]
    _layout: Layout = field(repr=False)
    _charts: Illustrator = field(repr=False, compare=False)

    def sheet(self) -> pd.DataFrame:
        """Return the suggestions as rows of the table, with what is to be measured left empty."""
        layout = self._layout
        intervened = find_name(INTERVENED, layout.columns) or INTERVENED
        rows = [
            {**each.values, intervened: "+".join(name for name in each.values if name in layout.settable)}
            for each in self.suggestions
        ]
        extras = [name for row in rows for name in row]
        return pd.DataFrame(rows, columns=list(dict.fromkeys([*layout.columns, *extras, intervened])))

    def write_sheet(self, path: str | Path) -> None:
        """Write the suggestions as .csv, .tsv or .xlsx. A file that exists is never replaced."""
        write_table(Path(path), self.sheet(), self._layout.separator, self._layout.decimal)

    def plot(self, path: str | Path) -> None:
        """Draw the advice as .png, .svg or .pdf. A file that exists is never replaced."""
        self._charts.write_plot(Path(path), self)

    def write_report(self, path: str | Path) -> None:
        """Write the advice as one .html file that needs no other. A file that exists is never replaced."""
        self._charts.write_report(Path(path), self)

    def record(self) -> dict[str, Any]:
        """Return the advice as plain data for JSON, with None for what cannot be predicted yet."""
        return {each.name: _plain(getattr(self, each.name)) for each in fields(self) if each.repr}

    def describe(self, experiment: Experiment) -> str:
        return self._listed(experiment.values) or "set nothing"

    def __str__(self) -> str:
        lines = [*self._causes(), ""] if self.parents else []
        lines.append(
            f"Try next, to {aims(self.goals)}{' (with 95% intervals of one run)' * bool(self.parents)}:"
        )
        for number, each in enumerate(self.suggestions, start=1):
            lines += [f"  {number}. {self.describe(each)}", *self._outcomes(each)]
        if self.rows:
            lines += ["", f"Recommended: {self.describe(self.best)}", *self._outcomes(self.best)]
        if self.best.values and self.parents and self.experiments < self.rows:
            lines += ["Left alone:", *self._outcomes(self.usual)]
        lines += ["", "The Pareto front:", *(f"  {self._listed(run)}" for run in self.pareto)] * bool(
            self.pareto
        )
        lines += ["", "Notes:", *(f"  {note}" for note in self.notes)] if self.notes else []
        return "\n".join(lines)

    def _causes(self) -> list[str]:
        shown = [pair for pair in self.parents.items() if pair[1] >= _WORTH_SHOWING]
        shown = shown or list(self.parents.items())[:1]
        rows = f"{counted(self.rows, 'row')} with {counted(self.experiments, 'experiment')}"
        lines = [f"Direct causes of {self.target}, from {rows}:"]
        for name, chance in shown:
            evidence = " (confirmed)" if name in self.confirmed else " (not confirmed)" * (chance > 0.5)
            lines.append(f"  {percent(chance):>4}  {name}{evidence}")
        if rest := [name for name in self.parents if name not in dict(shown)]:
            lines.append(f"   <5%  {', '.join(rest) if len(rest) <= _SHOWN else f'the other {len(rest)}'}")
        return lines

    def _listed(self, values: Mapping[str, Value]) -> str:
        return ", ".join(
            f"{name} = {value:.6g} {self._layout.units.get(name, '')}".rstrip()
            if isinstance(value, float)
            else f"{name} = {value}"
            for name, value in values.items()
        )

    def _outcomes(self, experiment: Experiment) -> list[str]:
        lines = []
        for name, each in experiment.outcomes.items() if self.parents else ():
            label = f"{name} " * (len(experiment.outcomes) > 1)
            lines.append(
                f"     expect {label}{with_interval(each)} {self._layout.units.get(name, '')}".rstrip()
            )
        return lines


def aims(goals: Mapping[str, str | float]) -> str:
    verbs = {"min": "lower", "max": "raise"}
    return " and ".join(
        f"{verbs[goal]} {name}" if isinstance(goal, str) else f"bring {name} to {goal:g}"
        for name, goal in goals.items()
    )


def with_interval(prediction: Prediction) -> str:
    """Write a prediction with as many digits as its interval deserves."""
    width = max(prediction.high - prediction.low, 1e-5 * abs(prediction.expected))
    digits = max(0, 2 - int(f"{width:e}".partition("e")[2]))
    return f"{prediction.expected:.{digits}f} [{prediction.low:.{digits}f}, {prediction.high:.{digits}f}]"


def percent(chance: float) -> str:
    return ">99%" if chance > 0.99 else "<1%" if chance < 0.01 else f"{chance:.0%}"


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and math.isnan(value) else value
