"""This module proposes mistakes in data: in one cell, in a row or a column, or in a whole table."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from proctor.apps.lp.causes.certificates import Certificates
from proctor.apps.lp.causes.hypothesis import Hypothesis
from proctor.apps.lp.causes.outliers import Outliers, group_medians
from proctor.apps.lp.causes.patch import Patch
from proctor.apps.lp.causes.places import Place, cell_text, number_traits, table_text
from proctor.apps.lp.causes.scalings import Scalings
from proctor.apps.lp.model.model import Flags, Floats, Indices
from proctor.apps.lp.structure.tables import Table
from proctor.apps.lp.structure.terms import Formulas

_MOST_CELLS = 3


class DataHypotheses:
    def __init__(self, formulas: Formulas, tables: Sequence[Table], certificates: Certificates) -> None:
        self.formulas = formulas
        self.indexing = formulas.indexing
        self.tables = tables
        self.certificates = certificates
        self._scalings = Scalings(certificates)
        self._outliers: dict[Table, Outliers] = {}

    def __iter__(self) -> Iterator[Hypothesis]:
        for table in self.tables:
            involved = np.zeros(len(table.lead.firsts), bool)
            for use in table.uses:
                involved[use.cells[self.certificates.involved[use.lines]]] = True
            if not involved.any():
                continue
            every = np.arange(len(involved))
            alone = [Table((use,)) for use in table.uses] if len(table.uses) > 1 else []
            for whole in (table, *alone):
                yield from self._scalings.of(Place("table", whole, every, table_text(self.formulas, whole)))
            if len(involved) > 1:
                yield from self._cells(table, involved)
                for place in self._slices(table, involved):
                    yield from self._scalings.of(place)

    def outliers(self, table: Table) -> Outliers:
        if table not in self._outliers:
            labels = table.lead.cell_labels
            is_series = labels.shape[1] == 1 and self.indexing.is_ordered(labels[:, 0])
            order = self.indexing.order[labels[:, 0]] if is_series else None
            self._outliers[table] = Outliers(table.lead.cell_values, labels, order)
        return self._outliers[table]

    def _cells(self, table: Table, involved: Flags) -> Iterator[Hypothesis]:
        outliers = self.outliers(table)
        cells = np.flatnonzero(involved)
        cells = cells[np.argsort(-outliers.scores[cells], kind="stable")]
        chosen = [
            cell
            for rank, cell in enumerate(cells[:_MOST_CELLS].tolist())
            if not rank or outliers.scores[cell] > 1.5
        ]
        for cell in dict.fromkeys([*chosen, *self._heaviest(table)]):
            place = Place(
                "cell", table, np.array([cell]), cell_text(self.formulas, table, cell), outliers, cell
            )
            if outliers.is_zero[cell]:
                yield from self._blanks(place)
            else:
                yield from self._scalings.of(place)
            if cell in chosen:
                yield from self._exchanges(place)

    def _heaviest(self, table: Table) -> list[int]:
        """Return the cell that weighs most in the deepest certificate."""
        lead = table.lead
        if not len(self.certificates.weights):
            return []
        weights = np.bincount(lead.cells, np.abs(self.certificates.weights[0, lead.lines] * lead.values))
        return [int(weights.argmax())] if weights.any() else []

    def _slices(self, table: Table, involved: Flags) -> Iterator[Place]:
        """Yield the oddest row or column along each index, and the cells beyond a wide gap in size."""
        sizes = self.outliers(table).sizes
        labels = table.lead.cell_labels
        for column in labels.T if labels.shape[1] > 1 else ():
            names, groups = np.unique(column, return_inverse=True)
            if not 1 < len(names) < len(groups):
                continue
            effects = Outliers(np.nan_to_num(10 ** group_medians(sizes, groups)))
            held = np.unique(groups[involved])
            held = held[np.argsort(-effects.scores[held], kind="stable")]
            for group in held[: 2 if len(names) < 5 else 1].tolist():
                text = f"{table_text(self.formulas, table)} for {self.indexing.texts[names[group]]}"
                yield Place("slice", table, np.flatnonzero(groups == group), text, effects, group)
        ordered = np.sort(sizes[~np.isnan(sizes)])
        if len(ordered) < 4:
            return
        gap = int(np.diff(ordered).argmax())
        spread = max(ordered[gap] - ordered[0], ordered[-1] - ordered[gap + 1])
        if ordered[gap + 1] - ordered[gap] > max(0.3, spread / 2):
            groups = (sizes > ordered[gap]).astype(np.int64)
            effects = Outliers(10 ** group_medians(sizes, groups))
            for group, word in enumerate(("smallest", "largest")):
                cells = np.flatnonzero((groups == group) & ~np.isnan(sizes))
                if len(cells) > 1 and involved[cells].any():
                    text = f"the {len(cells)} {word} of {table_text(self.formulas, table)}"
                    yield Place("slice", table, cells, text, effects, group)

    def _blanks(self, place: Place) -> Iterator[Hypothesis]:
        assert place.outliers is not None
        typical = place.rounded(place.outliers.typical(place.index))
        largest = float(place.table.lead.cell_values[np.abs(place.table.lead.cell_values).argmax()])
        for new in dict.fromkeys([typical, largest]):
            traits = {"blank": 1.0, "typical": new == typical, **place.outliers.traits(place.index, new)}
            text = f"{place.text} is 0, which may be a blank cell. The others suggest about {new:.6g}"
            yield place.set_to(np.array([new]), traits, text)

    def _exchanges(self, place: Place) -> Iterator[Hypothesis]:
        """Propose that a cell changed places with another in its table, or with the same cell of another
        table."""
        table = place.table
        own = self.outliers(table)
        cell = place.index
        options = []
        for other in self.tables:
            if not np.array_equal(other.lead.cell_labels, table.lead.cell_labels):
                continue
            theirs = self.outliers(other)
            cells = np.arange(len(own.values)) if other is table else np.array([cell])
            gains = _gain(own, cell, theirs.sizes[cells]) + _gain(theirs, cells, own.sizes[cell])
            best = int(np.nan_to_num(gains).argmax())
            options.append((float(np.nan_to_num(gains[best])), other, int(cells[best])))
        gain, other, partner = max(options, key=lambda option: option[0])
        if gain < 2:
            return
        theirs = self.outliers(other)
        new = abs(theirs.values[partner]) * np.sign(own.values[cell])
        given = abs(own.values[cell]) * np.sign(theirs.values[partner])
        second = Place("cell", other, np.array([partner]), cell_text(self.formulas, other, partner))
        traits = {"typo": 1.0, "distance": abs(np.log10(new / own.values[cell])) / 2, **own.traits(cell, new)}
        traits |= number_traits("old", own.values[[cell]]) | number_traits("new", np.array([new]))
        text = f"{place.text} ({own.values[cell]:.6g}) has changed places with {second.text} ({abs(new):.6g})"
        first = place.set_to(np.array([new]), traits, text)
        patch = Patch.joined([first.patch, second.set_to(np.array([given]), {}, text).patch])
        yield replace(first, patch=patch)


def _gain(outliers: Outliers, cells: int | Indices, new: Floats) -> Floats:
    """Return by how many spreads new sizes bring some cells nearer to what is expected of them."""
    expected = outliers.expected[cells]
    gains: Floats = (np.abs(outliers.sizes[cells] - expected) - np.abs(new - expected)) / outliers.spread
    return gains
