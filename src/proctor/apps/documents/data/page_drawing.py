"""These functions lay words out on a page, draw it, and simulate a scanner."""

import io
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
import pypdfium2 as pdfium
from PIL import Image, ImageFilter
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas

FONTS = ("DejaVuSans", "DejaVuSerif", "STIXGeneral")
MARGIN = 54
Box = tuple[float, float, float, float]
"""A box is its left, bottom, width and height, in points."""


class Line(NamedTuple):
    x: float
    y: float
    text: str


@dataclass(frozen=True)
class PageCanvas:
    width: float
    height: float
    font: str
    points: float

    @property
    def leading(self) -> float:
        return 1.3 * self.points

    def flow(self, words: Sequence[str], left: float, width: float, top: float, bottom: float) -> list[Line]:
        """Lay out as many of the words as fit in a column, in paragraphs of five to twelve lines."""
        text = " ".join(words)
        lines = []
        letter = pdfmetrics.stringWidth(text, _registered(self.font), self.points) / max(1, len(text))
        y = top
        paragraph = 5 + len(text) % 8
        for index, row in enumerate(textwrap.wrap(text, int(0.93 * width / (letter or 1)), **_WHOLE_WORDS)):
            y -= self.leading * (2 if index and index % paragraph == 0 else 1)
            if y < bottom:
                break
            while pdfmetrics.stringWidth(row, self.font, self.points) > width and " " in row:
                row = row.rpartition(" ")[0]
            lines.append(Line(left, y, row))
        return lines

    def write(self, canvas: Canvas, lines: Sequence[Line], *, hidden: bool = False) -> None:
        canvas.setFont(_registered(self.font), self.points)
        for line in lines:
            canvas.drawString(*line, mode=3 if hidden else None)

    def pdf(self, draw: Callable[[Canvas], object]) -> bytes:
        buffer = io.BytesIO()
        canvas = Canvas(buffer, (self.width, self.height), pageCompression=0, invariant=1)
        draw(canvas)
        canvas.showPage()
        canvas.save()
        return buffer.getvalue()

    def scan(self, rng: np.random.Generator, lines: Sequence[Line], roughness: float) -> Image.Image:
        document = pdfium.PdfDocument(self.pdf(lambda canvas: self.write(canvas, lines)))
        return as_scanned(rng, document[0], roughness)


def as_scanned(rng: np.random.Generator, pdf_page: Any, roughness: float) -> Image.Image:
    """Simulate a scan. At a roughness of 1 it is up to 6° askew, blurred, speckled and shaded."""
    image = pdf_page.render(rng.choice([150, 200, 200, 300]) / 72, grayscale=True).to_pil()
    skew, blur, shade, noise = (roughness * rng.random(4) ** 0.7).tolist()
    image = image.rotate(6 * skew * rng.choice([-1, 1]), Image.Resampling.BILINEAR, fillcolor=255)
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(0.2 + 0.8 * blur)), np.float32)
    down, across = (np.linspace(0, 1, side, dtype=np.float32) for side in pixels.shape)
    mix = float(rng.random())
    light = 1 - 0.75 * float(shade) * (mix * down[:, None] + (1 - mix) * across)
    lit = (20 + rng.uniform(0.8, 0.95) * pixels) * light
    lit += 12 * noise * rng.standard_normal(pixels.shape, np.float32)
    return Image.fromarray(lit.clip(0, 255).astype(np.uint8))


_WHOLE_WORDS: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}


def font_file(name: str) -> Path:
    return Path(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")


@cache
def _registered(name: str) -> str:
    pdfmetrics.registerFont(TTFont(name, font_file(name)))
    return name


def paste(canvas: Canvas, image: Image.Image, box: Box) -> None:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=60)
    canvas.drawImage(ImageReader(io.BytesIO(buffer.getvalue())), *box)


def photograph(rng: np.random.Generator, darkest: int = 0) -> Image.Image:
    """Return a picture of blotches of several sizes, which stands in for a photograph."""
    layers = [
        Image.fromarray(rng.random((side, side), np.float32)).resize((500, 400), Image.Resampling.BICUBIC)
        for side in (4, int(rng.integers(6, 30)), int(rng.integers(30, 150)))
    ]
    pixels = np.average(np.array(layers), axis=0, weights=[1, rng.random(), rng.random() / 2])
    return Image.fromarray(np.interp(pixels, (0.2, 0.8), (darkest, 255)).astype(np.uint8))


def diagram(rng: np.random.Generator, canvas: Canvas, box: Box) -> None:
    left, bottom, width, height = box
    canvas.saveState()
    canvas.rect(*box)
    reach = rng.choice([0.05, 0.2, 0.5])
    for _ in range(int(10 ** rng.uniform(0.5, 2.6))):
        points = (rng.random(2) + reach * rng.uniform(-1, 1, (4, 2))).clip(0, 1)
        canvas.setLineWidth(rng.uniform(0.3, 1.5))
        canvas.bezier(*(points * (width, height) + (left, bottom)).ravel().tolist())
    canvas.restoreState()


def outline(canvas: Canvas, sheet: PageCanvas, lines: Sequence[Line]) -> None:
    """Draw the letters as shapes, as print shops and some drivers do."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import TextPath

    font = FontProperties(fname=font_file(sheet.font))
    for line in lines:
        path = canvas.beginPath()
        # Curves are flattened to within a unit, so they are laid out ten times too large.
        for polygon in TextPath((0, 0), line.text, 10 * sheet.points, font).to_polygons():
            first, *others = (np.asarray(polygon) / 10 + (line.x, line.y)).tolist()
            path.moveTo(*first)
            for point in others:
                path.lineTo(*point)
        canvas.drawPath(path, stroke=0, fill=1)
