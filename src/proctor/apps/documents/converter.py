"""`Converter` turns a user's PDFs into text and structure, page by page."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Self

from proctor import InputError
from proctor.apps.documents.page.languages import wrong_language
from proctor.apps.documents.page_ranges import pages_in, parse_spans
from proctor.apps.documents.policy.loading import find_policy, find_table_policy
from proctor.apps.documents.policy.page_episode import (
    AMPLE_SECONDS,
    QUALITY,
    RULES,
    Attempt,
    Constraint,
    PageEpisode,
)
from proctor.apps.documents.policy.table_episode import TableEpisode
from proctor.apps.documents.readers.page_features import Findings
from proctor.apps.documents.readers.strategies import (
    LOW_CONFIDENCE,
    Page,
    Reading,
    Strategy,
    require_extra,
    tesseract_language,
)
from proctor.apps.documents.readers.text_accuracy import accuracy_in_any_order
from proctor.apps.documents.readers.worker_pool import ReaderPool, text_of
from proctor.apps.documents.results import Conversion, ConvertedPage, Step
from proctor.apps.documents.structure.blocks import Block
from proctor.apps.documents.structure.markdown import blocks_in
from proctor.apps.documents.structure.outline import outlined
from proctor.apps.documents.tables.features import TableFeatures, grid_features

MAX_PAGES = 100_000
_A_FEW_WORDS = 15
_A_PARAGRAPH = 300


def _is_confirmed(readings: Mapping[str, Reading], findings: Findings) -> bool:
    """Say whether the built-in OCR finds most of the embedded words, which shows that their fonts are
    sound."""
    if findings.is_scan or findings.has_layer or findings.unread_letters > _A_PARAGRAPH:
        return False
    texts = {slot: reading.text for slot, reading in readings.items() if reading.content and reading.text}
    pairs = product(texts.keys() & {"text", "layout"}, texts.keys() & {"ocr", "cleanup"})
    return any(accuracy_in_any_order(texts[first], texts[second]) > 0.45 for first, second in pairs)


class Converter:
    """A converter reads each page in the cheapest way that it expects to reach `quality` in `seconds`.

    `plugs` fills slots with strategies of your own, and `deadline` replaces every strategy's. With `learn`,
    the path of a store, a `Decider` chooses and goes on learning. `tables` is the policy that picks a
    table finder. Use one converter in one thread.
    """

    def __init__(
        self,
        *,
        quality: float = QUALITY,
        seconds: float | None = None,
        language: str = "eng",
        policy: str | Path = "shipped",
        tables: str | Path = "both",
        plugs: Mapping[str, str | Strategy] | None = None,
        deadline: float | None = None,
        learn: str | Path | None = None,
    ) -> None:
        require_extra()
        if not 0 <= quality <= 1:
            raise InputError(
                f"the quality is {quality:g}; it is a share of words between 0 and 1, as in 0.95"
            )
        for name, value in (("seconds", seconds), ("deadline", deadline)):
            if value is not None and not value > 0:
                raise InputError(f"{name} is {value:g}, and must be more than 0")
        self._constraint = Constraint(quality, seconds or math.inf)
        self._language = tesseract_language(language)
        self._pool = ReaderPool(plugs or {}, self._language, deadline)
        self._table_policy = find_table_policy(tables)
        self._checks_layers = policy not in RULES and self._constraint.seconds > AMPLE_SECONDS
        self._learner = None
        if learn is None:
            self._policy = find_policy(policy)
        else:
            from proctor.apps.documents.policy.online import OnlineLearner

            self._policy = self._learner = OnlineLearner(learn, policy)

    @property
    def lack(self) -> str | None:
        """Say what has to be installed before scans can be read, or return None."""
        return self._pool.lack

    def convert(
        self,
        path: str | Path,
        pages: str | None = None,
        *,
        password: str = "",
        on_page: Callable[[int, int], object] | None = None,
    ) -> Conversion:
        """Convert `pages`, such as "1-4,7". `on_page` is told how many are done, and of how many."""
        path = Path(path)
        spans = parse_spans(pages)
        if not path.is_file():
            raise InputError(f"{path}: {'is not a file; name the PDFs' if path.exists() else 'no such file'}")
        path.open("rb").close()
        counted = self._pool.count_pages(Page(path.resolve(), 1, password=password))
        if counted.error:
            prefix = "" if counted.error.startswith("is ") else "is damaged: opening it "
            raise InputError(f"{path}: {prefix}{counted.error}")
        numbers = pages_in(spans, counted.value)
        if not numbers:
            raise InputError(f"{path}: ends at page {counted.value}, so '{pages}' selects nothing")
        if len(numbers) > MAX_PAGES:
            raise InputError(f"{path}: has over {MAX_PAGES:,} pages; convert it in parts with --pages")
        done = []
        for number in numbers:
            done.append(self._page(Page(path.resolve(), number, self._language, password)))
            if on_page is not None:
                on_page(len(done), len(numbers))
        blocks = outlined([page.blocks for page in done], [page.height for page in done])
        return Conversion(
            path, tuple(replace(page, blocks=tuple(own)) for page, own in zip(done, blocks, strict=True))
        )

    def rate(self, ticket: str, accuracy: float) -> bool:
        """Tell the learner what share of a page's words was right. Return False if it knew already."""
        if self._learner is None:
            raise InputError("this converter does not learn; give it learn=STORE")
        return self._learner.rate(ticket, accuracy)

    def close(self) -> None:
        self._pool.close()
        if self._learner is not None:
            self._learner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _page(self, page: Page) -> ConvertedPage:
        strategies = self._pool.strategies
        start = time.perf_counter()
        readings = {}
        inspection, _ = self._pool.inspect(page, check_layer=self._checks_layers)
        episode = PageEpisode(
            inspection.features, self._constraint, list(strategies), findings=inspection.findings
        )
        while (action := self._policy(episode)).startswith("try"):
            slot = action.removeprefix("try ")
            readings[slot], look, job = self._pool.read(slot, page, episode.time_for(slot))
            reward = episode.add(slot, Attempt(look, job.seconds, job.megabytes, job.error))
            episode.is_confirmed = _is_confirmed(readings, inspection.findings)
            if self._learner is not None:
                self._learner.tried(reward, failed=bool(job.error))
        slot = action.removeprefix("keep ")
        steps = [
            Step(strategies[each].name, round(attempt.seconds, 4), attempt.error)
            for each, attempt in episode.attempts.items()
        ]
        reading = readings[slot]
        blocks, failure = self._blocks(reading)
        return ConvertedPage(
            page.number,
            text_of(reading),
            strategies[slot].name,
            tuple(steps),
            unread=self._unread(episode, slot),
            doubt=self._doubt(episode, slot, reading) or failure,
            ticket=self._learner.ticket(episode) if self._learner else None,
            blocks=tuple(blocks),
            width=inspection.size[0],
            height=inspection.size[1],
            seconds=time.perf_counter() - start,
        )

    def _blocks(self, reading: Reading) -> tuple[list[Block], str | None]:
        """Return the blocks, with the tables that the table policy keeps, and any failure to find them."""
        if reading.markdown:
            return list(blocks_in(reading.text)), None
        paragraphs = [Block("paragraph", text) for text in reading.text.split("\n\n") if text.strip()]
        if reading.content is None or not reading.content.words:
            return paragraphs, None
        episode = TableEpisode(grid_features(reading.content))
        jobs = {}
        while True:
            verb, finder = self._table_policy(episode).split()
            if finder not in jobs:
                jobs[finder] = self._pool.arrange(reading.content, finder)
            job = jobs[finder]
            if verb == "keep":
                break
            episode.attempts[finder] = TableFeatures() if job.error else job.value.features
        return (paragraphs, f"finding its structure {job.error}") if job.error else (job.value.blocks, None)

    def _doubt(self, episode: PageEpisode, slot: str, reading: Reading) -> str | None:
        findings = episode.findings
        if reading.confidence is not None:
            is_unsure = reading.confidence < LOW_CONFIDENCE
            unsure = "OCR is unsure of the text; check the language" if is_unsure else None
            return wrong_language(reading.text, self._language) or unsure
        if slot not in ("text", "layout"):
            return None
        if findings.has_layer and (findings.agreement is None or episode.is_layer_wrong):
            return "the text is a hidden layer from an earlier OCR, and could not be confirmed"
        return "some characters have no Unicode in their font" if reading.text.count("\ufffd") > 20 else None

    def _unread(self, episode: PageEpisode, slot: str) -> str | None:
        """Say why the kept text is incomplete, as when a scan was not given to OCR, or return None."""
        kept = episode.attempts[slot]
        names = self._pool.strategies
        failures = [f"{names[each].name} {own.error}" for each, own in episode.attempts.items() if own.error]
        if kept.error:
            return "; ".join(failures)
        if episode.findings.is_xfa:
            return "is an XFA form, whose content is not in its pages; print it to a PDF from Adobe's viewer"
        skips_pictures = slot == "text" or (slot == "layout" and bool(self.lack))
        has_pictured_text = skips_pictures and episode.findings.unread_letters > _A_FEW_WORDS
        if not has_pictured_text and not episode.needs_ocr(slot):
            return None
        time_limited = self._constraint.seconds < math.inf
        limit = "it would not fit in the time" if time_limited else "this policy does not use it"
        return f"needs OCR, and {self.lack or '; '.join(failures) or limit}"
