"""Rules and lines of print are found in a picture of a page. Boxes are in points, `scale` pixels each."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from proctor.apps.documents.page.content import Box, bounds

Pixels = NDArray[np.uint8]
Mask = NDArray[np.bool_]
_MAX_RULES = 2000
_MAX_MARKS = 30_000


def window(box: Box, scale: float) -> tuple[slice, slice]:
    """Return the rows and columns of the pixels that a box touches."""
    return (
        slice(max(0, int(box.top * scale)), max(0, int(box.bottom * scale) + 1)),
        slice(max(0, int(box.left * scale)), max(0, int(box.right * scale) + 1)),
    )


def difference(first: Pixels, second: Pixels) -> Pixels:
    return np.maximum(first, second) - np.minimum(first, second)


def _runs(mask: Mask, shortest: float) -> list[list[int]]:
    """Return the row, start and stop of each horizontal run of marked pixels that is long enough."""
    padded = np.zeros((mask.shape[0], mask.shape[1] + 1), bool)
    padded[:, :-1] = mask
    flat = padded.ravel()
    changes = np.flatnonzero(np.concatenate([flat[:1], flat[1:] != flat[:-1]]))
    starts = changes[::2]
    lengths = changes[1::2] - starts
    rows, columns = np.divmod(starts[lengths >= shortest], padded.shape[1])
    return list(np.column_stack([rows, columns, columns + lengths[lengths >= shortest]]).tolist())


def _strokes(mask: Mask, shortest: float, reach: float) -> list[Box]:
    """Join the long horizontal runs that overlap and lie within `reach` rows of each other, in pixels."""
    done = []
    growing: list[tuple[int, int, int, int]] = []
    # A chart has thousands of runs, so boxes are plain tuples until the end.
    for row, start, stop in _runs(mask, shortest)[: 20 * _MAX_RULES]:
        joined = (start, row, stop, row + 1)
        apart = []
        for box in growing:
            left, top, right, bottom = box
            if row - bottom > reach:
                done.append(box)
            elif start - right < 2 * reach and left - stop < 2 * reach:
                joined = (min(left, joined[0]), min(top, joined[1]), max(right, joined[2]), row + 1)
            else:
                apart.append(box)
        growing = [*apart, joined]
    return [Box(*box) for box in done + growing]


def _as_rules(across: Iterable[Box], down: Iterable[Box], scale: float) -> tuple[Box, ...]:
    rules = [Box(box.left / scale, box.y / scale, box.right / scale, box.y / scale) for box in across]
    rules += [Box(box.y / scale, box.left / scale, box.y / scale, box.right / scale) for box in down]
    return tuple(sorted(rules, key=lambda rule: -rule.width - rule.height)[:_MAX_RULES])


def drawn_rules(graphics: Pixels, scale: float) -> tuple[Box, ...]:
    """Return the straight edges in a digital page that was rendered without its text."""

    def edges(pixels: Pixels) -> list[Box]:
        steps = difference(pixels[1:], pixels[:-1]) > 6
        # A dotted line has an edge every few pixels.
        steps[:, 2:-2] |= (steps[:, 1:-3] | steps[:, :-4]) & (steps[:, 3:-1] | steps[:, 4:])
        return [box for box in _strokes(steps, 7 * scale, 1.1 * scale) if box.height < 6 * scale]

    return _as_rules(edges(graphics), edges(np.ascontiguousarray(graphics.T)), scale)


def scanned_rules(pixels: Pixels, scale: float) -> tuple[tuple[Box, ...], Mask]:
    """Return the thin, straight lines in a straightened scan, and which pixels they are."""
    erased = np.zeros(pixels.shape, bool)
    reach = max(2, round(1.1 * scale))

    def lines(image: Pixels, shortest: float) -> list[Box]:
        # A line is darker than the paper on both of its sides, whatever the paper's shade.
        ridge = np.zeros(image.shape, bool)
        sides = np.minimum(image[: -2 * reach], image[2 * reach :])
        ridge[reach:-reach] = sides.astype(np.int16) - image[reach:-reach] > 28
        ridge[1:] |= ridge[:-1]
        # Where another line crosses, the sides are dark too.
        dark = image < 150
        for _ in range(2 * reach):
            ridge[:, 1:] |= ridge[:, :-1] & dark[:, 1:]
        return [box for box in _strokes(ridge, shortest * scale, 1) if box.height < 4.5 * scale]

    across = [box for box in lines(pixels, 16) if box.width > 28 * scale and _is_solid(pixels, box)]
    turned = np.ascontiguousarray(pixels.T)
    down = [
        box
        for box in lines(turned, 9)
        if _is_solid(turned, box) and (box.width > 40 * scale or _joins(box, across, 2 * scale))
    ]
    for box in across:
        erased[window(box.padded(1), 1)] = True
    for box in down:
        erased.T[window(box.padded(1), 1)] = True
    return _as_rules(across, down, scale), erased


def _is_solid(pixels: Pixels, box: Box) -> bool:
    """Tell a line from the serifs of a word, which have gaps between them and letters above."""
    darkest = pixels[window(box, 1)].min(axis=0)
    return bool(np.percentile(darkest, 92) < max(np.median(darkest) + 60, 170))


def _joins(turned: Box, across: Sequence[Box], slack: float) -> bool:
    """Say whether a short vertical stroke runs from one horizontal line to another, as no letter does."""
    met = [
        box.y
        for box in across
        if box.left - slack < turned.y < box.right + slack
        and turned.left - slack < box.y < turned.right + slack
    ]
    return len(met) > 1 and max(met) - min(met) > 3 * slack


def ink_of(pixels: Pixels, scale: float) -> Mask:
    """Mark the pixels that differ clearly from their surroundings, whether darker or lighter."""
    step = max(1, round(3 * scale))
    paper = ndimage.median_filter(pixels[step // 2 :: step, step // 2 :: step], 7, mode="nearest")
    if not paper.size:
        return np.zeros(pixels.shape, bool)
    whole = Image.fromarray(paper).resize(pixels.shape[::-1], Image.Resampling.NEAREST)
    return difference(pixels, np.asarray(whole)) > 70


def print_lines(ink: Mask, scale: float, fewest: int = 4) -> list[tuple[Box, int]]:
    """Return the rows of marks that are shaped and spaced like letters, each with its number of marks."""
    labels, count = ndimage.label(ink, np.ones((3, 3)))
    if not 0 < count < _MAX_MARKS:
        return []
    marks = []
    for label, (rows, columns) in enumerate(ndimage.find_objects(labels), 1):
        mark = Box(columns.start, rows.start, columns.stop, rows.stop)
        if 3 * scale <= mark.height < 60 * scale and mark.width < 7 * mark.height:
            filled = float((labels[rows, columns] == label).mean())
            if filled > 0.17 and (filled < 0.85 or mark.width < 0.4 * mark.height):
                marks.append(mark)
    done: list[list[Box]] = []
    growing: list[list[Box]] = []
    for mark in sorted(marks, key=lambda mark: mark.left):
        done += [chain for chain in growing if mark.left - chain[-1].right > 2.2 * chain[-1].height]
        growing = [chain for chain in growing if mark.left - chain[-1].right <= 2.2 * chain[-1].height]
        for chain in growing:
            last = chain[-1]
            heights = sorted((last.height, mark.height))
            if last.y_overlap(mark) > 0.6 * heights[0] and heights[1] < 2.2 * heights[0]:
                chain.append(mark)
                break
        else:
            growing.append([mark])
    found = []
    for chain in done + growing:
        box = bounds(chain)
        # Small print runs together, so a wide mark counts as several letters.
        letters = sum(max(1, round(mark.width / mark.height)) for mark in chain)
        if letters >= fewest and len(chain) >= min(2, fewest):
            found.append(
                (Box(box.left / scale, box.top / scale, box.right / scale, box.bottom / scale), letters)
            )
    return sorted(found, key=lambda line: (line[0].top, line[0].left))
