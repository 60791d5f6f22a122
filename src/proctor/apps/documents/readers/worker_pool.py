"""A pool of worker processes runs the PDF readers, with one process for each."""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real

from proctor import InputError
from proctor.apps.documents.page.content import PageContent
from proctor.apps.documents.readers.page_features import Inspection, TextFeatures, text_features
from proctor.apps.documents.readers.strategies import (
    BUILT_IN,
    SLOTS,
    Page,
    Reading,
    Strategy,
    find_strategy,
    is_built_in,
    missing_for_ocr,
    needs_tesseract,
)
from proctor.apps.documents.readers.text_accuracy import normalise, printable
from proctor.apps.documents.readers.worker import CallResult, Worker
from proctor.apps.documents.structure.markdown import blocks_in
from proctor.extend import did_you_mean

_COUNT = "proctor.apps.documents.readers.opening:count_pages"
_INSPECT = "proctor.apps.documents.readers.inspection:inspect"
_CHECK = "proctor.apps.documents.readers.embedded:layer_agreement"
_ARRANGE = "proctor.apps.documents.structure.arrangement:arrange"
_GRACE = 5.0


def text_of(reading: Reading) -> str:
    """Return a reading as plain text."""
    if not reading.markdown:
        return reading.text
    return "\n\n".join(f"{block.marker} {block.text}".lstrip() for block in blocks_in(reading.text))


class ReaderPool:
    def __init__(
        self, plugs: Mapping[str, str | Strategy], language: str = "eng", deadline: float | None = None
    ) -> None:
        for slot in plugs.keys() - SLOTS:
            raise InputError(f"there is no slot '{slot}'; {did_you_mean(slot, SLOTS)}")
        found = {slot: find_strategy(plugs.get(slot, slot)) for slot in SLOTS}
        self.lack = missing_for_ocr(language) if any(map(needs_tesseract, found.values())) else None
        """This says what has to be installed to fill every slot."""
        self.strategies = {
            slot: replace(strategy, deadline=deadline or strategy.deadline)
            for slot, strategy in found.items()
            if not (self.lack and needs_tesseract(strategy))
        }
        # The embedded text is taken from the page once, by the worker that inspects it.
        self._inspector = Worker(BUILT_IN["text"].read)
        self._workers = {
            slot: self._inspector
            if strategy.read in (BUILT_IN["text"].read, BUILT_IN["layout"].read)
            else Worker(strategy.read, strategy.python, 0 if is_built_in(strategy) else _GRACE)
            for slot, strategy in self.strategies.items()
        }

    def count_pages(self, page: Page) -> CallResult:
        return self._inspector.run(_COUNT, page, BUILT_IN["text"].deadline)

    def inspect(self, page: Page, *, check_layer: bool) -> tuple[Inspection, float]:
        """Return what the page looks like, and the CPU seconds that it took to tell."""
        job = self._inspector.run(_INSPECT, page, BUILT_IN["text"].deadline)
        found: Inspection = job.value or Inspection()
        if not (check_layer and found.findings.has_layer):
            return found, job.cpu_seconds
        check = self._inspector.run(_CHECK, page, BUILT_IN["layout"].deadline)
        findings = found.findings._replace(agreement=check.value)
        return found._replace(findings=findings), job.cpu_seconds + check.cpu_seconds

    def read(
        self, slot: str, page: Page, seconds: float = math.inf
    ) -> tuple[Reading, TextFeatures, CallResult]:
        """Read a page within the strategy's own deadline, or within these seconds if they are fewer."""
        strategy = self.strategies[slot]
        job = self._workers[slot].run(strategy.read, page, min(seconds, strategy.deadline))
        value = job.value
        if isinstance(value, dict):
            value = Reading(value.get("text", value), value.get("confidence"), bool(value.get("markdown")))
        reading = value if isinstance(value, Reading) else Reading(value)
        if not isinstance(reading.text, str):
            error = job.error or f"gave {type(reading.text).__name__}, not text"
            return Reading(""), TextFeatures(), replace(job, error=error)
        if not (
            reading.confidence is None
            or (isinstance(reading.confidence, Real) and 0 <= reading.confidence <= 1)
        ):
            return (
                Reading(""),
                TextFeatures(),
                replace(job, error="gave a confidence that is not from 0 to 1"),
            )
        reading = replace(
            reading, text=printable(reading.text) if reading.markdown else normalise(reading.text)
        )
        return reading, text_features(text_of(reading), reading.confidence), job

    def arrange(self, content: PageContent, finder: str) -> CallResult:
        """Find the page's blocks with this table finder. The value is an `Arrangement`."""
        return self._inspector.run(_ARRANGE, (content, finder), BUILT_IN["layout"].deadline)

    def close(self) -> None:
        for worker in (self._inspector, *self._workers.values()):
            worker.close()
