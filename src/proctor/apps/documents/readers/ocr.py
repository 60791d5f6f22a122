"""The OCR strategies run Tesseract on a page, as it is or after clean-up."""

import math
from itertools import groupby

import numpy as np
import pytesseract
from PIL import Image, ImageFilter

from proctor.apps.documents.readers.embedded import opened
from proctor.apps.documents.readers.strategies import LOW_CONFIDENCE, Page, Reading

_DPI = 250
_MAX_PIXELS = 25e6
_MAX_SIDE = 30_000


def ocr(page: Page) -> Reading:
    return _recognise(_render(page), page.language)


def cleanup(page: Page) -> Reading:
    """Even out the light and straighten the lines. If that reads badly, try it the right way up."""
    image = deskewed(levelled(_render(page)))
    first = _recognise(image, page.language)
    if first.confidence is None or first.confidence >= LOW_CONFIDENCE or not (turn := _turn(image)):
        return first
    second = _recognise(image.rotate(-turn, expand=True), page.language)
    return second if (second.confidence or 0) > first.confidence else first


def levelled(image: Image.Image) -> Image.Image:
    """Even out the light, by dividing each pixel by the brightest that is near it."""
    paper = image.reduce(12).filter(ImageFilter.MaxFilter(7)).filter(ImageFilter.BoxBlur(3))
    light = np.asarray(paper.resize(image.size, Image.Resampling.BILINEAR), np.float32)
    ratio = np.asarray(image, np.float32) / np.maximum(light, 1)
    return Image.fromarray((ratio * (255 / 0.9)).clip(0, 255).astype(np.uint8))


def deskewed(image: Image.Image) -> Image.Image:
    """Deskew the image by up to 15°, to where the ink falls most sharply into rows or columns."""
    down, across = np.nonzero(np.asarray(image.reduce(3)) < 170)
    if len(down) < 100:
        return image
    some = np.random.default_rng(0).integers(len(down), size=20_000)
    down = down[some]
    across = across[some]

    def sharpness(degrees: float) -> float:
        sine = math.sin(math.radians(degrees))
        cosine = math.cos(math.radians(degrees))
        axes = (down * cosine - across * sine, across * cosine + down * sine)
        profiles = (np.bincount((axis - axis.min() + 0.5).astype(int)) for axis in axes)
        return max(float(np.square(profile[3:] - profile[:-3]).sum()) for profile in profiles)

    rough = max(np.arange(-15, 15.1, 0.5), key=sharpness)
    angle = float(max(rough + np.arange(-0.4, 0.5, 0.1), key=sharpness))
    if abs(angle) < 0.25:
        return image
    return image.rotate(angle, Image.Resampling.BILINEAR, expand=True, fillcolor=255)


def _render(page: Page) -> Image.Image:
    pdf_page = opened(page)
    width, height = pdf_page.get_size()
    scale = min(_DPI / 72, math.sqrt(_MAX_PIXELS / (width * height)), _MAX_SIDE / max(width, height))
    image: Image.Image = pdf_page.render(scale, grayscale=True).to_pil().convert("L")
    return image


def _uncompressed(image: Image.Image) -> Image.Image:
    """Stop pytesseract from writing a PNG, which can take as long as reading it does."""
    image.format = "PPM"
    return image


def _recognise(image: Image.Image, language: str) -> Reading:
    table = pytesseract.image_to_data(_uncompressed(image), language, f"--dpi {_DPI}")
    rows = (row.split("\t") for row in table.splitlines()[1:])
    words = [row for row in rows if len(row) == 12 and row[11].strip()]
    paragraphs = [
        "\n".join(" ".join(word[11] for word in line) for _, line in groupby(own, lambda word: word[4]))
        for _, own in groupby(words, lambda word: word[2:4])
    ]
    confidence = float(np.mean([float(word[10]) for word in words])) / 100 if words else None
    return Reading("\n\n".join(paragraphs), confidence)


def _turn(image: Image.Image) -> int:
    """Return the clockwise rotation, in degrees, that makes the page upright."""
    try:
        options = f"--dpi {_DPI} -c min_characters_to_try=10"
        found = pytesseract.image_to_osd(_uncompressed(image), config=options, output_type="dict")
        return int(found["rotate"])
    except pytesseract.TesseractError:
        # There are too few letters to tell.
        return 0
