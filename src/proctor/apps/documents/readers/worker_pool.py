"""The strategies in their seats, each with a worker of its own."""

import math
from collections.abc import Mapping
from dataclasses import replace

from proctor import InputError
from proctor.apps.documents.readers.page_features import Clues, Look, look_at
from proctor.apps.documents.readers.strategies import (
    BUILT_IN,
    SEATS,
    Page,
    Reading,
    Strategy,
    find_strategy,
    missing_for_ocr,
    needs_tesseract,
)
from proctor.apps.documents.readers.text_accuracy import tidy
from proctor.apps.documents.readers.worker import Job, Worker
from proctor.extend import did_you_mean

_COUNT = "proctor.apps.documents.readers.embedded:count_pages"
_INSPECT = "proctor.apps.documents.readers.inspection:inspect"


class Crew:
    def __init__(
        self, plugs: Mapping[str, str | Strategy], language: str = "eng", deadline: float | None = None
    ) -> None:
        for seat in plugs.keys() - SEATS:
            raise InputError(f"there is no seat '{seat}'; {did_you_mean(seat, SEATS)}")
        found = {seat: find_strategy(plugs.get(seat, seat)) for seat in SEATS}
        self.lack = missing_for_ocr(language) if any(map(needs_tesseract, found.values())) else None
        """What has to be installed to fill every seat."""
        self.strategies = {
            seat: replace(strategy, deadline=deadline or strategy.deadline)
            for seat, strategy in found.items()
            if not (self.lack and needs_tesseract(strategy))
        }
        self._inspector = Worker(_INSPECT)
        self._workers = {seat: Worker(strategy.read) for seat, strategy in self.strategies.items()}
        if found["text"] == BUILT_IN["text"]:
            self._workers["text"] = self._inspector

    def count_pages(self, page: Page) -> Job:
        return self._inspector.run(_COUNT, page, BUILT_IN["text"].deadline)

    def inspect(self, page: Page) -> tuple[Clues, Job]:
        job = self._inspector.run(_INSPECT, page, BUILT_IN["text"].deadline)
        return job.value or Clues(), job

    def read(self, seat: str, page: Page, seconds: float = math.inf) -> tuple[str, Look, Job]:
        """Within the strategy's own deadline, or these seconds if they are fewer."""
        strategy = self.strategies[seat]
        job = self._workers[seat].run(strategy.read, page, min(seconds, strategy.deadline))
        reading = job.value if isinstance(job.value, Reading) else Reading(job.value)
        if not isinstance(reading.text, str):
            error = job.error or f"gave {type(reading.text).__name__}, not text"
            return "", Look(), replace(job, error=error)
        text = tidy(reading.text)
        return text, look_at(text, reading.confidence), job

    def close(self) -> None:
        for worker in (self._inspector, *self._workers.values()):
            worker.close()
