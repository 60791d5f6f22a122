"""The OCR strategies read a picture of the page with Tesseract: `ocr` quickly, and `cleanup` with care."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from proctor.apps.documents.page.content import Box, PageContent, Word
from proctor.apps.documents.page.lines import is_value, lines_of, phrases_of
from proctor.apps.documents.readers.opening import fitting_scale, opened, render
from proctor.apps.documents.readers.pixels import Pixels, print_lines, scanned_rules, window
from proctor.apps.documents.readers.scan_cleaning import (
    levelled,
    skew_of,
    turned,
    unshaded,
    with_bands_inverted,
)
from proctor.apps.documents.readers.strategies import LOW_CONFIDENCE, Page, Reading
from proctor.apps.documents.readers.tesseract import (
    Recognised,
    read_lines,
    read_page,
    upright_turn,
    with_points,
    with_styles,
)
from proctor.apps.documents.structure.arrangement import plain_text

_QUICK_DPI = 200
_CAREFUL_DPI = 250
_MAX_PIXELS = 25e6
_MAX_SECOND_LOOKS = 150
_BULLETS_AS_READ = ("e", "¢", "©", "«", "»", "°", "®", "@", "o", "=", "+", "*")


def ocr(page: Page) -> Reading:
    """Straighten the page, erase its rules and shading, and read it. Only a table gets a second look."""
    pixels, scale, blank = picture(page, _QUICK_DPI)
    return _read(pixels, scale, blank, page.language, twice=False)


def cleanup(page: Page) -> Reading:
    """Also even out the light, and read again what was missed. If that reads badly, turn the page upright."""
    pixels, scale, blank = picture(page, _CAREFUL_DPI)
    pixels = levelled(pixels)
    first = _read(pixels, scale, blank, page.language, twice=True)
    confidence = first.confidence or 0.0
    if confidence >= LOW_CONFIDENCE or pixels.min() > 200 or not (turn := upright_turn(pixels, scale)):
        return first
    second = _read(turned(pixels, turn), scale, replace(blank, turn=turn), page.language, twice=True)
    return second if (second.confidence or 0) > confidence else first


def picture(page: Page, dpi: int) -> tuple[Pixels, float, PageContent]:
    """Return the page's pixels, how many there are to a point, and the page without any words yet."""
    pdf_page, _ = opened(page)
    scale = fitting_scale(pdf_page, dpi / 72, _MAX_PIXELS)
    return render(pdf_page, scale), scale, PageContent.empty(*pdf_page.get_size())


def _read(pixels: Pixels, scale: float, blank: PageContent, language: str, *, twice: bool) -> Reading:
    skew = skew_of(pixels)
    pixels, edges = with_bands_inverted(turned(pixels, skew) if skew else pixels, scale)
    pixels = unshaded(pixels, scale)
    rules, ruled = scanned_rules(pixels, scale)
    pixels[ruled] = 255
    found = read_page(pixels, scale, language)
    confidence = fmean(each.confidence for each in found) if found else None
    if confidence and _is_sideways(found):
        confidence /= 2
    found = [each for each in found if not _is_noise(each, pixels, scale)]
    is_tabular = sum(is_value(each.word.text) for each in found) > max(12, 0.1 * len(found))
    if (twice or is_tabular) and (confidence is None or confidence >= LOW_CONFIDENCE):
        found = _with_second_look(found, pixels, scale, language)
    words = _with_bullets(
        with_styles([with_points(each.word, pixels, scale) for each in found], pixels, scale)
    )
    content = replace(blank, words=tuple(words), rules=(*rules, *edges), turn=blank.turn + skew)
    return Reading(plain_text(content), confidence if words else None, content=content)


def _is_sideways(found: Sequence[Recognised]) -> bool:
    """Say whether long words stand on end. Tesseract can read such a page, but its layout is then lost."""
    long = [each.word for each in found if len(each.word.text) > 3]
    return sum(word.width < 0.8 * word.size for word in long) > len(long) / 2


def _is_noise(found: Recognised, pixels: Pixels, scale: float) -> bool:
    """Say whether a word is only a speck, what remains of a rule, or a column of digits read on end."""
    word = found.word
    is_mark = not word.text.strip("|_~‘’'`\"")  # noqa: RUF001
    is_on_end = word.size > 14 and word.width < 0.5 * word.size and found.confidence < LOW_CONFIDENCE
    return is_mark or is_on_end or not (pixels[window(word, scale)] < 200).any()


def _with_second_look(
    found: Sequence[Recognised], pixels: Pixels, scale: float, language: str
) -> list[Recognised]:
    """Read alone the print that was missed or doubted, as a table's short cells often are."""
    ink = pixels < 140
    for word, confidence in found:
        if confidence >= LOW_CONFIDENCE:
            ink[window(word.padded(0.12 * word.size), scale)] = False
    boxes = [box for box, _ in print_lines(ink, scale, 1) if 4 < box.height < 40][:_MAX_SECOND_LOOKS]
    kept = list(found)
    for box, again in zip(boxes, read_lines(pixels, scale, boxes, language), strict=True):
        before = [each for each in kept if _meets(box, each.word)]
        floor = fmean(each.confidence for each in before) + 0.1 if before else 0.0
        is_whole = sum(each.word.width for each in before) < 1.25 * box.width + 2
        if again and is_whole and fmean(each.confidence for each in again) > max(floor, LOW_CONFIDENCE):
            kept = [each for each in kept if each not in before] + again
    return kept


def _meets(box: Box, word: Word) -> bool:
    return box.x_overlap(word) > 0 and box.y_overlap(word) > 0.4 * min(box.height, word.height)


def _with_bullets(words: Sequence[Word]) -> list[Word]:
    """Put back the bullets, which Tesseract takes for letters or signs."""
    bullets = {
        line.words[0]
        for line in lines_of(words)
        if len(line.words) > 1
        and line.words[0].text in _BULLETS_AS_READ
        and line.words[1].text[0].isalpha()
        and line.words[1].left - line.words[0].right
        > (0.55 if line.words[0].text in "eo=+" else 0.3) * line.size
        and len(phrases_of(line)) < 3
    }
    return [replace(word, text="•") if word in bullets else word for word in words]
