"""The columns of a table without vertical rules are separated where many lines have a gap."""

from bisect import bisect
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from proctor.apps.documents.page.lines import Span, is_value, span_of

Phrases = Sequence[Span]
"""These are the phrases of one line, from left to right."""


def separators(lines: Sequence[Phrases]) -> list[float]:
    """Return the fewest places that lie in all the gaps, leaving out those that too many phrases cross."""
    gaps = np.array([(first.right, then.left) for line in lines for first, then in pairwise(line)])
    if not len(gaps):
        return []
    spans = np.array([(phrase.left, phrase.right) for line in lines for phrase in line])
    edges = np.unique(np.round(spans * 2) / 2)
    places = (edges[1:] + edges[:-1]) / 2
    inside = (gaps[:, :1] < places) & (places < gaps[:, 1:])
    crossing = ((spans[:, :1] < places) & (places < spans[:, 1:])).sum(axis=0)
    usable = inside.sum(axis=0) > 1.5 * crossing
    open_gaps = np.ones(len(gaps), bool)
    found = []
    while (gains := inside[open_gaps].sum(axis=0) * usable).any():
        # Of places that explain equally many gaps, the widest clear strip is the best.
        merit = np.where(gains > 0, gains - 2.0 * crossing + np.diff(edges) / 1e4, -np.inf)
        best = int(merit.argmax())
        if gains[best] > crossing[best]:
            found.append(float(places[best]))
            open_gaps &= ~inside[:, best]
        usable[best] = False
    return sorted(found)


def split_at(line: Phrases, xs: Sequence[float]) -> list[Span]:
    """Split the phrases that are two cells set close together, and so have a gap at a separator."""
    parts = []
    for phrase in line:
        groups = [list(run) for _, run in groupby(phrase.words, lambda word: bisect(xs, word.x))]
        merged = groups[:1]
        for group in groups[1:]:
            first = merged[-1][-1]
            then = group[0]
            x = xs[bisect(xs, first.x)] if bisect(xs, first.x) < len(xs) else first.x
            gap = then.left - first.right
            is_clear = first.right - 0.6 * first.size < x < then.left + 0.6 * first.size
            is_wide = gap > (0.75 if first.monospaced else 0.4) * first.size
            if is_clear and (is_wide or is_value(" ".join(word.text for word in group))):
                merged.append(group)
            else:
                merged[-1] = merged[-1] + group
        parts += [phrase] if len(merged) == 1 else [span_of(group) for group in merged]
    return parts


def columns_of(phrase: Span, xs: Sequence[float]) -> range:
    """Return the columns that a phrase lies in. One that barely passes a separator stays on its side."""
    slack = min(0.6 * phrase.size, phrase.width / 2)
    first = bisect(xs, phrase.left + slack)
    return range(first, max(first, bisect(xs, phrase.right - slack)) + 1)
