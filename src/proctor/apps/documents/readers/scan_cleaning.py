"""A scan is levelled, straightened and cleared of shading here, so that OCR sees black print on white."""

import math

import numpy as np
from PIL import Image, ImageFilter
from scipy import ndimage

from proctor.apps.documents.page.content import Box
from proctor.apps.documents.readers.pixels import Pixels


def levelled(pixels: Pixels) -> Pixels:
    """Even out the light, by dividing each pixel by the brightest that is near it."""
    paper = Image.fromarray(pixels).reduce(12).filter(ImageFilter.MaxFilter(7)).filter(ImageFilter.BoxBlur(3))
    return _divided(pixels, paper, 0.96)


def _divided(pixels: Pixels, paper: Image.Image, white: float) -> Pixels:
    light = np.asarray(paper.resize(pixels.shape[::-1], Image.Resampling.BILINEAR))
    ratio = pixels * np.float32(255 / white) / np.maximum(light, 1)
    return np.asarray(ratio.clip(0, 255), np.uint8)


def skew_of(pixels: Pixels) -> float:
    """Return the clockwise turn, of up to 15°, after which the ink falls most sharply into rows or
    columns."""
    small = np.asarray(Image.fromarray(pixels).reduce(2))
    down, across = np.nonzero(small < 0.67 * np.median(small[::4, ::4]))
    if len(down) < 100:
        return 0.0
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
    angle = float(max(rough + np.arange(-0.4, 0.45, 0.05), key=sharpness))
    return -angle if abs(angle) > 0.12 else 0.0


def turned(pixels: Pixels, degrees: float) -> Pixels:
    """Turn a picture clockwise, on paper that is large enough to hold it."""
    paper = int(np.median(pixels[::8, ::8]))
    return np.array(
        Image.fromarray(pixels).rotate(-degrees, Image.Resampling.BILINEAR, True, fillcolor=paper)
    )


def with_bands_inverted(pixels: Pixels, scale: float) -> tuple[Pixels, list[Box]]:
    """Invert the dark bands that hold light print, as a table's header may. Return their edges as rules."""
    step = max(1, round(scale))
    small = pixels[::step, ::step]
    dark = small < 0.78 * np.percentile(small, 80)
    labels, _ = ndimage.label(dark)
    pixels = pixels.copy()
    edges = []
    for rows, columns in ndimage.find_objects(labels):
        box = Box(*(end * step / scale for end in (columns.start, rows.start, columns.stop, rows.stop)))
        if box.height < 8 or box.width < 40:
            continue
        # The band may be joined to the rest of its table by rules.
        solid = ndimage.binary_opening(dark[rows, columns].mean(axis=1) > 0.5, np.ones(8))
        for (own,) in ndimage.find_objects(ndimage.label(solid)[0]):
            top = (rows.start + own.start) * step
            bottom = (rows.start + own.stop) * step
            band = pixels[top:bottom, columns.start * step : columns.stop * step]
            fill = float(np.median(band))
            middle = band[len(band) // 5 : -len(band) // 5]
            if (middle > fill + 40).mean() > max(0.005, 2 * (middle < fill - 40).mean()):
                band[:] = (255 - (band - fill) * 255 / (float(band.max()) - fill)).clip(0, 255)
                edges += [Box(box.left, y / scale, box.right, y / scale) for y in (top, bottom)]
                edges += [Box(x, top / scale, x, bottom / scale) for x in (box.left, box.right)]
    return pixels, edges


def unshaded(pixels: Pixels, scale: float) -> Pixels:
    """Whiten the shading behind print. What is broader than the stroke of a large letter is shading."""
    step = max(1, round(0.6 * scale))
    paper = ndimage.grey_closing(np.asarray(Image.fromarray(pixels).reduce(step)), 11)
    return _divided(pixels, Image.fromarray(np.maximum(paper, 90)), 0.9)
