"""Tesseract reads a whole picture, or chosen lines of it, and gives words with their boxes."""

import re
import subprocess
from bisect import bisect
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, groupby, pairwise
from statistics import median
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from proctor.apps.documents.page.content import Box, Word
from proctor.apps.documents.readers.pixels import Pixels, window

_SHORT = set("acemnorsuvwxzgpqy")
_DESCENDING = set("gjpqyQ()[]")
# Dark bands are inverted beforehand, and a column of short cells is not a line of vertical text.
_SETTINGS = "-c tessedit_do_invert=0 -c textord_tabfind_vertical_text=0 -c tessedit_create_tsv=1"
_RULE_REMNANT = re.compile(r"^[—|]?[_|]+(?=\w)|(?<=[^\W_])[_|]+$")
_MARGIN = 16
_MAX_HEIGHT = 30_000


class Recognised(NamedTuple):
    word: Word
    confidence: float


def read_page(pixels: Pixels, scale: float, language: str, *, by_rows: bool = False) -> list[Recognised]:
    """Read a picture. `by_rows` takes it as one block, which misses fewer of a table's cells."""
    table = _run(pixels, scale, ["-l", language, "--psm", "6" if by_rows else "3", *_SETTINGS.split()])
    rows = [row for line in table.splitlines()[1:] if len(row := line.split("\t")) == 12 and row[11].strip()]
    return [each for _, line in groupby(rows, lambda row: row[2:5]) for each in _line(list(line), scale)]


def read_lines(pixels: Pixels, scale: float, boxes: Sequence[Box], language: str) -> list[list[Recognised]]:
    """Return the words in each box. The boxes are stacked into one picture, as starting Tesseract is slow."""
    places = [window(box.padded(1.5), scale) for box in boxes]
    crops = [_dark_on_white(pixels[place]) for place in places]
    tops = list(accumulate((len(crop) + _MARGIN for crop in crops), initial=_MARGIN))
    found: list[list[Recognised]] = [[] for _ in boxes]
    if not (count := bisect(tops, _MAX_HEIGHT) - 1):
        return found
    stack = np.full((tops[count], max(crop.shape[1] for crop in crops) + 2 * _MARGIN), 255, np.uint8)
    for top, crop in zip(tops[:count], crops, strict=False):
        stack[top : top + len(crop), _MARGIN : _MARGIN + crop.shape[1]] = crop
    for word, confidence in _read_stack(stack.tobytes(), len(stack), scale, language):
        index = min(count, max(1, bisect(tops, word.y * scale + _MARGIN / 2))) - 1
        right = (places[index][1].start - _MARGIN) / scale
        down = (places[index][0].start - tops[index]) / scale
        found[index].append(Recognised(word.moved(right, down), confidence))
    return found


@lru_cache(2)
def _read_stack(pixels: bytes, height: int, scale: float, language: str) -> list[Recognised]:
    """Read a stack of lines. This is cached, as a letterhead is the same on every page."""
    return read_page(np.frombuffer(pixels, np.uint8).reshape(height, -1), scale, language, by_rows=True)


def upright_turn(pixels: Pixels, scale: float) -> int:
    """Return the clockwise rotation, in degrees, that makes the page upright."""
    try:
        report = _run(pixels, scale, ["-l", "osd", "--psm", "0", "-c", "min_characters_to_try=10"])
    except RuntimeError:
        # There are too few letters to tell.
        return 0
    return int(match[1]) if (match := re.search(r"Rotate: (\d+)", report)) else 0


def with_styles(words: Sequence[Word], pixels: Pixels, scale: float) -> list[Word]:
    """Guess which words are bold, by the width of their strokes, and whether the page is typewritten."""
    if not words:
        return []
    usual_size = median(word.size for word in words)
    strokes = [_stroke(pixels[window(word, scale)]) / word.size for word in words]
    usual_stroke = median(strokes)
    spaces = [
        (then.left - first.right) / first.size
        for first, then in pairwise(words)
        if first.y_overlap(then) > 0 and 0 < then.left - first.right < 1.5 * first.size
    ]
    pitches = [word.width / len(word.text) / word.size for word in words if len(word.text) > 3]
    is_monospaced = bool(spaces and pitches) and median(spaces) > 0.65 and float(np.std(pitches)) < 0.06
    return [
        replace(
            word,
            size=usual_size if abs(word.size / usual_size - 1) < 0.13 else word.size,
            bold=stroke > 1.2 * usual_stroke,
            monospaced=is_monospaced,
        )
        for word, stroke in zip(words, strokes, strict=True)
    ]


def with_points(word: Word, pixels: Pixels, scale: float) -> Word:
    """Put back the decimal point or comma that Tesseract tends to drop, as when it reads 4.1 as 41."""
    if not (match := re.fullmatch(r"(\d{2,})(%?)", word.text)):
        return word
    crop = pixels[window(word, scale)]
    labels, _ = ndimage.label(crop < 0.7 * 255 + 0.3 * crop.min(initial=255), np.ones((3, 3)))
    marks = [
        Box(across.start, down.start, across.stop, down.stop) for down, across in ndimage.find_objects(labels)
    ]
    size = word.size * scale
    digits = sorted((mark for mark in marks if mark.height > 0.55 * size), key=lambda mark: mark.left)
    digits = digits[: len(match[1])]
    for index, (first, then) in enumerate(pairwise(digits), 1):
        for mark in marks if len(digits) == len(match[1]) else ():
            is_low = abs(mark.top - first.bottom + 0.1 * size) < 0.1 * size
            is_between = first.right - 1 < mark.x < then.left + 1 and then.left - first.right > 0.22 * size
            if is_low and is_between and min(mark.width, mark.height) > 0.06 * size:
                point = "," if mark.bottom > first.bottom + 0.09 * size else "."
                return replace(word, text=word.text[:index] + point + word.text[index:])
    return word


def _stroke(pixels: Pixels) -> float:
    ink = pixels < 150
    return float(ink.sum() / (1 + (ink[1:] != ink[:-1]).sum() + (ink[:, 1:] != ink[:, :-1]).sum()))


def _dark_on_white(crop: Pixels) -> Pixels:
    if not crop.size:
        return crop
    paper = float(np.median(np.concatenate([crop[0], crop[-1], crop[:, 0], crop[:, -1]])))
    ink = float(crop.min() if paper - crop.min() > crop.max() - paper else crop.max())
    return np.asarray(((crop - ink) * 270 / (paper - ink or 1)).clip(0, 255), np.uint8)


def _run(pixels: Pixels, scale: float, options: Sequence[str]) -> str:
    # The picture is not compressed, since writing a PNG can take as long as reading it does.
    with NamedTemporaryFile(suffix=".pgm") as file:
        Image.fromarray(pixels).save(file.name)
        command = ["tesseract", file.name, "stdout", "--dpi", str(max(70, round(72 * scale))), *options]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode:
        raise RuntimeError(" ".join(done.stderr.decode(errors="replace").split()))
    return done.stdout.decode(errors="replace")


def _line(rows: Sequence[Sequence[str]], scale: float) -> list[Recognised]:
    """Give the words of one line their font's size and baseline, going by which letters rise or descend."""
    boxes = []
    sizes = []
    baselines = []
    for row in rows:
        left, top, width, height = (int(number) / scale for number in row[6:10])
        boxes.append(Box(left, top, left + width, top + height))
        if letters := {letter for letter in row[11] if letter.isalnum()}:
            descent = 0.1 * ("," in row[11]) if _DESCENDING.isdisjoint(row[11]) else 0.21
            sizes.append(height / ((0.5 if letters <= _SHORT else 0.72) + descent))
            baselines.append(top + height - descent * sizes[-1])
    size = max(1.0, median(sizes) if sizes else max(8.0, boxes[0].height))
    baseline = median(baselines) if baselines else boxes[0].y + 0.3 * size
    found = []
    for box, row in zip(boxes, rows, strict=True):
        top = baseline - 0.8 * size if abs(baseline - 0.3 * size - box.y) < 0.45 * size else box.y - size / 2
        # A capital I has no serifs in many fonts.
        is_letter = row[11] == "|" and box.height < 0.85 * size and len(rows) > 3
        text = "I" if is_letter else _RULE_REMNANT.sub("", row[11])
        found.append(
            Recognised(
                Word(box.left, top, box.right, top + size, text, size),
                float(row[10]) / 100,
            )
        )
    return found
