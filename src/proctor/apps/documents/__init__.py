"""PDF to text, with a learned choice of how to read each page."""

from typing import TYPE_CHECKING

from proctor.core.lazy import exports

if TYPE_CHECKING:
    from proctor.apps.documents.converter import Converter
    from proctor.apps.documents.readers.strategies import Page, Reading, Strategy

__all__ = ["Converter", "Page", "Reading", "Strategy"]
__getattr__ = exports(
    __name__,
    dict.fromkeys(__all__, "apps.documents.readers.strategies") | {"Converter": "apps.documents.converter"},
)
