"""A ruled table is found as a grid of rules that touch. A missing rule joins the cells on either side."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, pairwise
from statistics import median

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from proctor.apps.documents.page.content import Box, Word, bounds
from proctor.apps.documents.page.lines import Span, continues, is_value, lines_of, phrases_of, span_of
from proctor.apps.documents.tables.rows import grid_lines, is_one_row, rows_of
from proctor.apps.documents.tables.separators import columns_of, separators, split_at
from proctor.apps.documents.tables.table import Place, Table, has_axis, table_of

_TOUCH = 3.5
_SNAP = 3.0
_MAX_PLACES = 40_000
_Boundaries = dict[float, tuple[float, float]]
"""Each boundary of the grid stands for all the rules in a range of places."""


@dataclass(frozen=True)
class _Grid:
    across: Sequence[Box]
    down: Sequence[Box]

    def walls(self, y: float) -> list[float]:
        """Return where vertical rules pass this height."""
        return sorted(rule.x for rule in self.down if rule.top - 1 <= y <= rule.bottom + 1)


def ruled_tables(words: Sequence[Word], rules: Sequence[Box]) -> Iterator[Table]:
    """Yield the tables, the smallest first, so that a frame around a table does not take its words."""
    free = list(words)
    for grid in _grids(rules):
        frame = bounds([*grid.across, *grid.down])
        inside = [word for word in free if frame.holds(word)]
        if len(inside) < 4:
            continue
        for part in _parts(grid, frame, inside):
            if table := _table(grid, part, [word for word in inside if part.holds(word)]):
                taken = set(table.words)
                free = [word for word in free if word not in taken]
                yield table


def _labels(count: int, pairs: Sequence[tuple[int, int]]) -> list[int]:
    """Number the connected components of a graph with these edges."""
    ends = np.array(pairs, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(pairs)), (ends[0], ends[1])), (count, count))
    return list(connected_components(graph, directed=False)[1].tolist())


def _grids(rules: Sequence[Box]) -> list[_Grid]:
    across = [rule for rule in rules if rule.width > rule.height]
    down = [rule for rule in rules if rule.width <= rule.height]
    if not across or not down:
        return []
    left, right, y = np.array([(rule.left, rule.right, rule.y) for rule in across]).T[:, :, None]
    top, bottom, x = np.array([(rule.top, rule.bottom, rule.x) for rule in down]).T
    touching = (left - _TOUCH < x) & (x < right + _TOUCH) & (top - _TOUCH < y) & (y < bottom + _TOUCH)
    pairs = [(first, len(across) + second) for first, second in np.argwhere(touching).tolist()]
    groups: dict[int, tuple[list[Box], list[Box]]] = defaultdict(lambda: ([], []))
    for index, label in enumerate(_labels(len(across) + len(down), pairs)):
        is_down = index >= len(across)
        groups[label][is_down].append(down[index - len(across)] if is_down else across[index])
    grids = [_Grid(*group) for group in groups.values() if all(group)]
    return sorted(grids, key=lambda grid: (box := bounds([*grid.across, *grid.down])).width * box.height)


def _snapped(places: Sequence[float]) -> list[float]:
    groups: list[list[float]] = []
    for place in sorted(places):
        if not groups or place - groups[-1][-1] > _SNAP:
            groups.append([])
        groups[-1].append(place)
    return [sum(group) / len(group) for group in groups]


def _boundaries(places: Sequence[float], centres: Sequence[float], narrowest: float) -> _Boundaries:
    """Merge the rules that have no text between them, such as double lines and the edges of a cell's
    shading."""
    ordered = sorted(centres)
    groups: list[list[float]] = []
    for place in sorted(places):
        last = groups[-1][-1] if groups else None
        if last is None or (place - last > narrowest and bisect(ordered, place) > bisect(ordered, last)):
            groups.append([])
        groups[-1].append(place)
    return {(group[0] + group[-1]) / 2: (group[0], group[-1]) for group in groups}


def _parts(grid: _Grid, frame: Box, words: Sequence[Word]) -> Iterator[Box]:
    """Split a frame into tables. Titles and notes that are boxed with a table are left out of it."""
    ys = _snapped([frame.top, frame.bottom, *(rule.y for rule in grid.across)])
    parts: list[list[tuple[Box, list[float]]]] = [[]]
    known: list[float] = []
    text = bounds(words)
    for top, bottom in pairwise(ys):
        band = Box(frame.left, top, frame.right, bottom)
        if not (own := [word for word in words if top <= word.y < bottom]):
            continue
        walls = [x for x in grid.walls(band.y) if text.left < x < text.right]
        lines = lines_of(own)
        is_prose = not walls and len(lines) > 3 and all(len(phrases_of(line)) < 3 for line in lines)
        is_other = bool(walls and known) and all(abs(x - each) > _SNAP for x in walls for each in known)
        if is_prose or is_other:
            parts.append([])
            known = []
        known += walls
        is_short = len(lines) == 1 and len(own) < 8 and ":" not in lines[0].text
        is_tabular = (is_short or any(len(phrases_of(line)) > 1 for line in lines)) and not is_prose
        is_header = (
            len(lines) < 4
            and any(len(phrases_of(line)) > 1 for line in lines)
            and not is_prose
            and ":" not in lines[0].text
        )
        parts[-1].append((band, walls or [0.0] * (is_tabular if known else is_header)))
    for part in parts:
        if any(any(walls) for _, walls in part) and (walled := [band for band, walls in part if walls]):
            yield bounds(walled)


def _table(grid: _Grid, box: Box, words: Sequence[Word]) -> Table | None:
    down = [rule for rule in grid.down if rule.y_overlap(box) > _TOUCH]
    if len(words) < 4:
        return None
    narrowest = 0.8 * median(word.size for word in words)
    across = [rule for rule in grid.across if box.top <= rule.y <= box.bottom]
    ruled_xs = _boundaries(
        [box.left, box.right, *(rule.x for rule in down)], [word.x for word in words], narrowest
    )
    ruled_ys = _boundaries(
        [box.top, box.bottom, *(rule.y for rule in across)], [word.y for word in words], _SNAP
    )
    if len(ruled_xs) * len(ruled_ys) > _MAX_PLACES:
        return None
    inner_xs = list(ruled_xs)[1:-1]
    inner_ys = list(ruled_ys)[1:-1]
    bands = [
        [_phrases(line, grid.walls(line.y)) for line in lines_of(band)]
        for _, band in groupby(sorted(words, key=lambda word: word.y), lambda word: bisect(inner_ys, word.y))
    ]
    xs = sorted(
        [
            *inner_xs,
            *_unruled_columns([line for band in bands for line in band], [box.left, *inner_xs, box.right]),
        ]
    )
    bands = [[split_at(line, xs) for line in band] for band in bands]
    ys = sorted([*inner_ys, *_unruled_rows(bands, xs)])
    edges = ([box.top, *ys, box.bottom], [box.left, *xs, box.right])
    enclosures = _enclosures(grid, *edges, ruled_ys, ruled_xs)
    members: dict[int, list[tuple[Place, Span]]] = defaultdict(list)
    for phrase in (phrase for band in bands for line in band for phrase in line):
        row = bisect(ys, phrase.y)
        place = (range(row, row + 1), columns_of(phrase, xs))
        members[enclosures[row, bisect(xs, phrase.x)]].append((place, phrase))
    placed: list[tuple[Place, Sequence[Word]]] = []
    for label, own in members.items():
        rows, columns = np.nonzero(enclosures == label)
        whole = (range(rows.min(), rows.max() + 1), range(columns.min(), columns.max() + 1))
        is_one = len(rows) == len(whole[0]) * len(whole[1]) and _is_one_cell(own)
        placed += [(whole if is_one else place, phrase.words) for place, phrase in own]
    table = table_of(placed)
    return table if _is_table(table, grid, box) else None


def _phrases(line: Span, walls: Sequence[float]) -> list[Span]:
    cells = groupby(line.words, lambda word: bisect(walls, word.x))
    return [phrase for _, words in cells for phrase in phrases_of(span_of(list(words)))]


def _unruled_columns(lines: Sequence[Sequence[Span]], xs: Sequence[float]) -> Iterator[float]:
    """Yield the separators between columns of numbers that share the space between two rules."""
    for left, right in pairwise(xs):
        own = [kept for line in lines if (kept := [each for each in line if left <= each.x < right])]
        paired = [line for line in own if len(line) > 1 and any(is_value(each.text) for each in line)]
        if len(paired) >= max(3, len(own) / 2):
            yield from separators(own)


def _unruled_rows(bands: Sequence[Sequence[Sequence[Span]]], xs: Sequence[float]) -> Iterator[float]:
    """Yield the boundaries between records that share the space between two rules."""
    total = sum(map(len, bands))
    placed = iter(grid_lines([line for band in bands for line in band], xs))
    for band in bands:
        lines = list(islice(placed, len(band)))
        is_body = len(band) > 0.6 * total and len(bands) <= 3 and len(band) > 3
        labelled = sum(bool(line.values - {0}) and len(line.cells) > 1 for line in lines)
        # Where no band has more than two lines, the second lines are wrapped cells.
        is_shared = labelled > 1 and max(map(len, bands)) > 2 and not is_one_row(lines)
        if is_body or (band is not bands[0] and is_shared):
            for above, below in pairwise(rows_of(lines)):
                yield (above[-1].box.y + below[0].box.y) / 2


def _enclosures(
    grid: _Grid, ys: Sequence[float], xs: Sequence[float], ruled_ys: _Boundaries, ruled_xs: _Boundaries
) -> NDArray[np.int64]:
    """Label each place of the grid, so that places with no rule between them have the same label."""
    width = len(xs) - 1
    height = len(ys) - 1
    pairs = []
    for row, y in enumerate(ys[1:-1]):
        if reach := ruled_ys.get(y):
            spans = [(rule.left, rule.right) for rule in grid.across if reach[0] <= rule.y <= reach[1]]
            pairs += [(row * width + at, (row + 1) * width + at) for at in _openings(xs, spans)]
    for column, x in enumerate(xs[1:-1]):
        if reach := ruled_xs.get(x):
            spans = [(rule.top, rule.bottom) for rule in grid.down if reach[0] <= rule.x <= reach[1]]
            pairs += [(at * width + column, at * width + column + 1) for at in _openings(ys, spans)]
    return np.array(_labels(width * height, pairs)).reshape(height, width)


def _openings(edges: Sequence[float], spans: Sequence[tuple[float, float]]) -> list[int]:
    """Return the intervals between the edges that the spans leave mostly open."""
    return [
        index
        for index, (low, high) in enumerate(pairwise(edges))
        if sum(max(0, min(high, end) - max(low, start)) for start, end in spans) < 0.5 * (high - low)
    ]


def _is_one_cell(members: Sequence[tuple[Place, Span]]) -> bool:
    """Say whether the phrases within one enclosure are one text, or cells whose rules were not drawn."""
    for (first_place, first), (place, then) in pairwise(members):
        if place[0] == first_place[0]:
            if place[1].start >= first_place[1].stop or place[1].stop <= first_place[1].start:
                return False
        elif (is_value(first.text) and is_value(then.text)) or (
            then.top - first.bottom > 0.45 * then.size and not continues(then.text)
        ):
            return False
    return True


def _is_table(table: Table, grid: _Grid, box: Box) -> bool:
    """Tell a table from a chart, whose bars and grid lines enclose little text or cut through it."""
    if table.full_rows < 2 or table.columns < 2 or table.filled < 0.3 or has_axis(table):
        return False
    cut = sum(
        any(word.left + 2 < x < word.right - 2 for x in grid.walls(word.y)) for word in table.words[:200]
    )
    inked = sum(word.width * word.height for word in table.words) / (box.width * box.height)
    return cut < 0.15 * len(table.words[:200]) and (inked > 0.04 or table.filled > 0.7)
