"""The embedded text is compared with the rendered page, to keep what it shows and to notice what is missing.

The page is rendered with its text and without. A word is visible if the two differ in its box, whatever hid
the others: their colour, a cover, a clipping path, a layer that is switched off or the edge of the page.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pypdfium2.raw as raw

from proctor.apps.documents.page.content import Box, PageContent, Word
from proctor.apps.documents.readers.characters import DrawnWord, Frame, drawn_words
from proctor.apps.documents.readers.opening import Field, fitting_scale, opened, render, version_of
from proctor.apps.documents.readers.pixels import (
    Pixels,
    difference,
    drawn_rules,
    ink_of,
    print_lines,
    scanned_rules,
    window,
)
from proctor.apps.documents.readers.strategies import Page

_SCALE = 2.0
_MAX_PIXELS = 8e6
_FAINT = 10
_SMALLEST = 1.5
_SEGMENTS_OF_A_LETTER = 9
_UNMAPPED = re.compile("[\ue000-\uf8ff\ufffd]")


@dataclass(frozen=True)
class ShownText:
    content: PageContent
    """Its words are in the order in which they are drawn."""
    line_starts: frozenset[Word]
    layer: tuple[Word, ...]
    """These words are an invisible layer over a picture of the page. Nothing says that they are right."""
    unread: tuple[tuple[Box, int], ...]
    """These lines of print have no embedded text. Each comes with its number of letters."""
    has_fields: bool = False

    @property
    def unread_letters(self) -> int:
        return sum(letters for _, letters in self.unread)

    @property
    def is_scan(self) -> bool:
        """Say whether so much of the print has no embedded text that OCR should read the whole page."""
        embedded = sum(len(word.text) for word in self.content.words if not is_unmapped(word))
        return self.unread_letters > 4 * embedded


@dataclass(frozen=True)
class _Objects:
    texts: list[Any]
    pictures: int
    shapes: int
    """This many paths are intricate enough to be letters."""


def shown_text(page: Page) -> ShownText:
    return _shown_text(page, version_of(page.path))


@lru_cache(1)
def _shown_text(page: Page, version: tuple[int, ...]) -> ShownText:
    pdf_page, fields = opened(page)
    drawn, frame = drawn_words(pdf_page)
    width, height = pdf_page.get_size()
    if not drawn and not fields:
        return ShownText(PageContent.empty(width, height), frozenset(), (), ())
    turn = (frame.angle - pdf_page.get_rotation()) % 360
    scale = fitting_scale(pdf_page, _SCALE, _MAX_PIXELS)
    objects = _objects(pdf_page)
    with _without(objects.texts):
        graphics = render(pdf_page, scale, turn)
    seen = _seen(pdf_page, drawn, graphics, scale, turn)
    layer = _layer([each for each in drawn if each.word not in seen], seen, graphics, scale)
    kept = seen | set(layer)
    words = _with_fields(_without_repeats(each.word for each in drawn if each.word in kept), fields, frame)
    starts = set(_line_starts(drawn, kept))
    bullets = {} if layer else _drawn_bullets(starts, graphics, scale)
    words = [each for word in words for each in (bullets.get(word), word) if each]
    rules = scanned_rules(graphics, scale)[0] if layer else drawn_rules(graphics, scale)
    unread: list[tuple[Box, int]] = []
    if objects.pictures or objects.shapes > 3:
        ink = ink_of(graphics, scale)
        for box in [*(rule.padded(0.7) for rule in rules if rule.width + rule.height > 40), *words]:
            ink[window(box.padded(2) if layer else box, scale)] = False
        unread = print_lines(ink, scale)
    unread += [(word, len(word.text)) for word in words if is_unmapped(word)]
    return ShownText(
        PageContent(tuple(words), rules, width, height, turn),
        frozenset(bullets.get(word, word) for word in starts),
        tuple(layer),
        tuple(unread),
        bool(fields),
    )


def is_unmapped(word: Word) -> bool:
    """Say whether a word's font does not tell which characters its shapes are."""
    return len(_UNMAPPED.findall(word.text)) > 2


def _objects(pdf_page: Any) -> _Objects:
    texts = []
    pictures = shapes = 0
    pending = [raw.FPDFPage_GetObject(pdf_page, at) for at in range(raw.FPDFPage_CountObjects(pdf_page))]
    while pending:
        kind = raw.FPDFPageObj_GetType(handle := pending.pop())
        if kind == raw.FPDF_PAGEOBJ_TEXT:
            texts.append(handle)
        elif kind == raw.FPDF_PAGEOBJ_FORM:
            pending += [
                raw.FPDFFormObj_GetObject(handle, at) for at in range(raw.FPDFFormObj_CountObjects(handle))
            ]
        elif kind == raw.FPDF_PAGEOBJ_PATH:
            shapes += raw.FPDFPath_CountSegments(handle) // _SEGMENTS_OF_A_LETTER
        pictures += kind == raw.FPDF_PAGEOBJ_IMAGE
    return _Objects(texts, pictures, shapes)


@contextmanager
def _without(handles: Sequence[Any]) -> Iterator[None]:
    """Leave these text objects out of what is rendered."""
    modes = [raw.FPDFTextObj_GetTextRenderMode(handle) for handle in handles]
    for handle in handles:
        raw.FPDFTextObj_SetTextRenderMode(handle, raw.FPDF_TEXTRENDERMODE_INVISIBLE)
    try:
        yield
    finally:
        for handle, mode in zip(handles, modes, strict=True):
            raw.FPDFTextObj_SetTextRenderMode(handle, mode)


def _seen(pdf_page: Any, drawn: Sequence[DrawnWord], graphics: Pixels, scale: float, turn: int) -> set[Word]:
    candidates = [each for each in drawn if not each.styles[0].invisible and each.word.size >= _SMALLEST]
    if not candidates:
        return set()
    whole = render(pdf_page, scale, turn)
    changed = difference(whole, graphics) > _FAINT
    overlapping = _overlapping(candidates)
    crossed = {each.word for group in overlapping for each in group}
    seen = []
    for each in candidates:
        behind = graphics[place := window(_core(each.word), scale)]
        grey = each.styles[0].grey
        if not behind.size:
            continue
        # White on white changes the pixels of any other text that it lies on, and still cannot be read.
        if each.word in crossed and grey is not None and min(grey, int(behind.min())) > 255 - _FAINT:
            continue
        # Without a font for a script nothing is drawn here, though another viewer would show it.
        is_undrawable = not each.styles[0].embedded and max(each.word.text) > "\u024f"
        if changed[place].any() or is_undrawable or (each.styles[0].clips and np.ptp(behind) > _FAINT):
            seen.append(each)
    # Where words overlap, one may have been covered and the other written over it.
    words = {each.word for each in seen}
    for group in overlapping:
        with _without([style.handle for each in group for style in each.styles]):
            changed = difference(whole, render(pdf_page, scale, turn)) > _FAINT
        words -= {each.word for each in group if not changed[window(_core(each.word), scale)].any()}
    return words


def _core(word: Word) -> Box:
    """Return the part of a word's box that its neighbours' letters do not reach."""
    if word.angle or not any(map(str.isalnum, word.text)):
        return word.padded(0.15 * word.size)
    inset = min(0.15 * word.size, word.width / 4)
    return Box(
        word.left + inset, word.top + 0.25 * word.size, word.right - inset, word.bottom - 0.25 * word.size
    )


def _overlapping(drawn: Sequence[DrawnWord]) -> list[list[DrawnWord]]:
    """Return the words that a later word overlaps, and those that overlap an earlier one."""
    level = sorted((each.word.y, index) for index, each in enumerate(drawn) if not each.word.angle)
    boxes = np.array([(drawn[at].word.left, drawn[at].word.right, y, drawn[at].word.size) for y, at in level])
    earlier = set()
    later = set()
    for position, (y, index) in enumerate(level):
        left, right, _, size = boxes[position]
        near = boxes[position + 1 : np.searchsorted(boxes[:, 2], y + 0.6 * size)]
        overlaps = np.minimum(near[:, 1], right) - np.maximum(near[:, 0], left)
        for offset in np.flatnonzero(overlaps > 0.4 * np.minimum(near[:, 3], size)).tolist():
            first, second = sorted((index, level[position + 1 + offset][1]))
            if drawn[first].word.text != drawn[second].word.text:
                earlier.add(first)
                later.add(second)
    return [[drawn[index] for index in group] for group in (earlier, later - earlier) if group]


def _layer(unseen: Sequence[DrawnWord], seen: set[Word], graphics: Pixels, scale: float) -> list[Word]:
    """Return the invisible words that lie on ink, if they are most of the page's text."""
    on_ink = [
        each.word
        for each in unseen
        if (behind := graphics[window(each.word, scale)]).size and int(behind.max()) - int(behind.min()) > 40
    ]
    return on_ink if len(on_ink) > len(seen) else []


def _without_repeats(words: Iterable[Word]) -> list[Word]:
    """Drop the second of two words that are printed on each other, as a shadow or for bold."""
    kept: list[Word] = []
    places: dict[tuple[str, int], list[Word]] = {}
    for word in words:
        row = round(word.y / 8)
        near = (each for at in (row - 1, row, row + 1) for each in places.get((word.text, at), ()))
        if not any(
            abs(each.x - word.x) < min(0.25 * word.size, word.width / 2)
            and abs(each.y - word.y) < 0.25 * word.size
            for each in near
        ):
            places.setdefault((word.text, row), []).append(word)
            kept.append(word)
    return kept


def _with_fields(words: list[Word], fields: Sequence[Field], frame: Frame) -> list[Word]:
    """Add the ticks, and the values of fields that have no appearance of their own."""
    for field in fields:
        box = frame.box(*field.rectangle)
        if field.replaces:
            words = [word for word in words if not box.holds(word)]
        if not any(box.holds(word) and any(map(str.isalnum, word.text)) for word in words):
            size = max(1.0, min(10.0, box.height))
            right = min(box.right, box.left + 0.55 * size * (len(field.value) + 1))
            words.append(Word(box.left, box.y - size / 2, right, box.y + size / 2, field.value, size))
    return words


def _drawn_bullets(starts: Iterable[Word], graphics: Pixels, scale: float) -> dict[Word, Word]:
    """Return the bullets that are drawn as shapes, as browsers draw them, by the word that each precedes."""
    bullets = {}
    for word in starts:
        box = Box(max(0, word.left - 1.7 * word.size), word.top, word.left - 0.2 * word.size, word.bottom)
        if word.angle or not (behind := graphics[window(box, scale)]).size:
            continue
        rows, columns = np.nonzero(difference(behind, behind[:1, :1]) > 60)
        if not len(rows) or not (rows.min() and columns.min()) or columns.max() == behind.shape[1] - 1:
            continue
        sides = [(np.ptp(each) + 1) / scale / word.size for each in (rows, columns)]
        if min(sides) > 0.17 and max(sides) < min(0.52, 1.35 * min(sides)):
            left = box.left + float(columns.min()) / scale
            bullets[word] = Word(left, word.top, left + 0.35 * word.size, word.bottom, "•", word.size)
    return bullets


def _line_starts(drawn: Sequence[DrawnWord], kept: set[Word]) -> Iterator[Word]:
    starts_line = False
    for each in drawn:
        starts_line |= each.starts_line
        if each.word in kept:
            yield from [each.word] if starts_line else []
            starts_line = False
