"""The columns of a table without vertical rules are separated where many lines have a gap."""

from bisect import bisect
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import NDArray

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
    support = inside.sum(axis=0)
    usable = support > 1.5 * crossing
    preference = np.diff(edges) / 1e4 + 0.2 * _between_figures(lines, places)
    open_gaps = np.ones(len(gaps), bool)
    found = []
    while (gains := inside[open_gaps].sum(axis=0) * usable).any():
        # Of places that explain equally many gaps, one between columns of figures is best, then the widest.
        merit = np.where(gains > 0, gains - 2.0 * crossing + preference, -np.inf)
        best = int(merit.argmax())
        if gains[best] > crossing[best] or support[best] > 3 * crossing[best]:
            found.append(float(places[best]))
            open_gaps &= ~inside[:, best]
        usable[best] = False
    return sorted(found)


def _between_figures(lines: Sequence[Phrases], places: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mark the places to the right of figures that end flush, up to whatever comes next.

    Under headers that start flush left, a debit is nearer to the header of the credits than to its own.
    """
    phrases = [phrase for line in lines for phrase in line]
    marked = np.zeros(len(places), bool)
    for edge in {round(phrase.right) for line in lines for phrase in line[1:] if is_value(phrase.text)}:
        following = min((phrase.left for phrase in phrases if phrase.left > edge), default=edge)
        marked |= (edge - 1 < places) & (places < following)
    return marked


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
