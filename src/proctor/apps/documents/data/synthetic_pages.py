"""Synthetic pages are one-page PDFs whose text is known, of the kinds that people bring."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pypdfium2 as pdfium
from reportlab.pdfgen.canvas import Canvas

from proctor.apps.documents.data.page_drawing import (
    FONTS,
    MARGIN,
    Line,
    PageCanvas,
    diagram,
    outline,
    paste,
    photograph,
)
from proctor.apps.documents.data.synthetic_text import misread, number, prose, vocabularies
from proctor.extend import generator

MIX = {
    "plain": 13,
    "columns": 6,
    "interleaved": 8,
    "shuffled": 3,
    "table": 5,
    "formulas": 6,
    "figure": 8,
    "backdrop": 3,
    "rotated": 2,
    "blank": 2,
    "good_layer": 4,
    "clean_scan": 10,
    "rough_scan": 10,
    "turned_scan": 3,
    "bad_layer": 4,
    "partial_layer": 3,
    "part_scanned": 4,
    "broken_font": 4,
    "outlines": 2,
}
"""A hundred pages have this many of each kind. Those from `clean_scan` on need OCR."""
_SIZES = ((612, 792), (595, 842), (595, 842), (420, 595), (792, 612))


@dataclass(frozen=True)
class SyntheticPage:
    pdf: bytes
    text: str
    language: str = "english"


def kind_at(split: str, index: int) -> str:
    """Return the kind of a split's page. Each hundred pages hold exactly the mix."""
    kinds = [kind for kind, count in MIX.items() for _ in range(count)]
    return str(generator("kinds", split, index // len(kinds)).permutation(kinds)[index % len(kinds)])


def synthetic_page(kind: str, *stream: object) -> SyntheticPage:
    """Return the page of this kind that the named random stream gives."""
    maker = _PageGenerator(generator("specimen", kind, *stream))
    made: SyntheticPage = getattr(maker, kind)()
    return replace(made, language=maker.language)


def _text(lines: Sequence[Line]) -> str:
    return "\n".join(line.text for line in lines)


class _PageGenerator:
    """Each public method generates one kind of page."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        width, height = _SIZES[rng.integers(len(_SIZES))]
        self.page = PageCanvas(width, height, str(rng.choice(FONTS)), float(rng.uniform(9, 13)))
        self.top = height - MARGIN
        self.width = width - 2 * MARGIN
        self.count = int(rng.choice([12, 60, 150, 250, 420]) * rng.uniform(0.7, 1.3))
        self.language = "english"

    def plain(self) -> SyntheticPage:
        self._any_language()
        return self._digital(self._body())

    def columns(self) -> SyntheticPage:
        self._any_language()
        return self._digital(self._columns())

    def interleaved(self) -> SyntheticPage:
        """Make columns that are drawn row by row across the page."""
        lines = self._columns()
        return self._digital(lines, sorted(lines, key=lambda line: (-line.y, line.x)))

    def shuffled(self) -> SyntheticPage:
        """Make blocks of lines that are drawn out of order."""
        self.count = max(self.count, 150)
        lines = self._body()
        starts = self.rng.permutation(range(0, len(lines), 7))
        return self._digital(lines, list(chain.from_iterable(lines[start : start + 7] for start in starts)))

    def table(self) -> SyntheticPage:
        rng = self.rng
        across = int(self.rng.integers(3, self.width // 95 + 2))
        lines = self.page.flow(self._words(int(rng.integers(3, 40))), MARGIN, self.width, self.top, MARGIN)
        rows = np.arange(lines[-1].y - 30, MARGIN, -1.3 * self.page.leading)[: 3 + self.count // 12].tolist()
        for y in rows:
            cells = [*self._words(1), *(number(rng) for _ in range(across - 1))]
            lines += [Line(MARGIN + at * self.width / across, y, cell) for at, cell in enumerate(cells)]
        rules = [(MARGIN, y - 4, MARGIN + self.width, y - 4) for y in rows] if rng.random() < 0.6 else []

        def draw(canvas: Canvas) -> None:
            for rule in rules:
                canvas.line(*rule)
            self.page.write(canvas, lines)

        return SyntheticPage(self.page.pdf(draw), _text(lines))

    def formulas(self) -> SyntheticPage:
        self._any_language()
        words = prose(self.rng, self.count, self.language, self.rng.uniform(0.2, 0.75))
        return self._illustrated(words, self.rng.choice(["none", "diagram"]))

    def figure(self) -> SyntheticPage:
        self._any_language()
        return self._illustrated(self._words(self.count), self.rng.choice(["photograph", "diagram"]))

    def backdrop(self) -> SyntheticPage:
        """Make digital text over a picture that fills the page, as on a slide."""
        lines = self._body()

        def draw(canvas: Canvas) -> None:
            picture = photograph(self.rng, int(self.rng.integers(120, 240)))
            paste(canvas, picture, (0, 0, self.page.width, self.page.height))
            self.page.write(canvas, lines)

        return SyntheticPage(self.page.pdf(draw), _text(lines))

    def rotated(self) -> SyntheticPage:
        return self._turned(self.plain())

    def blank(self) -> SyntheticPage:
        return self._digital([]) if self.rng.random() < 0.5 else self._scanned([], self.rng.uniform(0, 0.4))

    def clean_scan(self) -> SyntheticPage:
        return self._scanned(self._either(), 0.1)

    def rough_scan(self) -> SyntheticPage:
        return self._scanned(self._either(), 1.0)

    def turned_scan(self) -> SyntheticPage:
        return self._turned(self._scanned(self._body(), 0.3))

    def good_layer(self) -> SyntheticPage:
        return self._layered(self.rng.uniform(0, 0.002))

    def bad_layer(self) -> SyntheticPage:
        return self._layered(self.rng.uniform(0.03, 0.25))

    def partial_layer(self) -> SyntheticPage:
        """Make a scan whose only embedded text is a stamp, or its first few lines."""
        lines = self._body()
        if self.rng.random() < 0.4:
            return self._scanned(lines, 0.1, hidden=lines[: int(len(lines) * self.rng.uniform(0.1, 0.7))])
        stamp = Line(MARGIN, MARGIN / 2, " ".join(self._words(int(self.rng.integers(1, 6)))))
        return self._scanned(lines, self.rng.random(), typed=[stamp])

    def part_scanned(self) -> SyntheticPage:
        """Make digital text with a picture of more text below it."""
        page = self.page
        cut = self.page.height * self.rng.uniform(0.3, 0.7)
        typed = page.flow(self._words(self.count // 2), MARGIN, self.width, self.top, cut + 10)
        clipping = PageCanvas(page.width, cut, page.font, page.points)
        lines = clipping.flow(self._words(30 + self.count // 2), MARGIN, self.width, cut - 20, 30)

        def draw(canvas: Canvas) -> None:
            page.write(canvas, typed)
            paste(canvas, clipping.scan(self.rng, lines, 0.1), (0, 0, page.width, cut))

        return SyntheticPage(page.pdf(draw), _text(typed + lines))

    def broken_font(self) -> SyntheticPage:
        """Make a page that looks right, but whose map from glyphs to characters is wrong."""
        made = self._digital(self._either())
        codes = np.arange(256)
        letters = np.arange(97, 123)
        scrambled = codes.copy()
        scrambled[letters] = self.rng.permutation(letters)
        controls = self.rng.permutation(256) % 90 + 1
        faults = [abs(codes - 29), codes + 0xF000, codes + 0x80, controls, scrambled]
        wrong = faults[self.rng.integers(len(faults))]

        def remap(entry: re.Match[bytes]) -> bytes:
            return b"<%s> <%04X>" % (entry[1], wrong[int(entry[1], 16)])

        return SyntheticPage(re.sub(rb"<([0-9A-F]{2})> <[0-9A-F]{4}>", remap, made.pdf), made.text)

    def outlines(self) -> SyntheticPage:
        self.count = min(self.count, 200)
        lines = self._body()
        return SyntheticPage(self.page.pdf(lambda canvas: outline(canvas, self.page, lines)), _text(lines))

    def _any_language(self) -> None:
        if self.rng.random() < 0.5:
            self.language = str(self.rng.choice(list(vocabularies())))

    def _words(self, count: int) -> list[str]:
        return prose(self.rng, count, self.language)

    def _body(self) -> list[Line]:
        return self.page.flow(self._words(self.count), MARGIN, self.width, self.top, MARGIN)

    def _columns(self) -> list[Line]:
        count = 3 if self.width > 450 and self.rng.random() < 0.25 else 2
        gutter = self.rng.uniform(18, 36)
        each = max(self.count, 100) // count
        pitch = (self.width + gutter) / count
        lines = []
        for at in range(count):
            lines += self.page.flow(self._words(each), MARGIN + at * pitch, pitch - gutter, self.top, MARGIN)
        return lines

    def _either(self) -> list[Line]:
        return self._columns() if self.rng.random() < 0.2 else self._body()

    def _digital(self, lines: Sequence[Line], drawn: Sequence[Line] = ()) -> SyntheticPage:
        return SyntheticPage(
            self.page.pdf(lambda canvas: self.page.write(canvas, drawn or lines)), _text(lines)
        )

    def _illustrated(self, words: Sequence[str], picture: str) -> SyntheticPage:
        height = 0 if picture == "none" else self.top * self.rng.uniform(0.15, 0.65)
        lines = self.page.flow(words, MARGIN, self.width, self.top, MARGIN + height + 10)
        box = (MARGIN, MARGIN, self.width * self.rng.uniform(0.4, 1), height)

        def draw(canvas: Canvas) -> None:
            self.page.write(canvas, lines)
            if picture == "photograph":
                paste(canvas, photograph(self.rng), box)
            elif picture == "diagram":
                diagram(self.rng, canvas, box)

        return SyntheticPage(self.page.pdf(draw), _text(lines))

    def _scanned(
        self, lines: Sequence[Line], roughness: float, hidden: Sequence[Line] = (), typed: Sequence[Line] = ()
    ) -> SyntheticPage:
        def draw(canvas: Canvas) -> None:
            page = self.page
            paste(canvas, page.scan(self.rng, lines, roughness), (0, 0, page.width, page.height))
            page.write(canvas, typed)
            page.write(canvas, hidden, hidden=True)

        return SyntheticPage(self.page.pdf(draw), _text([*lines, *typed]))

    def _layered(self, errors: float) -> SyntheticPage:
        lines = self._body()
        layer = [line._replace(text=misread(self.rng, line.text, errors)) for line in lines]
        return self._scanned(lines, 0.05, hidden=layer)

    def _turned(self, made: SyntheticPage) -> SyntheticPage:
        document = pdfium.PdfDocument(made.pdf)
        buffer = io.BytesIO()
        document[0].set_rotation(int(self.rng.choice([90, 180, 270])))
        document.save(buffer)
        return SyntheticPage(buffer.getvalue(), made.text)
