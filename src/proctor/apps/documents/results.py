"""A conversion returns the text of each page, and a record of how it was read."""

from collections import Counter
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

PAGE_BREAK = "\f"


@dataclass(frozen=True)
class Step:
    strategy: str
    seconds: float
    error: str | None


@dataclass(frozen=True)
class ConvertedPage:
    number: int
    text: str
    strategy: str
    """This is the strategy whose text was kept."""
    tried: tuple[Step, ...]
    unread: str | None = None
    """This says why some or all of the page's text is missing."""
    doubt: str | None = None
    """This says why the text is worth checking."""
    ticket: str | None = None
    """When the converter is learning, this identifies the page's decisions to `rate`."""


@dataclass(frozen=True)
class Conversion:
    path: Path
    pages: tuple[ConvertedPage, ...]

    @property
    def text(self) -> str:
        """Return the whole text, with a form feed between pages."""
        return PAGE_BREAK.join(f"{page.text}\n" for page in self.pages)

    @property
    def complete(self) -> bool:
        return not any(page.unread for page in self.pages)

    @property
    def seconds(self) -> float:
        return sum(step.seconds for page in self.pages for step in page.tried)

    def record(self) -> dict[str, Any]:
        pages = [asdict(page) | {"characters": len(page.text)} for page in self.pages]
        return {
            "file": str(self.path),
            "status": "converted" if self.complete else "incomplete",
            "seconds": round(self.seconds, 4),
            "pages": [{key: value for key, value in page.items() if key != "text"} for page in pages],
        }

    def __str__(self) -> str:
        kept = Counter(page.strategy for page in self.pages).most_common()
        count = len(self.pages)
        shares = ", ".join(f"{number} by {name}" for name, number in kept)
        return f"{self.path}: {count} page{'s' * (count != 1)} in {self.seconds:.2f} s ({shares})"
