"""This module finds where a table without a grid begins and ends among a column's lines."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from proctor.apps.documents.page.content import Box, Word, bounds
from proctor.apps.documents.page.lines import MARKER, Span, continues, is_value, phrases_of, span_of
from proctor.apps.documents.tables.separators import Phrases, columns_of, separators

_CAPTION = re.compile(
    r"(?:Tab(?:le|elle|leau|la|\.)|Fig(?:ure|\.)|Chart|Exhibit) ?[A-Z]?\d|(?:Source|Note)s? ?:"
)
_LEADER = re.compile(r"[.·…_]+")
_MAX_WRAPPED = 8


def tabular_runs(lines: Sequence[Span], rules: Sequence[Box]) -> Iterator[tuple[slice, list[float]]]:
    """Yield each run of lines that may be a table, with the separators of its columns."""
    split = [cells_of(line) for line in lines]
    start = 0
    taken = 0
    while start < len(lines):
        if len(split[start]) < 2 or _is_other_matter(lines[start]):
            start += 1
            continue
        stop = _end_of_run(lines, split, start)
        if stop - start > 1 and (xs := separators(split[start:stop])):
            while start > taken and _is_wrapped(lines[start - 1], lines[start], xs, rules):
                start -= 1
            while stop < len(lines) and _is_wrapped(lines[stop], lines[stop - 1], xs, rules):
                stop += 1
            yield slice(start, stop), xs
            taken = stop
        start = stop


def _is_other_matter(line: Span) -> bool:
    """Say whether a line is a caption, holds a large title, or stands for a ruled table."""
    sizes = [phrase.size for phrase in phrases_of(line) if len(phrase.text) > 4]
    if sizes and max(sizes) > 1.7 * min(sizes):
        return True
    return not all(word.text for word in line.words) or bool(_CAPTION.match(line.text))


def cells_of(line: Span) -> list[Span]:
    """Return a line's phrases, without the dots that lead from a label to its number."""
    words: list[Word] = []
    for is_dots, group in groupby(line.words, lambda word: bool(_LEADER.fullmatch(word.text))):
        run = list(group)
        is_close = all(then.left - first.right < line.size for first, then in pairwise(run))
        if not (is_dots and is_close and sum(len(word.text) for word in run) > 4):
            words += run
    if 0 < len(words) < len(line.words):
        line = span_of(words)
    phrases = phrases_of(line)
    is_item = len(phrases) == 2 and MARKER.fullmatch(phrases[0].text) and not is_value(phrases[1].text)
    return [line] if is_item else phrases


def _end_of_run(lines: Sequence[Span], split: Sequence[Phrases], start: int) -> int:
    """Return the index after the last line of several phrases that fits the table that begins at `start`."""
    stop = start + 1
    spacing = 0.0
    for index in range(start + 1, len(lines)):
        line = lines[index]
        space = (line.top - lines[index - 1].bottom) / line.size
        body = [each for each in split[max(start, stop - 12) : stop] if len(each) > 1]
        if space > max(2.6, 1.3 * spacing) + 1.5 * (len(split[index]) == len(body[-1]) > 2):
            break
        if len(body) > 3 and space < spacing + 0.3 and _is_next_entry(line, split[index], body):
            stop = index + 1
            continue
        if _is_other_matter(line):
            break
        if len(split[index]) == 1:
            is_title = line.size > 1.15 * max(each.size for each in lines[start:stop])
            is_prose = _straddles(split[index], body) and line.width > 0.6 * bounds(lines[start:stop]).width
            is_section = index == stop and index + 1 < len(lines) and _is_record(split[index + 1], body)
            if is_title or (is_prose and not is_section) or index - stop >= _MAX_WRAPPED:
                break
            continue
        is_apart = index > stop or space > max(0.7, spacing + 0.3)
        if _is_new_header(split[index], body) or (is_apart and _starts_another(split[index], body)):
            break
        spacing = max(spacing, space) if index == stop else spacing
        stop = index + 1
    return stop


def _straddles(line: Phrases, others: Sequence[Phrases]) -> int:
    """Count the phrases of a line that reach over a gap in most of the other lines."""
    return sum(
        sum(sum(phrase.x_overlap(each) > 0 for each in other) > 1 for other in others) > len(others) / 2
        for phrase in line
    )


def _is_new_header(line: Phrases, body: Sequence[Phrases]) -> bool:
    """Say whether a line is a row of words in new columns: either bold, or many more than those above."""
    if len(body) < 2 or any(is_value(phrase.text) for phrase in line) or _is_aligned(line, body):
        return False
    is_bold = all(phrase.bold for phrase in line) and not body[-1][-1].bold
    return is_bold or (len(body) > 2 and len(line) > max(map(len, body)) + 1)


def _is_next_entry(line: Span, phrases: Phrases, body: Sequence[Phrases]) -> bool:
    """Say whether a line ends in an amount under those above, which outweighs what is odd in its words."""
    last = phrases[-1]
    amounts = [each for other in body for each in other[1:] if is_value(each.text)]
    is_under = sum(abs(last.right - each.right) < 0.4 * last.size for each in amounts) > 1
    return len(phrases) > 1 and is_value(last.text) and is_under and all(word.text for word in line.words)


def _is_record(line: Phrases, body: Sequence[Phrases]) -> bool:
    return len(line) > 1 and is_value(line[-1].text) and _is_aligned(line, body)


def _is_aligned(line: Phrases, body: Sequence[Phrases]) -> bool:
    """Say whether each phrase shares an edge or its centre with one in the lines above."""
    above = [each for other in body for each in other]
    return len(line) <= max(map(len, body)) and all(
        any(
            min(abs(phrase.left - each.left), abs(phrase.right - each.right), abs(phrase.x - each.x)) < 2
            for each in above
        )
        for phrase in line
    )


def _starts_another(line: Phrases, body: Sequence[Phrases]) -> bool:
    """Say whether a line that is set apart is a new header, or has other columns than the lines above."""
    widest = max(map(len, body))
    is_header = len(line) > 2 and not any(is_value(phrase.text) for phrase in line)
    has_values = sum(any(is_value(phrase.text) for phrase in each[1:]) for each in body) > len(body) / 2
    if is_header and ((has_values and len(body) > 1) or (len(line) > widest + 1 and len(body) > 1)):
        return True
    is_group_header = len(body) == 1 and len(line) > widest
    strays = sum(all(phrase.x_overlap(each) < 0 for other in body for each in other) for phrase in line)
    if len(body) > 2 and strays > len(line) / 2:
        return True
    is_total = is_value(line[-1].text) and any(abs(line[-1].right - each[-1].right) < 2 for each in body)
    if _straddles(line, body) >= len(line) / 2 and not is_total:
        return True
    return not is_group_header and sum(bool(_straddles(each, [line])) for each in body) > len(body) / 2 > 0.5


def _is_wrapped(line: Span, neighbour: Span, xs: Sequence[float], rules: Sequence[Box]) -> bool:
    """Say whether a line next to the table's first or last is more of that row, or a header above it."""
    upper, lower = sorted((line, neighbour), key=lambda each: each.y)
    columns = columns_of(line, xs)
    if len(phrases_of(line)) > 1 or not line.text or _CAPTION.match(line.text):
        return False
    if line is upper:
        return (
            lower.top - upper.bottom < 0.9 * line.size and columns.start > 0 and line.size < 1.15 * lower.size
        )
    is_ruled_off = any(upper.y < rule.y < lower.y and rule.x_overlap(line) > 0 for rule in rules)
    is_rest = continues(line.text) or is_value(line.text)
    is_close = lower.top - upper.bottom < 0.5 * line.size
    return is_close and not is_ruled_off and len(columns) == 1 and (columns.start > 0 or is_rest)
