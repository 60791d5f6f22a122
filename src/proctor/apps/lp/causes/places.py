"""This module defines a place in a table of data, words it, and turns new values for it into a hypothesis."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from proctor.apps.lp.causes.hypothesis import Hypothesis, Kind
from proctor.apps.lp.causes.outliers import Outliers, digit_counts
from proctor.apps.lp.causes.patch import Patch
from proctor.apps.lp.model.model import Floats, Indices
from proctor.apps.lp.structure.tables import Table, Use
from proctor.apps.lp.structure.terms import Formulas

_SAMPLE = 32


@dataclass(frozen=True, eq=False)
class Place:
    """A place is some cells of a table. `outliers` compares it, as number `index`, with the places beside
    it."""

    kind: Kind
    table: Table
    cells: Indices
    text: str
    outliers: Outliers | None = None
    index: int = 0

    @property
    def parts(self) -> list[tuple[Use, Indices, int]]:
        is_chosen = np.zeros(len(self.table.lead.firsts), bool)
        is_chosen[self.cells] = True
        pairs = zip(self.table.uses, self.table.powers, strict=True)
        return [(use, np.flatnonzero(is_chosen[use.cells]), power) for use, power in pairs]

    @property
    def sample(self) -> Floats:
        values = self.table.lead.cell_values[self.cells]
        sample: Floats = values[values != 0][:: 1 + np.count_nonzero(values) // _SAMPLE]
        return sample

    def set_to(self, new: Floats, traits: Mapping[str, float], text: str) -> Hypothesis:
        """Return the hypothesis that the cells should hold these values."""
        table = self.table
        lead = table.lead
        values = np.zeros(len(lead.firsts))
        values[self.cells] = new
        known = int(np.abs(lead.cell_values).argmax())
        patches = []
        for use, places, power in self.parts:
            ratio = use.cell_values[known] / lead.cell_values[known] ** power
            own = values[use.cells[places]]
            numbers = ratio * (own if power == 1 else 1 / np.where(own == 0, np.inf, own))
            if use.term is None:
                patches.append(Patch.of_limits(use.change, use.lines[places], numbers))
            else:
                patches.append(
                    Patch(
                        rows=use.lines[places],
                        columns=use.columns[places],
                        added=numbers - use.values[places],
                    )
                )
        traits = {
            **traits,
            "uses": np.log(len(table.uses)),
            "cells": np.log(len(self.cells)) / 3,
            "share_of_table": len(self.cells) / len(lead.firsts),
            "repeats": np.log(len(lead.values) / len(lead.firsts)) / 2,
            "switch": lead.term is not None and lead.term.is_switch,
        }
        text = f"{text[0].upper()}{text[1:]}."
        return Hypothesis(self.kind, (table, self.cells.tobytes()), text, Patch.joined(patches), traits)

    def rounded(self, value: float) -> float:
        """Round a value as the table's cells are rounded, or to the nearest cell if they repeat."""
        values = self.table.lead.cell_values
        nearest = float(values[np.abs(values - value).argmin()])
        if abs(nearest - value) < 1e-6 * abs(value):
            return nearest
        digits = int(np.sort(digit_counts(values[:_SAMPLE]))[min(len(values), _SAMPLE) // 2])
        rounded = float(f"{value:.{min(max(digits, 2), 4)}g}")
        return float(round(rounded) or rounded) if (values == values.round()).all() else rounded


def table_text(formulas: Formulas, table: Table) -> str:
    texts = [_use_text(formulas, use) for use in table.uses]
    return texts[0] + (f" (and {' and '.join(texts[1:3])})" if texts[1:] else "")


def cell_text(formulas: Formulas, table: Table, cell: int) -> str:
    lead = table.lead
    first = lead.firsts[cell]
    name = formulas.model.names[lead.lines[first]]
    if lead.term is None:
        text = f"the {_limit_word(lead)} of {name}"
    else:
        text = f"the coefficient of {formulas.model.names[lead.columns[first]]} in {name}"
    more = sum(np.count_nonzero(use.cells == cell) for use in table.uses) - 1
    return text + (f" (one cell of data, used in {more + 1} places)" if more else "")


def _use_text(formulas: Formulas, use: Use) -> str:
    head = formulas.head(use.family)
    plural = "s" * (len(use.firsts) > 1)
    if use.term is not None:
        term = formulas.text(use.family, use.term.columns, use.term.links)
        return f"the coefficient{plural} of {term} in {head}"
    return f"the {_limit_word(use)}{plural} of {head}"


def _limit_word(use: Use) -> str:
    if use.family.is_row:
        return "right-hand side"
    return "fixed value" if use.change == "both" else f"{use.change} bound"


def number_traits(when: str, values: Floats) -> dict[str, float]:
    sizes = np.log10(np.abs(values))
    return {
        f"{when}_digits": float(digit_counts(values).mean()) / 3,
        f"{when}_size": float(np.clip(sizes.mean(), -5, 8)) / 3,
        f"{when}_whole": float((np.abs(values - values.round()) < 1e-6 * np.abs(values)).mean()),
        f"{when}_fraction": float(sizes.max() <= 1e-9),
        f"{when}_one": float(np.abs(sizes).max() < 1e-9),
    }
