"""`Advice` is the result of `suggest`. It can be printed, plotted or written as a sheet to fill in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from proctor.apps.causal.data.columns import INTERVENED, counted
from proctor.extend import find_name, write_table

Value = float | str | bool
_SHOWN = 8
_WORTH_SHOWING = 0.05


@dataclass(frozen=True)
class Experiment:
    """Set these values, and leave the rest alone. `low` to `high` is a 95% interval of one run's result."""

    values: Mapping[str, Value]
    expected: float
    low: float
    high: float


@dataclass(frozen=True)
class Layout:
    """The layout of the user's table, which the sheet of suggestions follows."""

    columns: Sequence[str]
    separator: str
    decimal: str
    units: Mapping[str, str]


@dataclass(frozen=True)
class Advice:
    """`parents` are probabilities of being a direct cause, likeliest first. `usual` sets nothing."""

    target: str
    goal: Literal["min", "max"]
    parents: Mapping[str, float]
    suggestions: Sequence[Experiment]
    best: Experiment
    usual: Experiment
    rows: int
    experiments: int
    notes: Sequence[str]
    _layout: Layout = field(repr=False)
    _write_plot: Callable[[Path, "Advice"], object] = field(repr=False, compare=False)

    def sheet(self) -> pd.DataFrame:
        """Return the suggestions as rows of the table, with what is to be measured left empty."""
        intervened = find_name(INTERVENED, self._layout.columns) or INTERVENED
        rows = [{**each.values, intervened: "+".join(each.values)} for each in self.suggestions]
        return pd.DataFrame(rows, columns=list(dict.fromkeys([*self._layout.columns, intervened])))

    def write_sheet(self, path: str | Path) -> None:
        """Write the suggestions as .csv, .tsv or .xlsx. A file that exists is never replaced."""
        write_table(Path(path), self.sheet(), self._layout.separator, self._layout.decimal)

    def plot(self, path: str | Path) -> None:
        """Draw the advice as .png, .svg or .pdf. A file that exists is never replaced."""
        self._write_plot(Path(path), self)

    def record(self) -> dict[str, Any]:
        # `asdict` copies every field, and the plotting function holds the whole fitted model.
        shown = asdict(replace(self, _write_plot=print))
        return {name: value for name, value in shown.items() if not name.startswith("_")}

    def describe(self, experiment: Experiment) -> str:
        texts = [
            f"{name} = {value:.6g} {self._layout.units.get(name, '')}".rstrip()
            if isinstance(value, float)
            else f"{name} = {value}"
            for name, value in experiment.values.items()
        ]
        return ", ".join(texts) or "set nothing"

    def __str__(self) -> str:
        shown = [pair for pair in self.parents.items() if pair[1] >= _WORTH_SHOWING]
        shown = shown or list(self.parents.items())[:1]
        rows = f"{counted(self.rows, 'row')} with {counted(self.experiments, 'experiment')}"
        lines = [f"Direct causes of {self.target}, from {rows}:"]
        lines += [f"  {_percent(chance):>4}  {name}" for name, chance in shown]
        if rest := [name for name in self.parents if name not in dict(shown)]:
            lines.append(f"   <5%  {', '.join(rest) if len(rest) <= _SHOWN else f'the other {len(rest)}'}")
        verb = "lower" if self.goal == "min" else "raise"
        lines += ["", f"Try next, to {verb} it (with 95% intervals of one run):"]
        for number, each in enumerate(self.suggestions, start=1):
            lines += [f"  {number}. {self.describe(each)}", f"     {self._outcome(each)}"]
        lines += ["", f"Best so far: {self.describe(self.best)}", f"     {self._outcome(self.best)}"]
        lines += ["Left alone:", f"     {self._outcome(self.usual)}"] if self.best.values else []
        lines += ["", "Notes:", *(f"  {note}" for note in self.notes)] if self.notes else []
        return "\n".join(lines)

    def _outcome(self, experiment: Experiment) -> str:
        width = max(experiment.high - experiment.low, 1e-5 * abs(experiment.expected))
        digits = max(0, 2 - int(f"{width:e}".partition("e")[2]))
        outcomes = experiment.expected, experiment.low, experiment.high
        expected, low, high = (f"{each:.{digits}f}" for each in outcomes)
        return f"expect {expected} [{low}, {high}] {self._layout.units.get(self.target, '')}".rstrip()


def _percent(chance: float) -> str:
    return "100%" if chance == 1 else ">99%" if chance > 0.99 else "<1%" if chance < 0.01 else f"{chance:.0%}"
