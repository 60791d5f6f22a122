"""This module explains why a model is infeasible or unbounded."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from proctor.apps.lp.api.shortfall import Shortfall, shortfalls
from proctor.apps.lp.api.unbounded import explain_ray
from proctor.apps.lp.model.model import Flags, Model
from proctor.apps.lp.model.names import protected_lines
from proctor.apps.lp.model.nonlinear import LinearForm
from proctor.apps.lp.objects.tools import open_model
from proctor.apps.lp.reports.html import write_page
from proctor.apps.lp.reports.text_json import iis_lines, iis_record
from proctor.apps.lp.solvers.highs import Budget
from proctor.apps.lp.solvers.verdicts import Backend

TIME_LIMIT = 120.0
_VERDICTS = {
    "feasible": "feasible; there is no conflict",
    "unbounded": "unbounded: no solution is best",
    "unknown": "the solver could not tell whether it is feasible; if time ran out, raise --time-limit",
}


@dataclass(frozen=True)
class Explanation:
    """`status` is infeasible, feasible, unbounded or unknown. `str()` gives the command's text."""

    path: str
    status: str
    conflict: dict[str, Any] | None = None
    """This holds the IIS's `rows`, `bounds` and `integer` columns, and whether it is `irreducible`."""
    report: str | None = None
    _text: tuple[str, ...] = field(default=(), repr=False)
    shortfall: list[dict[str, Any]] = field(default_factory=list)
    """These are the smallest relaxations, each enough alone, with its `total` and its `lines`."""
    ray: dict[str, Any] | None = None
    """For an unbounded model, this holds the `columns` that run away and what is probably `missing`."""
    notes: list[str] = field(default_factory=list)

    def record(self) -> dict[str, Any]:
        own = {key: value for key, value in vars(self).items() if key != "path" and key[0] != "_"}
        return {"model": self.path, **own}

    def __str__(self) -> str:
        notes = [f"Note: {note}" for note in self.notes]
        return "\n".join([*self._text, *notes, *([f"Report: {self.report}"] if self.report else [])])


class OpenedModel:
    """This is a user's model with its solver and its time. `model` is the linear form that is diagnosed."""

    def __init__(self, source: Any, solver: str, time_limit: float) -> None:
        self.backend = Backend(solver)
        self.document, self.adapter = open_model(source)
        self.label = self.document.label
        self.form = LinearForm(self.document.model, self.document.nonlinear)
        self.model: Model = self.form.model
        self.notes = list(self.document.notes)
        if self.model is not self.document.model:
            self.notes.append(
                "Indicators, SOS and semi-continuous variables are shown as rows with binary variables, "
                "whose big-M values come from the variables' bounds."
            )
        if self.document.nonlinear.products:
            self.model = replace(self.model, cost=self.model.cost * _is_held(self.model))
        self._time_limit = time_limit
        self.restart_clock()

    def restart_clock(self) -> None:
        self.budget = Budget.of(self._time_limit)

    def status(self) -> str:
        status = self.backend.screen(self.document.model, self.document.nonlinear, self.budget).status
        return "feasible" if status == "optimal" else status

    def without_conflict(self, status: str) -> dict[str, Any]:
        """Return the fields of a result for a model that is not infeasible."""
        is_linear = not self.document.nonlinear.products
        ray, text = (
            explain_ray(self.model, self.budget) if status == "unbounded" and is_linear else (None, [])
        )
        return {
            "_text": (f"{self.label}: {_VERDICTS[status]}", *[""] * bool(text), *text),
            "ray": ray,
            "notes": self.notes,
        }


def explain(
    model: Any,
    out: str | Path = ".",
    *,
    report: bool = False,
    solver: str = "highs",
    time_limit: float = TIME_LIMIT,
) -> Explanation:
    """Find an IIS and the shortfall of an infeasible model, or the ray of an unbounded one.

    The model is an LP or MPS file, a `highspy.Highs`, or a model of Pyomo, PuLP, gurobipy or linopy. With
    `report`, an HTML page is written into `out`.
    """
    opened = OpenedModel(model, solver, time_limit)
    label = opened.label
    if (status := opened.status()) != "infeasible":
        return Explanation(label, status, **opened.without_conflict(status))
    linear = opened.model
    iis = opened.backend.iis(linear, opened.budget)
    placeholders = opened.form.lifted(protected_lines(opened.document.model, (), label))
    found = shortfalls(linear, iis, placeholders, opened.budget)
    lines = shortfall_lines(found)
    page = str(write_page(Path(out), opened.document, linear, iis, shortfall=lines[1:])) if report else None
    text = (f"{label}: infeasible", "", *iis_lines(linear, iis), *[""] * bool(lines), *lines)
    records = [each.record() for each in found]
    return Explanation(label, status, iis_record(linear, iis), page, text, records, notes=opened.notes)


def shortfall_lines(found: Sequence[Shortfall]) -> list[str]:
    return ["Shortfall. Giving way in any one of these is enough:", *(f"  {each}" for each in found)] * bool(
        found
    )


def _is_held(model: Model) -> Flags:
    """Flag the columns whose bounds stop their linear cost from improving for ever."""
    is_rising = (model.cost > 0) == model.maximise
    return np.isfinite(np.where(is_rising, model.upper[model.rows :], model.lower[model.rows :]))
