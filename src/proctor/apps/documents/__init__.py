"""This application converts PDFs to text, Markdown or JSON, and learns which strategy should read each
page."""

from typing import TYPE_CHECKING

from proctor.extend import lazy_exports

if TYPE_CHECKING:
    from proctor.apps.documents.converter import Converter as Converter
    from proctor.apps.documents.readers.strategies import (
        Page as Page,
        Reading as Reading,
        Strategy as Strategy,
    )

__getattr__, __all__ = lazy_exports(__name__)
