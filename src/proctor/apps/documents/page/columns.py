"""A page is cut into regions, in reading order, at the gutters between columns of running text.

The gaps between a table's columns look like gutters too. They differ in that no text flows down beside them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from proctor.apps.documents.page.content import Box, Word, bounds
from proctor.apps.documents.page.lines import (
    MARKER,
    Span,
    continues,
    is_right_to_left,
    lines_of,
    phrases_of,
)

_CANDIDATES = 8
_MAX_DEPTH = 12


def regions_of(words: Sequence[Word], rules: Sequence[Box], depth: int = 0) -> list[list[Span]]:
    """Return each region's lines. A region is one column, or what spans the page between columns."""
    lines = lines_of(words)
    gutters = [
        (score, x, run)
        for x in (_candidates(lines) if depth < _MAX_DEPTH else ())
        for run in _clear_runs(lines, rules, x)
        if (score := _score(lines[run], x))
    ]
    if not gutters:
        return [lines] if lines else []
    _, x, run = max(gutters, key=lambda gutter: gutter[0] + gutter[2].stop - gutter[2].start)
    sides = _sides(lines[run], x)[:: -1 if is_right_to_left(words) else 1]
    parts = [_words(lines[: run.start]), *sides, _words(lines[run.stop :])]
    return [region for part in parts for region in regions_of(part, rules, depth + 1)]


def _words(lines: Sequence[Span]) -> list[Word]:
    return [word for line in lines for word in line.words]


def _sides(lines: Sequence[Span], x: float) -> list[list[Word]]:
    words = _words(lines)
    return [[word for word in words if word.x < x], [word for word in words if word.x >= x]]


def _candidates(lines: Sequence[Span]) -> list[float]:
    """Return places just left of where many phrases start, or just right of where many end."""
    margin = min((line.left for line in lines), default=0)
    edge = max((line.right for line in lines), default=0)
    places: Counter[int] = Counter()
    for line in lines:
        for phrase in phrases_of(line):
            if _is_long(phrase):
                places[round((phrase.left - 0.4 * line.size) / 2) * 2] += phrase.left > margin + 50
                places[round((phrase.right + 0.4 * line.size) / 2) * 2] += phrase.right < edge - 50
    return [x for x, count in places.most_common(_CANDIDATES) if count >= 2]


def _clear_runs(lines: Sequence[Span], rules: Sequence[Box], x: float) -> Iterator[slice]:
    """Yield the runs of lines that leave x clear, without the headers or tables at their ends."""
    crossing = [rule.y for rule in rules if rule.left < x - 20 and x + 20 < rule.right]

    def is_clear(index: int) -> bool:
        return not any(word.left - 1.5 < x < word.right + 1.5 for word in lines[index].words)

    for clear, group in groupby(range(len(lines)), is_clear):
        indices = list(group)
        if not clear or len(indices) < 3:
            continue
        runs = [[indices[:1]]]
        for above, below in pairwise(indices):
            if any(lines[above].y < y < lines[below].y for y in crossing):
                runs.append([[]])
            elif _is_set_apart(lines[above], lines[below]):
                runs[-1].append([])
            runs[-1][-1].append(below)
        for chunks in runs:
            kept = [
                chunk
                for chunk in chunks
                if any(_flowing(lines_of(side), -1) for side in _sides([lines[at] for at in chunk], x))
            ]
            if kept and not _is_ruled_row(lines[kept[0][0] : kept[-1][-1] + 1], crossing):
                yield slice(kept[0][0], kept[-1][-1] + 1)


def _is_set_apart(above: Span, below: Span) -> bool:
    is_heading = below.size > 1.15 * above.size
    return below.top - above.bottom > (0.9 if is_heading else 1.7) * above.size


def _is_ruled_row(lines: Sequence[Span], rules: Sequence[float]) -> bool:
    """Say whether a few lines lie closely under one of several rules, as wrapped cells of a table do."""
    first = lines[0]
    is_under = len(phrases_of(first)) > 1 and any(0 < first.y - y < 1.7 * first.size for y in rules)
    return len(lines) < 15 and is_under and sum(abs(first.y - y) < 22 * first.size for y in rules) > 1


def _is_long(phrase: Span) -> bool:
    return phrase.width > 8 * phrase.size and (len(phrase.words) >= 3 or not phrase.text.isascii())


def _flowing(lines: Sequence[Span], nearest: int) -> list[Span]:
    """Return the phrases at one end of the lines that fill their column, and run on into the next line."""
    phrases = [phrases_of(line)[nearest] for line in lines]
    widths = sorted(phrase.width for phrase in phrases if _is_long(phrase))
    return [
        first
        for first, then in pairwise(phrases)
        if _is_long(first)
        and first.width > 0.72 * widths[len(widths) * 3 // 4]
        and then.top - first.bottom < 1.3 * first.size
        and abs(then.left - first.left) < 4 * first.size + first.width * is_right_to_left(first.words)
        and continues(then.text)
    ]


def _score(lines: Sequence[Span], x: float) -> int:
    """Return how many lines flow beside x, or 0 if x is not a gutter."""
    sides = [lines_of(side) for side in _sides(lines, x)]
    if not all(sides):
        return 0
    flows = [_flowing(sides[0], -1), _flowing(sides[1], 0)]
    main = max((0, 1), key=lambda side: len(flows[side]))
    flow = flows[main]
    other = sides[1 - main]
    if len(flow) < 2 or len(flow) < 0.2 * len(sides[main]) or _has_labels(sides[main], bounds(flow)):
        return 0
    width = bounds(flow).width
    if (second := flows[1 - main]) and not _has_labels(other, bounds(second)):
        is_alike = 0.7 < bounds(second).width / width < 1.4
        if is_alike or len(second) >= 0.4 * len(other):
            return len(flow) + len(second)
    # A table's cells share their baselines. What merely stands beside a column of text does not.
    astray = sum(all(abs(line.y - each.y) > 0.2 * line.size for each in sides[main]) for line in other)
    is_wide = bounds(other).width > 0.6 * width
    if len(flow) >= 4 and (astray > 0.5 * len(other) or len(flow) > 0.7 * len(sides[main])) and is_wide:
        return len(flow)
    is_end_of_text = len(other) <= 2 and all(map(_is_long, other[:1])) and continues(other[0].text)
    return len(flow) if is_end_of_text or (len(flow) >= 8 and astray > 0.7 * len(other) > 3) else 0


def _has_labels(lines: Sequence[Span], flow: Box) -> bool:
    """Say whether a narrow column stands beside the running text, as in a table."""
    outside = [word for word in _words(lines) if flow.x_overlap(word) < 0 and not MARKER.fullmatch(word.text)]
    return len(lines_of(outside)) >= 3 and bounds(outside).width < 0.6 * flow.width
