"""Unrelated blocks that stand side by side look like a table, but their lines are not level."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median_low

from proctor.apps.documents.page.content import Box, bounds
from proctor.apps.documents.page.lines import Span, lines_of
from proctor.apps.documents.tables.runs import tabular_runs


def without_neighbours(lines: Sequence[Span], rules: Sequence[Box]) -> list[Sequence[Span]]:
    """Cut a region where unrelated blocks stand side by side, such as an address and a summary of figures."""
    regions: list[Sequence[Span]] = []
    done = 0
    for run, xs in tabular_runs(lines, rules):
        start = run.start
        stop = run.stop
        for x in xs:
            while start > done and _hangs_on(lines[start - 1], lines[start], x):
                start -= 1
            while stop < len(lines) and _hangs_on(lines[stop], lines[stop - 1], x):
                stop += 1
            words = [word for line in lines[start:stop] for word in line.words]
            left = lines_of(word for word in words if word.x < x)
            right = lines_of(word for word in words if word.x >= x)
            if start >= done and _are_unrelated(left, right, rules):
                regions += [lines[done:start], left, right]
                done = stop
                break
            start = run.start
            stop = run.stop
    return [region for region in [*regions, lines[done:]] if region]


def _hangs_on(line: Span, neighbour: Span, x: float) -> bool:
    return not line.left < x < line.right and line.y_overlap(neighbour) > -0.9 * line.size


def _are_unrelated(left: Sequence[Span], right: Sequence[Span], rules: Sequence[Box]) -> bool:
    """Say whether the lines on two sides are spaced without regard to each other, as no table's cells are."""
    if min(len(left), len(right)) < 2:
        return False
    first = bounds(left)
    second = bounds(right)
    is_joined = any(
        rule.x_overlap(first) > 0 < rule.x_overlap(second) and first.top < rule.y < first.bottom
        for rule in rules
    )
    if is_joined or second.left - first.right < 2 * left[0].size:
        return False
    fewer, more = sorted((left, right), key=len)
    middles = [line.y for line in more] + [(above.y + below.y) / 2 for above, below in pairwise(more)]
    centred = sum(any(abs(line.y - y) < 0.08 * line.size for y in middles) for line in fewer)
    # A scan that is slightly askew shifts all of one side alike.
    offsets = [min((each.y - line.y for each in more), key=abs) for line in fewer]
    usual = median_low(offsets)
    level = sum(abs(offset - usual) < 0.1 * left[0].size for offset in offsets)
    return max(centred, level) <= len(fewer) / 2
