"""The lines of one column are grouped into paragraphs and items of lists."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import median

from proctor.apps.documents.page.content import bounds
from proctor.apps.documents.page.hyphens import Hyphens
from proctor.apps.documents.page.lines import (
    BULLETS,
    MARKER,
    Span,
    continues,
    lines_of,
    phrases_of,
)
from proctor.apps.documents.structure.blocks import Block, Kind

_SENTENCE_END = re.compile(r"[.:;!?。][\"'”’)\d]{0,3}$")  # noqa: RUF001
_UNSPACED = re.compile("(?<=[\u3000-\u9fff\uff00-\uffef]) (?=[\u3000-\u9fff\uff00-\uffef])")
_NUMBERED = re.compile(r"(?:\d{1,2}\.)+\d{1,2}\.? +[^\W\d]")


def paragraphs_of(lines: Sequence[Span]) -> Iterator[list[Span]]:
    """Yield each paragraph's lines. Short blocks that stand side by side are read one after the other."""
    spaces = sorted(_space(above, below) for above, below in pairwise(lines) if continues(below.text))
    usual = min(1.4, max(0.1, median(spaces))) if len(spaces) > 1 else 0.35
    groups = [[lines[0]]]
    for above, below in pairwise(lines):
        if _space(above, below) > usual + 0.33:
            groups.append([])
        groups[-1].append(below)
    edge = bounds(lines).right
    for group in groups:
        sides = _side_by_side(group)
        for side in sides:
            yield from _split(side, edge if len(sides) == 1 else bounds(side).right + 100)


def block_of(lines: Sequence[Span], edge: float, hyphens: Hyphens) -> Block:
    """Join a paragraph's lines. A line that stops well short of `edge` keeps its break."""
    text = lines[0].text
    for above, below in pairwise(lines):
        is_broken = above.text[-1] in "-\u2010\xad"
        is_short = above.right + below.words[0].width + 3 * above.size < edge and not continues(below.text)
        is_field = len(phrases_of(below)) > 1 and phrases_of(below)[0].text.endswith(":")
        if is_broken:
            text = hyphens.rejoin(f"{text}\n{below.text}")
        else:
            text += ("\n" if is_short or is_field else " ") + below.text
    text = _UNSPACED.sub("", hyphens.rejoin(text))
    marker = _marker(lines[0])
    size = median(line.size for line in lines)
    bold = all(line.bold for line in lines)
    kind: Kind = "item" if marker else "paragraph"
    return Block(kind, text.removeprefix(marker).strip(), bounds(lines), marker=marker, size=size, bold=bold)


def _space(above: Span, below: Span) -> float:
    return (below.top - above.bottom) / min(above.size, below.size)


def _marker(line: Span) -> str:
    first = line.words[0].text
    if not any(map(str.isalnum, line.text[len(first) - 1 :])):
        return ""
    if len(line.words) > 1 and MARKER.fullmatch(first):
        is_set_off = line.words[1].left - line.words[0].right > 0.45 * line.size
        is_initial = len(first) == 2 and first[0].isupper() and first[1] == "."
        return "" if is_initial and not is_set_off else first
    if first == "o" and len(line.words) > 1 and line.words[1].left - line.words[0].right > 0.7 * line.size:
        return first
    return first[0] if first[0] in BULLETS[:10] and first[1:2].isalpha() else ""


def _side_by_side(lines: Sequence[Span]) -> list[list[Span]]:
    """Split lines at a wide gap that runs through all of them, unless it parts labels from their values."""
    phrases = sorted((phrase for line in lines for phrase in phrases_of(line)), key=lambda each: each.left)
    reach = phrases[0].right
    for phrase in phrases[1:] if len(lines) > 1 else ():
        if phrase.left - reach > 2.5 * phrase.size:
            words = [word for line in lines for word in line.words]
            left = lines_of(word for word in words if word.x < phrase.left)
            right = lines_of(word for word in words if word.x >= phrase.left)
            labels = sum(line.text.endswith(":") or len(line.text) < 5 for line in left)
            figures = sum(not any(map(str.isalpha, line.text)) for line in right)
            is_far = phrase.left - reach > 5 * phrase.size or len(left) != len(right)
            if labels <= len(left) / 2 and figures <= len(right) / 2 and is_far:
                return [left, *_side_by_side(right)]
        reach = max(reach, phrase.right)
    return [list(lines)]


def _split(lines: Sequence[Span], edge: float) -> Iterator[list[Span]]:
    """Split evenly spaced lines where the font changes, an item begins, or an indent follows a full stop."""
    paragraph = [lines[0]]
    for above, line in pairwise(lines):
        is_ended = bool(_SENTENCE_END.search(above.text))
        is_short = above.right + line.words[0].width + 2 * line.size < edge
        is_listed = bool(_marker(paragraph[0]))
        marker = _marker(line)
        is_new_item = bool(marker) and (marker in BULLETS[:-5] or is_ended or is_short or is_listed)
        is_new_font = abs(line.size / above.size - 1) > 0.12 or (
            line.bold != above.bold and (is_short or is_ended) and not continues(line.text)
        )
        indent = (line.left - above.left) / line.size
        is_indented = 0.7 < indent < 6 and is_ended and not (is_listed and len(paragraph) == 1)
        is_after_list = is_listed and (indent < -0.7 or is_short) and line.left < paragraph[0].left + 2
        is_after_text = is_ended and is_short and len(paragraph) > 1 and paragraph[-2].width > 25 * line.size
        is_numbered = bool(_NUMBERED.match(line.text)) and (is_ended or is_short)
        starts = is_indented or is_after_list or is_after_text or is_numbered
        if is_new_item or is_new_font or (starts and not line.text[0].islower()):
            yield paragraph
            paragraph = []
        paragraph.append(line)
    yield paragraph
