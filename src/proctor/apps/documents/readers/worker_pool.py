"""A pool of worker processes runs the PDF readers, with one process for each."""

import math
from collections.abc import Mapping
from dataclasses import replace

from proctor import InputError
from proctor.apps.documents.readers.page_features import PageFeatures, TextFeatures, text_features
from proctor.apps.documents.readers.strategies import (
    BUILT_IN,
    SLOTS,
    Page,
    Reading,
    Strategy,
    find_strategy,
    missing_for_ocr,
    needs_tesseract,
)
from proctor.apps.documents.readers.text_accuracy import normalise
from proctor.apps.documents.readers.worker import CallResult, Worker
from proctor.extend import did_you_mean

_COUNT = "proctor.apps.documents.readers.embedded:count_pages"
_INSPECT = "proctor.apps.documents.readers.inspection:inspect"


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
        self._inspector = Worker(_INSPECT)
        self._workers = {slot: Worker(strategy.read) for slot, strategy in self.strategies.items()}
        if found["text"] == BUILT_IN["text"]:
            self._workers["text"] = self._inspector

    def count_pages(self, page: Page) -> CallResult:
        return self._inspector.run(_COUNT, page, BUILT_IN["text"].deadline)

    def inspect(self, page: Page) -> tuple[PageFeatures, CallResult]:
        job = self._inspector.run(_INSPECT, page, BUILT_IN["text"].deadline)
        return job.value or PageFeatures(), job

    def read(self, slot: str, page: Page, seconds: float = math.inf) -> tuple[str, TextFeatures, CallResult]:
        """Read a page within the strategy's own deadline, or within these seconds if they are fewer."""
        strategy = self.strategies[slot]
        job = self._workers[slot].run(strategy.read, page, min(seconds, strategy.deadline))
        reading = job.value if isinstance(job.value, Reading) else Reading(job.value)
        if not isinstance(reading.text, str):
            error = job.error or f"gave {type(reading.text).__name__}, not text"
            return "", TextFeatures(), replace(job, error=error)
        text = normalise(reading.text)
        return text, text_features(text, reading.confidence), job

    def close(self) -> None:
        for worker in (self._inspector, *self._workers.values()):
            worker.close()
