"""A page's embedded characters are gathered into words, in the order in which they are drawn."""

import ctypes
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pypdfium2.raw as raw

from proctor.apps.documents.page.content import Box, Word, bounds
from proctor.apps.documents.readers.text_accuracy import printable

_BOLD = re.compile(rb"bold|black|heavy|demi|medi\b|cmbx|sfbx|-bd\b|[a-z]tb\b", re.IGNORECASE)
_MONOSPACED = re.compile(rb"cour|mono(?!type)|consol|cmtt|sftt|nimbusmon|typewriter|menlo", re.IGNORECASE)
_SYMBOLIC = re.compile(rb"wingding|webding", re.IGNORECASE)
_LINE_END_HYPHEN = (2, 0xFFFE)
_SYMBOL_BULLETS = "\uf0b7\uf0a7\uf0d8\uf076\uf0fc\uf0a8\uf06e\uf06c\uf02d"
_ACCENTS = {
    "\xb4": ("\u0301", "aeiouAEIOU"),
    "\xa8": ("\u0308", "aeiouAEIOU"),
    "\u02c6": ("\u0302", "aeiouAEIOU"),
    "\u02dc": ("\u0303", "anoANO"),
    "\u02c7": ("\u030c", "cenrszCENRSZ"),
    "\xb8": ("\u0327", "cC"),
}
"""Each accent comes with its combining form, and the letters that take it."""
_RAISED = dict(zip("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹", strict=True))


class Style(NamedTuple):
    """These are the properties of one text object of the PDF."""

    handle: Any
    size: float
    angle: int
    """The text runs this many degrees anticlockwise from the PDF's x axis."""
    bold: bool
    monospaced: bool
    symbolic: bool
    embedded: bool
    grey: float | None
    """This is the brightness of its fill, from 0 to 255, unless it is also stroked."""
    invisible: bool
    clips: bool
    """This is true if the letters are a stencil, through which a picture or a gradient is painted."""


class DrawnWord(NamedTuple):
    word: Word
    styles: tuple[Style, ...]
    starts_line: bool


@dataclass
class _Run:
    style: Style
    origin: tuple[float, float]
    starts_line: bool
    letters: list[str] = field(default_factory=list)
    boxes: list[tuple[float, float, float, float]] = field(default_factory=list)
    styles: list[Style] = field(default_factory=list)


@dataclass(frozen=True)
class Frame:
    """A frame maps the PDF's coordinates to those of the page with its text upright."""

    crop: tuple[float, float, float, float]
    angle: int

    def point(self, x: float, y: float) -> tuple[float, float]:
        left, bottom, right, top = self.crop
        if self.angle % 180:
            return (y - bottom, x - left) if self.angle == 90 else (top - y, right - x)
        return (right - x, y - bottom) if self.angle else (x - left, top - y)

    def box(self, left: float, bottom: float, right: float, top: float) -> Box:
        xs, ys = zip(self.point(left, bottom), self.point(right, top), strict=True)
        return Box(min(xs), min(ys), max(xs), max(ys))


def drawn_words(pdf_page: Any) -> tuple[list[DrawnWord], Frame]:
    """Return the words, and the frame in which most of them are upright."""
    text_page = pdf_page.get_textpage()
    runs = [run for run in _runs(text_page.raw) if run.letters]
    angles: Counter[int] = Counter({pdf_page.get_rotation(): 1})
    for run in runs:
        angles[round(run.style.angle / 90) % 4 * 90] += len(run.letters)
    frame = Frame(pdf_page.get_bbox(), angles.most_common(1)[0][0])
    words: list[DrawnWord] = []
    for run in runs:
        drawn = DrawnWord(_word(run, frame), tuple(run.styles), run.starts_line)
        if words and _is_same_slanted_line(words[-1].word, drawn.word):
            last = words.pop()
            box = bounds([last.word, drawn.word])
            text = f"{last.word.text} {drawn.word.text}"
            word = replace(
                last.word, left=box.left, top=box.top, right=box.right, bottom=box.bottom, text=text
            )
            drawn = DrawnWord(word, last.styles + drawn.styles, last.starts_line)
        words.append(drawn)
    return words, frame


def _runs(text_page: Any) -> Iterator[_Run]:
    styles: dict[int, Style] = {}
    place = raw.FS_RECTF()
    x = ctypes.c_double()
    y = ctypes.c_double()
    run: _Run | None = None
    starts_line = True
    for index in range(raw.FPDFText_CountChars(text_page)):
        code = raw.FPDFText_GetUnicode(text_page, index)
        is_hyphen = code in _LINE_END_HYPHEN and raw.FPDFText_IsHyphen(text_page, index) == 1
        letter = "-" if is_hyphen else chr(min(code, 0x10FFFF))
        if letter.isspace() and (code >= 32 or code in (9, 10, 13)):
            starts_line |= letter == "\n"
            yield from [run] if run else []
            run = None
            continue
        if not (handle := raw.FPDFText_GetTextObject(text_page, index)):
            continue
        raw.FPDFText_GetLooseCharBox(text_page, index, place)
        box = (place.left, place.bottom, place.right, place.top)
        if (style := styles.get(address := ctypes.addressof(handle.contents))) is None:
            style = styles[address] = _style(text_page, index, handle, box)
        if run and not _adjoins(run, style, box):
            yield run
            run = None
        if run is None:
            raw.FPDFText_GetCharOrigin(text_page, index, x, y)
            run = _Run(style, (x.value, y.value), starts_line)
            starts_line = False
        # A note's number or an exponent must not become more digits of the number before it.
        if letter in _RAISED and style is not run.style and run.letters[-1].isdigit():
            is_raised = place.bottom > run.boxes[0][1] + 0.2 * run.style.size and not style.angle
            letter = _RAISED[letter] if is_raised else letter
        run.letters.append(letter)
        run.boxes.append(box)
        if not run.styles or run.styles[-1] is not style:
            run.styles.append(style)
        if is_hyphen:
            yield run
            run = None
            starts_line = True
    yield from [run] if run else []


def _adjoins(run: _Run, style: Style, box: tuple[float, float, float, float]) -> bool:
    """Say whether a character continues a word. PDFium puts no space where text jumps back, or changes
    colour."""
    left, bottom, right, top = run.boxes[-1]
    last = run.styles[-1]
    apart = max(box[0] - right, left - box[2], box[1] - top, bottom - box[3])
    if style is last:
        return apart < 0.5 * style.size
    is_alike = (style.angle, style.invisible, style.grey == 255) == (
        last.angle,
        last.invisible,
        last.grey == 255,
    )
    return is_alike and apart < 0.25 * max(style.size, last.size)


def _style(text_page: Any, index: int, handle: Any, box: Sequence[float]) -> Style:
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text_page, index, matrix)
    nominal = raw.FPDFText_GetFontSize(text_page, index)
    angle = round(math.degrees(math.atan2(matrix.b, matrix.a)) + 180 * (nominal < 0)) % 360
    size = abs(nominal * (matrix.a * matrix.d - matrix.b * matrix.c)) / (math.hypot(matrix.a, matrix.b) or 1)
    extent = max(box[2] - box[0], box[3] - box[1])
    if not extent / 4 < size < 12 * extent:
        # Type 3 fonts have units of their own.
        size = max(1.3 * extent, 0.1)
    font = raw.FPDFTextObj_GetFont(handle)
    name = ctypes.create_string_buffer(128)
    raw.FPDFFont_GetBaseFontName(font, name, 128)
    mode = raw.FPDFTextObj_GetTextRenderMode(handle)
    red, green, blue, alpha = (ctypes.c_uint() for _ in range(4))
    is_filled = raw.FPDFPageObj_GetFillColor(handle, red, green, blue, alpha) and mode == 0
    return Style(
        handle=handle,
        size=size,
        angle=angle,
        bold=bool(_BOLD.search(name.value)) or mode == raw.FPDF_TEXTRENDERMODE_FILL_STROKE,
        monospaced=bool(_MONOSPACED.search(name.value)),
        symbolic=bool(_SYMBOLIC.search(name.value)),
        embedded=raw.FPDFFont_GetIsEmbedded(font) == 1,
        grey=round(0.3 * red.value + 0.59 * green.value + 0.11 * blue.value) if is_filled else None,
        clips=mode >= raw.FPDF_TEXTRENDERMODE_FILL_CLIP,
        invisible=mode == raw.FPDF_TEXTRENDERMODE_INVISIBLE or (bool(is_filled) and not alpha.value),
    )


def _word(run: _Run, frame: Frame) -> Word:
    lefts, bottoms, rights, tops = zip(*run.boxes, strict=True)
    box = frame.box(min(lefts), min(bottoms), max(rights), max(tops))
    style = max(run.styles, key=lambda each: each.size)
    text = "".join(run.letters)
    if not (text.isascii() and text.isprintable()):
        text = printable(_composed(text))
    if len(text) == 1 and (text in _SYMBOL_BULLETS or style.symbolic):
        text = {"þ": "☒", "ý": "☒", "\uf0fe": "☒", "\uf0fd": "☒", "\uf0fc": "✓", "ü": "✓"}.get(text, "•")
    angle = (style.angle - frame.angle + 180) % 360 - 180
    if abs(angle) > 8:
        return Word(box.left, box.top, box.right, box.bottom, text, style.size, style.bold, angle=angle)
    baseline = frame.point(*run.origin)[1]
    if style is not run.style:
        baseline = box.bottom - 0.2 * style.size
    top = baseline - 0.8 * style.size
    return Word(box.left, top, box.right, top + style.size, text, style.size, style.bold, style.monospaced)


def _composed(text: str) -> str:
    """Join surrogate pairs, and put on its letter each accent that TeX draws before it."""
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    for accent, (combining, letters) in _ACCENTS.items():
        text = re.sub(f"{accent}([{letters}])", rf"\1{combining}", text)
    return text


def _is_same_slanted_line(first: Word, then: Word) -> bool:
    if not first.angle or first.angle != then.angle:
        return False
    sine = math.sin(math.radians(first.angle))
    cosine = math.cos(math.radians(first.angle))
    aside = abs((then.x - first.x) * sine + (then.y - first.y) * cosine)
    return aside < 0.4 * first.size and min(first.x_overlap(then), first.y_overlap(then)) > -first.size
