"""PDFium opens the files, and the `text` strategy reads their embedded text with it."""

import atexit
from functools import lru_cache
from pathlib import Path
from typing import Any

import pypdfium2 as pdfium

from proctor import InputError
from proctor.apps.documents.readers.strategies import Page


def version_of(path: Path) -> tuple[int, ...]:
    """Return a key that changes when the file does, for use in a cache."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@lru_cache(1)
def _document(path: Path, password: str, version: tuple[int, ...]) -> Any:
    try:
        return pdfium.PdfDocument(path, password or None)
    except pdfium.PdfiumError as error:
        if error.err_code == pdfium.raw.FPDF_ERR_PASSWORD:
            hint = "the password is wrong" if password else "give its password with --password"
            raise InputError(f"is encrypted; {hint}") from None
        if error.err_code == pdfium.raw.FPDF_ERR_SECURITY:
            raise InputError("is encrypted by a scheme that PDFium lacks; save a copy without it") from None
        raise InputError("is damaged, has no pages, or is not a PDF") from None


# PDFium complains of any document that is open when it is shut down.
atexit.register(_document.cache_clear)


def count_pages(page: Page) -> int:
    return len(_document(page.path, page.password, version_of(page.path)))


def opened(page: Page) -> Any:
    return _document(page.path, page.password, version_of(page.path))[page.number - 1]


def text(page: Page) -> str:
    """Return the characters in the order in which they are drawn."""
    found: str = opened(page).get_textpage().get_text_range()
    # PDFium marks a hyphen at the end of a line in this way, and has already joined the two halves.
    return found.replace("\ufffe", "")
