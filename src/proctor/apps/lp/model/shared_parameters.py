"""This module finds sets of numbers that one input parameter could have set, so they are edited together."""

from dataclasses import dataclass

import numpy as np

from proctor.apps.lp.model.families import families_of
from proctor.apps.lp.model.model import Change, Edit, Flags, Floats, Indices, Model, Step

_NARROWEST_GAP = 0.5
"""Two groups of values count as distinct if they are at least this many powers of ten apart."""


@dataclass(frozen=True, eq=False)
class Parameter:
    """A parameter is the same limit on several lines of a family, or the same term in several rows."""

    change: Change
    lines: Indices
    columns: Indices
    values: Floats
    rest: Floats
    """These are the corresponding values on the family's other lines."""

    def scaled(self, factor: float) -> Step:
        return self.set_to([float(f"{value * factor:.12g}") for value in self.values.tolist()])

    def set_to(self, values: list[float]) -> Step:
        places = zip(self.lines.tolist(), values, self.columns.tolist(), strict=True)
        return tuple(Edit(self.change, *place) for place in places)

    @property
    def key(self) -> tuple[str, bytes, bytes]:
        return self.change, np.sort(self.lines).tobytes(), np.sort(self.columns).tobytes()


def parameters_at(
    model: Model, place: Edit, allowed: Flags | None = None, *, by_size: bool = False
) -> list[Parameter]:
    """Return each parameter that could have set this number and others. Its own line comes first.

    A parameter covers the whole family, the members with the same value, or those that share one index.
    `by_size` adds the members whose magnitude sets them apart from the rest.
    """
    families = families_of(model)
    if families.sizes[families.numbers[place.line]] < 2 and place.change != "coefficient":
        return []
    lines, columns, values = _terms(model, place) if place.change == "coefficient" else _limits(model, place)
    if allowed is not None:
        kept = allowed[lines] & ((columns < 0) | allowed[model.rows + columns])
        lines = lines[kept]
        columns = columns[kept]
        values = values[kept]
    is_own = (lines == place.line) & (columns == place.column)
    if len(lines) < 2 or not is_own.any():
        return []
    order = np.argsort(~is_own, kind="stable")
    lines = lines[order]
    columns = columns[order]
    values = values[order]
    parts = [np.arange(len(lines)), np.flatnonzero(values == values[0]), *families.slices(place.line, lines)]
    distinct = {part.tobytes(): part for part in parts if (lines[part] != place.line).any()}
    found = [
        Parameter(place.change, lines[part], columns[part], values[part], np.delete(values, part))
        for part in distinct.values()
    ]
    is_number = place.change not in ("sense", "drop")
    return found + _outliers(found[0]) if by_size and found and is_number else found


def _outliers(parameter: Parameter) -> list[Parameter]:
    """Return the members on the first line's side of a wide gap in magnitude, as a wrong unit makes."""
    sizes = np.log10(np.abs(parameter.values))
    series = np.sort(sizes)
    gaps = np.diff(series)
    place = int(np.diff(series).argmax())
    # The gap must be wider than the spread on either side of it.
    if gaps[place] < max(_NARROWEST_GAP, series[place] - series[0], series[-1] - series[place + 1]):
        return []
    own = (sizes > series[place]) == (sizes[0] > series[place])
    lines = parameter.lines[own]
    columns = parameter.columns[own]
    values = parameter.values
    return [Parameter(parameter.change, lines, columns, values[own], values[~own])] if np.ptp(lines) else []


def _limits(model: Model, place: Edit) -> tuple[Indices, Indices, Floats]:
    lines = families_of(model).members(place.line)
    senses = model.senses()
    if place.line < model.rows or place.change == "both":
        lines = lines[senses[lines] == senses[place.line]]
    else:
        lines = lines[model.lower[lines] != model.upper[lines]]
    if place.change in ("sense", "drop"):
        return lines, np.full(len(lines), -1), senses[lines].astype(float)
    values = (model.upper if place.change == "upper" else model.lower)[lines]
    numbered = np.isfinite(values) & (values != 0)
    return lines[numbered], np.full(len(lines), -1)[numbered], values[numbered]


def _terms(model: Model, place: Edit) -> tuple[Indices, Indices, Floats]:
    """Return the terms of the same sign that join the same family of rows to the same family of columns."""
    numbers = families_of(model).numbers
    rows = model.entry_rows()
    matrix = model.matrix
    alike = (
        (numbers[rows] == numbers[place.line])
        & (numbers[model.rows + matrix.indices] == numbers[model.rows + place.column])
        & (matrix.data * model.coefficient(place.line, place.column) > 0)
    )
    return rows[alike], matrix.indices[alike].astype(np.int64), matrix.data[alike]
