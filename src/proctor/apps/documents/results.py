"""A conversion returns the text and the blocks of each page, and a record of how it was read."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from proctor.apps.documents.structure.blocks import Block
from proctor.apps.documents.structure.json_form import JSON_VERSION, block_record
from proctor.apps.documents.structure.markdown import markdown_of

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
    blocks: tuple[Block, ...] = field(default=(), repr=False)
    """These are the page's headings, paragraphs, items and tables, in reading order."""
    width: float = 0.0
    height: float = 0.0
    seconds: float = 0.0
    """This is all the time that the page took, with inspecting it and finding its structure."""


@dataclass(frozen=True)
class Conversion:
    path: Path
    pages: tuple[ConvertedPage, ...]

    @property
    def text(self) -> str:
        """Return the whole text, with a form feed between pages."""
        return PAGE_BREAK.join(f"{page.text}\n" for page in self.pages)

    @property
    def markdown(self) -> str:
        return markdown_of([page.blocks for page in self.pages])

    @property
    def json(self) -> str:
        """Return the pages with their blocks and boxes."""
        pages = [
            {
                "number": page.number,
                "width": round(page.width, 1),
                "height": round(page.height, 1),
                "strategy": page.strategy,
                "unread": page.unread,
                "doubt": page.doubt,
                "blocks": [block_record(block) for block in page.blocks],
            }
            for page in self.pages
        ]
        # A file's name may hold bytes that are not text.
        name = self.path.name.encode(errors="replace").decode()
        return json.dumps({"version": JSON_VERSION, "file": name, "pages": pages}, ensure_ascii=False) + "\n"

    @property
    def complete(self) -> bool:
        return not any(page.unread for page in self.pages)

    @property
    def seconds(self) -> float:
        return sum(page.seconds for page in self.pages)

    def record(self) -> dict[str, Any]:
        pages = [
            {
                "number": page.number,
                "strategy": page.strategy,
                "tried": tuple(asdict(step) for step in page.tried),
                "unread": page.unread,
                "doubt": page.doubt,
                "ticket": page.ticket,
                "characters": len(page.text),
            }
            for page in self.pages
        ]
        return {
            "file": str(self.path),
            "status": "converted" if self.complete else "incomplete",
            "seconds": round(self.seconds, 4),
            "pages": pages,
        }

    def __str__(self) -> str:
        kept = Counter(page.strategy for page in self.pages).most_common()
        count = len(self.pages)
        shares = ", ".join(f"{number} by {name}" for name, number in kept)
        return f"{self.path}: {count} page{'s' * (count != 1)} in {self.seconds:.2f} s ({shares})"
