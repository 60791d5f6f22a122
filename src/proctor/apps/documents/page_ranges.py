"""Page ranges are parsed as people type them into a print dialogue."""

import math
import re
from collections.abc import Sequence

from proctor import InputError

Span = tuple[int, float]
_SPAN = re.compile(r"(\d{1,9})?(-)?(\d{1,9}|end|last)?")


def parse_spans(text: str | None) -> list[Span]:
    if text is None or text.strip().lower() == "all":
        return [(1, math.inf)]
    joined = re.sub(r"\s*(?:[-–—−:]|\.\.)\s*", "-", text.strip().lower())
    spans = [_span(part) for part in re.split(r"[,;\s]+", joined) if part]
    if not spans or None in spans:
        raise InputError(f"'{text}' is not a range of pages; count from 1, as in 3 or 1-4,7,10-")
    return [span for span in spans if span]


def _span(part: str) -> Span | None:
    match = _SPAN.fullmatch(part)
    if not match or part == "-" or (match[3] and not match[2]):
        return None
    first = int(match[1] or 1)
    last = first if not match[2] else int(match[3]) if (match[3] or "").isdigit() else math.inf
    return (first, last) if 1 <= first <= last else None


def pages_in(spans: Sequence[Span], count: int) -> list[int]:
    """Return the pages in the document's order, each once, without those past its end."""
    return sorted({number for first, last in spans for number in range(first, int(min(last, count)) + 1)})
