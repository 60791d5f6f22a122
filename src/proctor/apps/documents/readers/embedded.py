"""The strategies `text` and `layout` read the embedded text that the page shows."""

import re
from collections import Counter
from dataclasses import replace
from functools import cache
from statistics import fmean

from proctor.apps.documents.page.content import Box, PageContent, bounds
from proctor.apps.documents.page.languages import wrong_language
from proctor.apps.documents.page.lines import lines_of, phrases_of
from proctor.apps.documents.readers.opening import fitting_scale, opened, render
from proctor.apps.documents.readers.pixels import Pixels
from proctor.apps.documents.readers.strategies import Page, Reading, missing_for_ocr
from proctor.apps.documents.readers.tesseract import read_lines
from proctor.apps.documents.readers.visible import ShownText, is_unmapped, shown_text
from proctor.apps.documents.structure.arrangement import plain_text

_DPI = 250
_MAX_PIXELS = 25e6
_WORD = re.compile(r"\w+")
_SURE = 0.6
_CHECKED_LINES = 8
_missing_for_ocr = cache(missing_for_ocr)


def text(page: Page) -> Reading:
    """Return the words in the order in which they are drawn, unless that order is known to be wrong."""
    shown = shown_text(page)
    # A form's values are drawn after all its labels, and PDFium reorders the lines of a page on its side.
    if shown.has_fields or shown.content.turn:
        return Reading(plain_text(shown.content), content=shown.content)
    parts = (("\n" if word in shown.line_starts else " ") + word.text for word in shown.content.words)
    return Reading("".join(parts)[1:], content=shown.content.straightened())


def layout(page: Page) -> Reading:
    """Return the words in reading order, with those in pasted pictures and outlines, which OCR reads."""
    shown = shown_text(page)
    content = shown.content
    if shown.unread and not shown.is_scan and not _missing_for_ocr(page.language):
        content = _completed(shown, page)
    content = content.straightened()
    return Reading(plain_text(content), content=content)


def layer_agreement(page: Page) -> float | None:
    """Return the share of a hidden layer's words that OCR confirms, on some lines from all over the page."""
    shown = shown_text(page)
    if _missing_for_ocr(page.language):
        return None
    phrases = [phrase for line in lines_of(shown.layer) for phrase in phrases_of(line)]
    total = sum(len(phrase.words) for phrase in phrases)
    sample = phrases[:: max(1, total // (12 * _CHECKED_LINES))]
    pixels, scale = _picture(page, shown.content)
    found = read_lines(pixels, scale, sample, page.language)
    layer = Counter(word for phrase in sample for word in _WORD.findall(phrase.text))
    read = Counter(word for line in found for each in line for word in _WORD.findall(each.word.text))
    most = max(layer.total(), read.total())
    # OCR in another language than the layer's cannot confirm its accents.
    if wrong_language(" ".join(word.text for word in shown.layer), page.language):
        most -= sum(count for word, count in (layer - read).items() if not word.isascii())
    return (layer & read).total() / max(1, most)


def _picture(page: Page, content: PageContent) -> tuple[Pixels, float]:
    pdf_page, _ = opened(page)
    scale = fitting_scale(pdf_page, _DPI / 72, _MAX_PIXELS)
    return render(pdf_page, scale, round(content.turn)), scale


def _merged(lines: list[Box]) -> list[Box]:
    """Join the boxes that overlap, as those of the lines in a crooked picture do."""
    blocks: list[Box] = []
    for line in lines:
        touching = [box for box in blocks if box.x_overlap(line) > 0 and box.y_overlap(line) > 1]
        blocks = [box for box in blocks if box not in touching] + [bounds([line, *touching])]
    return blocks


def _completed(shown: ShownText, page: Page) -> PageContent:
    pixels, scale = _picture(page, shown.content)
    # Punctuation and accents lie just outside the letters.
    boxes = [
        Box(box.left - 2, box.top - 1, box.right + 0.4 * box.height, box.bottom + 1)
        for box, _ in shown.unread
    ]
    boxes = _merged(boxes)
    words = list(shown.content.words)
    for box, line in zip(boxes, read_lines(pixels, scale, boxes, page.language), strict=True):
        letters = sum(map(str.isalnum, "".join(each.word.text for each in line)))
        # Parts of photographs and charts can look like a few letters.
        if letters and fmean(each.confidence for each in line) > _SURE + 0.25 * (letters < 6):
            words = [word for word in words if not (box.holds(word) and is_unmapped(word))]
            known = [word for word in words if word.y_overlap(box) > 0 and word.x_overlap(box) > 0]
            words += [each.word for each in line if not any(word.holds(each.word) for word in known)]
    return replace(shown.content, words=tuple(words))
