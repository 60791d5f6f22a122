"""One page as a sequence of decisions. Training and converting share it, so the policy sees the same."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from proctor.apps.documents.readers.page_features import Clues, Look
from proctor.apps.documents.readers.strategies import SEATS

ACTIONS = tuple(f"{verb} {seat}" for verb in ("try", "keep") for seat in SEATS)
QUALITY = 0.95
MEASURED = len(Clues._fields) + len(SEATS) * len(Look._fields)
"""An observation starts with this many measurements. Flags and the constraint follow."""
OBSERVED = MEASURED + len(SEATS) + 3
_TIME_PRICE = 0.04
_PRICE_A_GIGABYTE = 0.05
_OVERRUN = 0.25
_SEEING = ("ocr", "cleanup")
_GARBLED = 0.25
_MOSTLY = 0.7


@dataclass(frozen=True)
class Constraint:
    """The accuracy that a page should reach, and the seconds that it may take."""

    quality: float = QUALITY
    seconds: float = math.inf


@dataclass(frozen=True)
class Attempt:
    look: Look
    seconds: float
    megabytes: float
    error: str | None = None


@dataclass
class Progress:
    """What has been tried on a page so far, by seat."""

    clues: Clues
    constraint: Constraint
    seats: Collection[str] = SEATS
    attempts: dict[str, Attempt] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return sum(attempt.seconds for attempt in self.attempts.values())

    def time_for(self, seat: str) -> float:
        """Embedded text takes milliseconds, and is read even when the time is up."""
        return math.inf if seat == "text" else self.constraint.seconds - self.seconds

    def needs_ocr(self, seat: str) -> bool:
        """Whether this attempt plainly missed the page's text, and no OCR has finished."""
        if any(each in _SEEING and not attempt.error for each, attempt in self.attempts.items()):
            return False
        look = self.attempts[seat].look
        is_scan = self.clues.unread > _MOSTLY and (self.clues.pictures > _MOSTLY or not look.length)
        return is_scan or look.unprintable > _GARBLED

    def possible(self) -> list[str]:
        """A failed attempt can be kept only when there is nothing else to do."""
        tries = [seat for seat in self.seats if seat not in self.attempts and self.time_for(seat) > 1e-6]
        keeps = [seat for seat, attempt in self.attempts.items() if not attempt.error]
        if not tries and not keeps:
            keeps = list(self.attempts)
        return [f"try {seat}" for seat in tries] + [f"keep {seat}" for seat in keeps]

    def allowed(self) -> list[str]:
        """For a learner. Unless time is limited, it may not give up a page that OCR could still read."""
        possible = self.possible()
        if self.constraint.seconds < math.inf or not any(f"try {seat}" in possible for seat in _SEEING):
            return possible
        barred = {f"keep {seat}" for seat in self.attempts if self.needs_ocr(seat)}
        return [action for action in possible if action not in barred]

    def mask(self) -> NDArray[np.int8]:
        allowed = self.allowed()
        return np.array([action in allowed for action in ACTIONS], np.int8)

    def observation(self) -> NDArray[np.float32]:
        looks = [self.attempts[seat].look if seat in self.attempts else Look() for seat in SEATS]
        tried = [seat in self.attempts for seat in SEATS]
        left = max(0.0, self.constraint.seconds - self.seconds)
        strictness = np.interp(self.constraint.quality, (0.8, 0.95, 0.99), (0, 0.5, 1))
        haste = [math.exp(-left / 0.7), math.exp(-left / 3)]
        values = [*self.clues, *(value for look in looks for value in look), *tried, strictness, *haste]
        return np.array(values, np.float32)

    def add(self, seat: str, attempt: Attempt) -> float:
        """Record an attempt, and give its reward. Time costs less and less, so a slow page is still read."""
        overran = attempt.seconds >= self.time_for(seat)
        self.attempts[seat] = attempt
        cost = _TIME_PRICE * math.log1p(100 * attempt.seconds) + _PRICE_A_GIGABYTE * attempt.megabytes / 1000
        return -cost - _OVERRUN * overran


def worth(accuracy: float, quality: float) -> float:
    """The reward for keeping a text."""
    return (accuracy + (accuracy >= quality)) / 2


Policy = Callable[[Progress], str]
"""Gives one of the possible actions."""


def in_order(*seats: str) -> Policy:
    """Keep the first of these that gives any text."""

    def choose(progress: Progress) -> str:
        allowed = progress.possible()
        for seat in seats:
            if f"try {seat}" in allowed:
                return f"try {seat}"
            if f"keep {seat}" in allowed and progress.attempts[seat].look.length:
                return f"keep {seat}"
        return next((action for action in allowed if action.startswith("keep")), allowed[0])

    return choose


RULES = {
    **{seat: in_order(seat) for seat in SEATS},
    "rule": in_order("text", "ocr"),
    "rule-cleanup": in_order("text", "cleanup"),
}
"""Each strategy alone, and "OCR when there is no text" without and with clean-up."""
