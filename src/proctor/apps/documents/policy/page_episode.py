"""Reading one page is an episode of decisions. Training and conversion share this code."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from proctor.apps.documents.readers.page_features import Findings, PageFeatures, TextFeatures
from proctor.apps.documents.readers.strategies import LOW_CONFIDENCE, SLOTS

ACTIONS = tuple(f"{verb} {slot}" for verb in ("try", "keep") for slot in SLOTS)
QUALITY = 0.95
MEASURED = len(PageFeatures._fields) + len(SLOTS) * len(TextFeatures._fields)
"""An observation starts with this many measurements. Flags and the constraint follow."""
OBSERVED = MEASURED + len(SLOTS) + 3
_TIME_PRICE = 0.04
_PRICE_A_GIGABYTE = 0.05
_OVERRUN = 0.25
_OCR_SLOTS = ("ocr", "cleanup")
_GARBLED = 0.25
_MOSTLY = 0.7
_EMBEDDED_SLOTS = ("text", "layout")
AMPLE_SECONDS = 5.0
"""With more time than this left, OCR is expected to finish."""
_MOST_THAT_A_SAMPLE_SHOWS = 0.97


@dataclass(frozen=True)
class Constraint:
    """A page should reach this accuracy, within this many seconds."""

    quality: float = QUALITY
    seconds: float = math.inf


@dataclass(frozen=True)
class Attempt:
    look: TextFeatures
    seconds: float
    megabytes: float
    error: str | None = None


@dataclass
class PageEpisode:
    """An episode holds the attempts that have been made on one page, by slot."""

    clues: PageFeatures
    constraint: Constraint
    slots: Collection[str] = SLOTS
    attempts: dict[str, Attempt] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)
    is_confirmed: bool = False
    """This is true once OCR has read most of the same words as the visible, embedded text has."""

    @property
    def seconds(self) -> float:
        return sum(attempt.seconds for attempt in self.attempts.values())

    def time_for(self, slot: str) -> float:
        """Return the seconds that are left. Embedded text is so quick that it is always read."""
        return math.inf if slot == "text" else self.constraint.seconds - self.seconds

    @property
    def is_layer_wrong(self) -> bool:
        """Say whether OCR found a sample of the hidden layer to fall short of the quality."""
        agreement = self.findings.agreement
        return agreement is not None and agreement < min(self.constraint.quality, _MOST_THAT_A_SAMPLE_SHOWS)

    def needs_ocr(self, slot: str) -> bool:
        """Say whether this attempt plainly missed the page's text, and no OCR has finished."""
        return not self._ocr_results() and self._misses_text(slot)

    def _ocr_results(self) -> dict[str, TextFeatures]:
        return {slot: own.look for slot, own in self.attempts.items() if slot in _OCR_SLOTS and not own.error}

    def _misses_text(self, slot: str) -> bool:
        look = self.attempts[slot].look
        is_scan = self.clues.unread > _MOSTLY and (self.clues.pictures > _MOSTLY or not look.length)
        return is_scan or self.findings.is_scan or self.is_layer_wrong or look.unprintable > _GARBLED

    def _barred(self) -> set[str]:
        """Return the slots whose results are known to be worse than what the page shows, or than
        another's."""
        embedded = {slot for slot in _EMBEDDED_SLOTS if slot in self.attempts}
        has_time = self.constraint.seconds - self.seconds > AMPLE_SECONDS
        untried = {slot for slot in self.slots if has_time and slot not in self.attempts}
        can_read = not untried.isdisjoint(_OCR_SLOTS)
        read = self._ocr_results()
        sure = {
            slot for slot, look in read.items() if look.length and not 0 < look.confidence < LOW_CONFIDENCE
        }
        missing = set(filter(self._misses_text, embedded))
        filled = {slot for slot in embedded if self.attempts[slot].look.length}
        barred = set()
        if sure or can_read:
            barred |= missing
        elif any(look.length for look in read.values()):
            barred |= missing - filled
        if (
            self.findings.has_layer
            and self.constraint.quality > _MOST_THAT_A_SAMPLE_SHOWS
            and can_read
            and not read
        ):
            barred |= embedded
        has_layout = "layout" in self.attempts and not self.attempts["layout"].error
        if self.findings.unread_letters and not self.findings.is_scan and (has_layout or "layout" in untried):
            barred.add("text")
        # Quick OCR that is unsure may have met a page on its side.
        if "cleanup" in untried or "cleanup" in sure:
            barred |= read.keys() - sure - {"cleanup"}
        # OCR that is unsure may lack the page's language. Where it agrees, the embedded text is the exact
        # one.
        if (not sure and (filled - missing or (filled and self.findings.has_layer))) or self.is_confirmed:
            barred |= read.keys()
        return barred

    def possible(self) -> list[str]:
        """Return the possible actions. A failed attempt can be kept only if nothing else is left."""
        tries = [slot for slot in self.slots if slot not in self.attempts and self.time_for(slot) > 1e-6]
        keeps = [slot for slot, attempt in self.attempts.items() if not attempt.error]
        if not tries and not keeps:
            keeps = list(self.attempts)
        return [f"try {slot}" for slot in tries] + [f"keep {slot}" for slot in keeps]

    def allowed(self) -> list[str]:
        """Return a learner's actions. While there is time, it may not keep what is known to be wrong."""
        possible = self.possible()
        barred = {f"keep {slot}" for slot in self._barred()}
        has_text = self.clues.characters > 0 and not (self.findings.is_scan or self.findings.has_layer)
        if self.is_confirmed or (has_text and not self.attempts):
            barred |= {f"try {slot}" for slot in _OCR_SLOTS}
        return [action for action in possible if action not in barred] or possible

    def mask(self) -> NDArray[np.int8]:
        allowed = self.allowed()
        return np.array([action in allowed for action in ACTIONS], np.int8)

    def observation(self) -> NDArray[np.float32]:
        looks = [self.attempts[slot].look if slot in self.attempts else TextFeatures() for slot in SLOTS]
        tried = [slot in self.attempts for slot in SLOTS]
        left = max(0.0, self.constraint.seconds - self.seconds)
        strictness = np.interp(self.constraint.quality, (0.8, 0.95, 0.99), (0, 0.5, 1))
        time_pressure = [math.exp(-left / 0.7), math.exp(-left / 3)]
        values = [
            *self.clues,
            *(value for look in looks for value in look),
            *tried,
            strictness,
            *time_pressure,
        ]
        return np.array(values, np.float32)

    def add(self, slot: str, attempt: Attempt) -> float:
        """Record an attempt, and return its reward. The cost is logarithmic, so slow pages are read."""
        overran = attempt.seconds >= self.time_for(slot)
        self.attempts[slot] = attempt
        cost = _TIME_PRICE * math.log1p(100 * attempt.seconds) + _PRICE_A_GIGABYTE * attempt.megabytes / 1000
        return -cost - _OVERRUN * overran


def accuracy_reward(accuracy: float, quality: float) -> float:
    """Return the reward for keeping a text."""
    return (accuracy + (accuracy >= quality)) / 2


Policy = Callable[[PageEpisode], str]
"""A policy returns one of the episode's possible actions."""


def in_order(*slots: str) -> Policy:
    """Return a policy that tries these slots in turn, and keeps the first that gives any text."""

    def choose(episode: PageEpisode) -> str:
        allowed = episode.possible()
        for slot in slots:
            if f"try {slot}" in allowed:
                return f"try {slot}"
            if f"keep {slot}" in allowed and episode.attempts[slot].look.length:
                return f"keep {slot}"
        return next((action for action in allowed if action.startswith("keep")), allowed[0])

    return choose


RULES = {
    **{slot: in_order(slot) for slot in SLOTS},
    "rule": in_order("text", "ocr"),
    "rule-cleanup": in_order("text", "cleanup"),
}
"""The baselines are each strategy alone, and "OCR when there is no text" without and with clean-up."""
