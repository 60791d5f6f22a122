"""This module explains why a model is infeasible."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from proctor import InputError
from proctor.apps.lp.formats.files import open_model
from proctor.apps.lp.model.model import Model
from proctor.apps.lp.reports.html import write_page
from proctor.apps.lp.reports.text_json import iis_lines, iis_record
from proctor.apps.lp.solvers import gurobi
from proctor.apps.lp.solvers.highs import Budget, Solution, screen, solve
from proctor.apps.lp.solvers.iis import IIS
from proctor.apps.lp.solvers.iis_ill_conditioned import find_verified_iis
from proctor.extend import did_you_mean

TIME_LIMIT = 120.0
VERDICTS = {
    "feasible": "feasible; there is no conflict",
    "unbounded": "unbounded: no solution is best. Look for a missing bound, or a wrong sign in the objective",
    "unknown": "the solver could not tell whether it is feasible; if time ran out, raise --time-limit",
}


class Backend(NamedTuple):
    screen: Callable[[Model, Budget], Solution]
    solve: Callable[[Model, Budget], Solution]
    iis: Callable[[Model, Budget], IIS]


_BACKENDS = {
    "highs": Backend(screen, solve, find_verified_iis),
    "gurobi": Backend(gurobi.screen, gurobi.solve, gurobi.iis),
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

    def record(self) -> dict[str, Any]:
        own = {key: value for key, value in vars(self).items() if key not in ("path", "_text")}
        return {"model": self.path, **own}

    def __str__(self) -> str:
        return "\n".join([*self._text, *([f"Report: {self.report}"] if self.report else [])])


def backend_of(solver: str) -> Backend:
    if solver.lower() not in _BACKENDS:
        raise InputError(f"--solver {solver}: {did_you_mean(solver, _BACKENDS)}")
    return _BACKENDS[solver.lower()]


def explain(
    model: Any,
    out: str | Path = ".",
    *,
    report: bool = False,
    solver: str = "highs",
    time_limit: float = TIME_LIMIT,
) -> Explanation:
    """If the model is infeasible, find an IIS. With `report`, an HTML page is written into `out`.

    The model is an LP or MPS file, a `highspy.Highs`, a Pyomo model or a PuLP problem.
    """
    backend = backend_of(solver)
    document = open_model(model)
    label = document.label
    read = document.model
    budget = Budget.of(time_limit)
    if (status := backend.screen(read, budget).status) != "infeasible":
        status = "feasible" if status == "optimal" else status
        return Explanation(label, status, _text=(f"{label}: {VERDICTS[status]}",))
    iis = backend.iis(read, budget)
    page = str(write_page(Path(out), document, iis)) if report else None
    text = (f"{label}: infeasible", "", *iis_lines(read, iis))
    return Explanation(label, status, iis_record(read, iis), page, text)
