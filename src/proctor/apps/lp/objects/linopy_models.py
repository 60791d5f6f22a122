"""This module reads and edits a linopy model, such as PyPSA builds."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from proctor.apps.lp.formats.source_text import Unreadable
from proctor.apps.lp.model.model import Model
from proctor.apps.lp.objects.adapter import Line, Lines, limits_of, sense_and_rhs

_SIGNS = {"<": "<=", ">": ">=", "=": "="}


class LinopyModel:
    """A line is called `name[label,label]`, after its coordinates."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self._lines = Lines()
        self._places: list[tuple[str, int]] = []
        """This holds each line's container, and its position in the flattened array there."""
        for name, constraint in source.constraints.items():
            self._add_rows(name, constraint)
        for name, variable in source.variables.items():
            self._add_columns(name, variable)
        costs = []
        for term in source.objective.flat.to_dict("records") if source.objective.expression.nterm else ():
            labels = [int(term[key]) for key in ("vars", "vars1", "vars2") if term.get(key, -1) >= 0]
            if len(labels) == 2:
                self._lines.products.append((labels[0], labels[1], term["coeffs"]))
            else:
                costs += [(label, term["coeffs"]) for label in labels]
        self.parsed = self._lines.parsed(costs, 0.0, maximise=source.objective.sense == "max")

    def write(self, edited: Model) -> None:
        model = self.parsed.model
        changed: dict[tuple[bool, str], list[int]] = {}
        for line in model.changed_lines(edited):
            changed.setdefault((line < model.rows, self._places[line][0]), []).append(line)
        for is_row, name in changed:
            if is_row and not hasattr(self.source.constraints[name], "update"):
                raise Unreadable(f"cannot have its constraint '{name}' changed in place by this linopy")
        for (is_row, name), lines in changed.items():
            (self._write_rows if is_row else self._write_columns)(name, lines, edited)

    def _add_rows(self, name: str, constraint: Any) -> None:
        labels = constraint.labels
        coefficients, columns = (_by_line(each, labels) for each in (constraint.coeffs, constraint.vars))
        signs, sides = (_by_line(each, labels)[:, 0] for each in (constraint.sign, constraint.rhs))
        conditions: Any = None
        if getattr(constraint, "is_indicator", False):
            binaries = _by_line(constraint.binary_var, labels)[:, 0].tolist()
            values = np.broadcast_to(constraint.binary_val, labels.shape).ravel().tolist()
            conditions = list(zip(binaries, values, strict=True))
        for place, text in _members(name, labels):
            is_real = (columns[place] >= 0) & ~np.isnan(coefficients[place])
            # linopy gives a solver no row that has no terms or no finite limit.
            if is_real.any() and np.isfinite(sides[place]):
                terms = list(
                    zip(columns[place, is_real].tolist(), coefficients[place, is_real].tolist(), strict=True)
                )
                limits = limits_of(signs[place], sides[place])
                self._lines.rows.append(
                    Line(text, *limits, terms, condition=conditions and conditions[place])
                )
                self._places.append((name, place))

    def _add_columns(self, name: str, variable: Any) -> None:
        labels = variable.labels
        lower, upper = (_by_line(each, labels)[:, 0] for each in (variable.lower, variable.upper))
        kinds = variable.attrs
        is_integer = bool(kinds.get("binary") or kinds.get("integer"))
        for place, text in _members(name, labels):
            line = Line(text, lower[place], upper[place], (), is_integer, bool(kinds.get("semi_continuous")))
            self._lines.columns[int(labels.values.flat[place])] = line
            self._places.append((name, place))
        if along := kinds.get("sos_dim"):
            for number, members in enumerate(
                labels.transpose(..., along).values.reshape(-1, labels.sizes[along])
            ):
                self._lines.sets.append(
                    (f"{name}_{number}", kinds["sos_type"], members[members >= 0].tolist())
                )

    def _write_rows(self, name: str, lines: list[int], edited: Model) -> None:
        constraint = self.source.constraints[name]
        labels = constraint.labels
        width = max(constraint.nterm, *(len(edited.terms(line)) for line in lines))
        padding = ((0, 0), (0, width - constraint.nterm))
        coefficients = np.pad(_by_line(constraint.coeffs, labels), padding)
        columns = np.pad(_by_line(constraint.vars, labels), padding, constant_values=-1)
        signs = _by_line(constraint.sign, labels).astype("U2")
        sides = _by_line(constraint.rhs, labels).astype(float)
        keys = list(self._lines.columns)
        for line in lines:
            place = self._places[line][1]
            terms = edited.terms(line)
            sense, sides[place] = sense_and_rhs(*edited.limits(line))
            signs[place] = _SIGNS[sense]
            columns[place] = [*(keys[column] for column in terms), *[-1] * (width - len(terms))]
            coefficients[place] = [*terms.values(), *[0.0] * (width - len(terms))]
        spread = labels.expand_dims({constraint.term_dim: width}, axis=-1)
        data = {
            "coeffs": spread.copy(data=coefficients.reshape(spread.shape)),
            "vars": spread.copy(data=columns.reshape(spread.shape)),
        }
        body = type(constraint.lhs)(
            labels.to_dataset(name="labels").assign(data).drop_vars("labels"), self.source
        )
        sign, rhs = (labels.copy(data=each.reshape(labels.shape)) for each in (signs, sides))
        constraint.update(lhs=body, sign=sign, rhs=rhs)

    def _write_columns(self, name: str, lines: list[int], edited: Model) -> None:
        variable = self.source.variables[name]
        labels = variable.labels
        places = [self._places[line][1] for line in lines]
        lower, upper = (
            _by_line(each, labels)[:, 0].astype(float) for each in (variable.lower, variable.upper)
        )
        lower[places] = edited.lower[lines]
        upper[places] = edited.upper[lines]
        is_integer = bool(edited.integer[lines[0] - edited.rows])
        is_binary = is_integer and variable.attrs.get("binary") and np.nanmax(upper) <= 1
        variable.attrs.update(binary=bool(is_binary), integer=is_integer and not is_binary)
        variable.update(
            lower=labels.copy(data=lower.reshape(labels.shape)),
            upper=labels.copy(data=upper.reshape(labels.shape)),
        )


def _by_line(array: Any, labels: Any) -> Any:
    """Return an array with a row for each of a container's lines, and a column for each term if it has
    any."""
    return array.broadcast_like(labels).transpose(*labels.dims, ...).values.reshape(labels.size, -1)


def _members(name: str, labels: Any) -> Iterator[tuple[int, str]]:
    """Yield the position and the name of each line that is not masked."""
    axes = [labels.get_index(dimension) for dimension in labels.dims]
    texts = [
        [",".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in axis] for axis in axes
    ]
    for place, (label, index) in enumerate(zip(labels.values.flat, product(*texts), strict=True)):
        if label >= 0:
            yield place, f"{name}[{','.join(index)}]" if index else name
