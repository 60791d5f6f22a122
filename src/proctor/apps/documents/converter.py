"""`Converter` turns a user's PDFs into text, page by page."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Self

from proctor import InputError
from proctor.apps.documents.page_ranges import pages_in, parse_spans
from proctor.apps.documents.policy.loading import find_policy
from proctor.apps.documents.policy.page_episode import QUALITY, Attempt, Constraint, PageEpisode
from proctor.apps.documents.readers.strategies import (
    LOW_CONFIDENCE,
    Page,
    Strategy,
    require_extra,
    tesseract_language,
)
from proctor.apps.documents.results import Conversion, ConvertedPage, Step

MAX_PAGES = 100_000


class Converter:
    """A converter reads each page in the cheapest way that it expects to reach `quality` in `seconds`.

    `plugs` fills slots with strategies of your own, and `deadline` replaces every strategy's. With `learn`,
    the path of a store, a `Decider` chooses and goes on learning. Use one converter in one thread.
    """

    def __init__(
        self,
        *,
        quality: float = QUALITY,
        seconds: float | None = None,
        language: str = "eng",
        policy: str | Path = "shipped",
        plugs: Mapping[str, str | Strategy] | None = None,
        deadline: float | None = None,
        learn: str | Path | None = None,
    ) -> None:
        require_extra()
        from proctor.apps.documents.readers.worker_pool import ReaderPool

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
        return Conversion(path, tuple(done))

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
        texts = {}
        episode = PageEpisode(self._pool.inspect(page)[0], self._constraint, list(strategies))
        while (action := self._policy(episode)).startswith("try"):
            slot = action.removeprefix("try ")
            texts[slot], look, job = self._pool.read(slot, page, episode.time_for(slot))
            reward = episode.add(slot, Attempt(look, job.seconds, job.megabytes, job.error))
            if self._learner is not None:
                self._learner.tried(reward, failed=bool(job.error))
        slot = action.removeprefix("keep ")
        steps = [
            Step(strategies[each].name, round(attempt.seconds, 4), attempt.error)
            for each, attempt in episode.attempts.items()
        ]
        confidence = episode.attempts[slot].look.confidence
        return ConvertedPage(
            page.number,
            texts[slot],
            strategies[slot].name,
            tuple(steps),
            unread=self._unread(episode, slot),
            doubt="OCR is unsure of the text; check the language"
            if 0 < confidence < LOW_CONFIDENCE
            else None,
            ticket=self._learner.ticket(episode) if self._learner else None,
        )

    def _unread(self, episode: PageEpisode, slot: str) -> str | None:
        """Say why the kept text is incomplete, as when a scan was not given to OCR, or return None."""
        kept = episode.attempts[slot]
        names = self._pool.strategies
        failures = [f"{names[each].name} {own.error}" for each, own in episode.attempts.items() if own.error]
        if kept.error:
            return "; ".join(failures)
        if not episode.needs_ocr(slot):
            return None
        time_limited = self._constraint.seconds < math.inf
        limit = "it would not fit in the time" if time_limited else "this policy does not use it"
        return f"needs OCR, and {self.lack or '; '.join(failures) or limit}"
