"""Why a model has no solution."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from proctor.apps.lp.conflict import Conflict, find_conflict
from proctor.apps.lp.files import read_model
from proctor.apps.lp.model import Model
from proctor.apps.lp.notation import conflict_lines, conflict_record
from proctor.apps.lp.solver import Budget, screen

TIME_LIMIT = 120.0
VERDICTS = {
    "feasible": "feasible; there is no conflict",
    "unbounded": "unbounded: no solution is best. Look for a missing bound, or a wrong sign in the objective",
    "unknown": "the solver could not tell whether it is feasible; if time ran out, raise --time-limit",
}


@dataclass(frozen=True)
class Explanation:
    """`status` is infeasible, feasible, unbounded or unknown. `str()` gives the command's text."""

    path: str
    status: str
    _model: Model = field(repr=False)
    _conflict: Conflict | None = field(default=None, repr=False)

    @property
    def conflict(self) -> dict[str, Any] | None:
        """The conflict's `rows`, `bounds` and `integer` columns, and whether it is `irreducible`."""
        return None if self._conflict is None else conflict_record(self._model, self._conflict)

    def record(self) -> dict[str, Any]:
        return {"model": self.path, "status": self.status, "conflict": self.conflict}

    def __str__(self) -> str:
        if self._conflict is None:
            return f"{self.path}: {VERDICTS[self.status]}"
        return "\n".join([f"{self.path}: infeasible", "", *conflict_lines(self._model, self._conflict)])


def explain(path: str | Path, *, time_limit: float = TIME_LIMIT) -> Explanation:
    """Read an LP or MPS file and, if it is infeasible, find an irreducible conflict."""
    model, budget = read_model(Path(path)), Budget.of(time_limit)
    status = screen(model, budget).status
    if status == "infeasible":
        return Explanation(str(path), status, model, find_conflict(model, budget))
    return Explanation(str(path), "feasible" if status == "optimal" else status, model)
