"""Every built-in strategy describes a page with these records.

Lengths are in points, from the top left of the page after it has been turned so that its text is upright.
"""

import cmath
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter
from statistics import median
from typing import Self

_EDGES = attrgetter("left", "top", "right", "bottom")


@dataclass(frozen=True, slots=True)
class Box:
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2

    def holds(self, other: "Box") -> bool:
        """Say whether the other box's centre is in this one."""
        return self.left <= other.x <= self.right and self.top <= other.y <= self.bottom

    def x_overlap(self, other: "Box") -> float:
        return min(self.right, other.right) - max(self.left, other.left)

    def y_overlap(self, other: "Box") -> float:
        return min(self.bottom, other.bottom) - max(self.top, other.top)

    def moved(self, right: float, down: float) -> Self:
        return replace(
            self,
            left=self.left + right,
            top=self.top + down,
            right=self.right + right,
            bottom=self.bottom + down,
        )

    def padded(self, margin: float) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)


def bounds(boxes: Iterable[Box]) -> Box:
    lefts, tops, rights, bottoms = zip(*map(_EDGES, boxes), strict=True)
    return Box(min(lefts), min(tops), max(rights), max(bottoms))


@dataclass(frozen=True, slots=True)
class Word(Box):
    """A word's box is as high as its font's size, whatever its letters are."""

    text: str
    size: float
    bold: bool = False
    monospaced: bool = False
    angle: int = 0
    """A whole line that runs at another angle than the page's text, in degrees, counts as one word."""


@dataclass(frozen=True)
class PageContent:
    words: tuple[Word, ...]
    rules: tuple[Box, ...]
    """A rule is a drawn line or the edge of a shaded area. Its box has no height, or no width."""
    width: float
    height: float
    """The width and height are those of the page as a viewer shows it."""
    turn: float = 0.0
    """The page was turned clockwise by this many degrees to make its text upright."""

    @property
    def upright(self) -> Box:
        """Return the smallest box that holds the page once it is turned."""
        sine = abs(math.sin(math.radians(self.turn)))
        cosine = abs(math.cos(math.radians(self.turn)))
        return Box(0, 0, self.width * cosine + self.height * sine, self.width * sine + self.height * cosine)

    def as_shown(self, box: Box) -> Box:
        """Return where a box lies on the page as a viewer shows it."""
        if not self.turn:
            return Box(box.left, box.top, box.right, box.bottom)
        frame = self.upright
        rotation = complex(math.cos(math.radians(self.turn)), -math.sin(math.radians(self.turn)))
        corners = [
            complex(x - frame.x, y - frame.y) * rotation + complex(self.width, self.height) / 2
            for x in (box.left, box.right)
            for y in (box.top, box.bottom)
        ]
        return bounds(Box(corner.real, corner.imag, corner.real, corner.imag) for corner in corners)

    def straightened(self) -> Self:
        """Turn the page so that its lines are level. The hidden layer of a crooked scan is crooked too."""
        slopes = [
            math.atan2(then.y - first.y, then.x - first.x)
            for first, then in pairwise(self.words)
            if 0 < then.left - first.right < first.size and abs(then.y - first.y) < first.size
        ]
        if len(slopes) < 10 or abs(slope := median(slopes)) < math.radians(0.15):
            return self
        turned = replace(self, rules=(), turn=self.turn - math.degrees(slope))
        before = complex(self.upright.x, self.upright.y)
        after = complex(turned.upright.x, turned.upright.y)
        rotation = cmath.exp(-1j * slope)
        places = (complex(word.x, word.y) for word in self.words)
        shifts = ((place - before) * rotation + after - place for place in places)
        words = (word.moved(shift.real, shift.imag) for word, shift in zip(self.words, shifts, strict=True))
        return replace(turned, words=tuple(words))

    @classmethod
    def empty(cls, width: float, height: float) -> Self:
        return cls((), (), width, height)
