"""This module reads and edits a PuLP problem."""

from typing import Any

import numpy as np

from proctor.apps.lp.model.model import Model
from proctor.apps.lp.objects.adapter import Line, Lines, finite_or_none, sense_and_rhs

_SENSES = {"<": -1, "=": 0, ">": 1}


class PulpModel:
    def __init__(self, source: Any) -> None:
        self._variables = source.variables()
        # In older versions of PuLP the constraints are a dict.
        self._rows = list(
            source.constraints() if callable(source.constraints) else source.constraints.values()
        )
        lines = Lines()
        for each in self._variables:
            lines.columns[each.name] = Line(
                each.name, each.lowBound, each.upBound, integer=each.cat == "Integer"
            )
        for place, row in enumerate(self._rows, start=1):
            lines.rows.append(Line(row.name or f"_C{place}", row.getLb(), row.getUb(), _terms(row)))
        for order, sets in ((1, source.sos1), (2, source.sos2)):
            for name, weights in sets.items():
                lines.sets.append(
                    (str(name), order, [each.name for each in sorted(weights, key=weights.get)])
                )
        objective = source.objective
        cost = [] if objective is None else _terms(objective)
        self.parsed = lines.parsed(cost, getattr(objective, "constant", 0.0), maximise=source.sense < 0)

    def write(self, edited: Model) -> None:
        model = self.parsed.model
        for line in model.changed_lines(edited):
            if line >= model.rows:
                variable = self._variables[line - model.rows]
                variable.lowBound, variable.upBound = map(finite_or_none, edited.limits(line))
                variable.cat = "Integer" if edited.integer[line - model.rows] else "Continuous"
                continue
            row = self._rows[line]
            sense, rhs = sense_and_rhs(*edited.limits(line))
            terms = getattr(row, "expr", row)
            for column, (_, new) in model.changed_terms(edited, line).items():
                terms[self._variables[column]] = new
            if np.isinf(rhs):
                # PuLP cannot remove a constraint or give it no limit, so it becomes 0 <= 0.
                terms.update(dict.fromkeys(terms, 0.0))
            row.sense = _SENSES[sense]
            row.changeRHS(rhs if np.isfinite(rhs) else 0.0)


def _terms(expression: Any) -> list[tuple[str, float]]:
    return [(each.name, value) for each, value in expression.items()]
