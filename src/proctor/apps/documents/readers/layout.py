"""The `layout` strategy reads embedded text in the order of the page's layout, with pdfminer.six."""

import io
import logging
import re
from functools import lru_cache
from pathlib import Path

from pdfminer.converter import TextConverter
from pdfminer.layout import LAParams
from pdfminer.pdfdocument import PDFDocument
from pdfminer.pdfinterp import PDFPageInterpreter, PDFResourceManager
from pdfminer.pdfpage import PDFPage
from pdfminer.pdfparser import PDFParser

from proctor.apps.documents.readers.embedded import version_of
from proctor.apps.documents.readers.strategies import Page


@lru_cache(1)
def _document(
    path: Path, password: str, version: tuple[int, ...]
) -> tuple[list[PDFPage], PDFResourceManager]:
    """Open a file and list its pages. This is cached, as finding a page walks through all before it."""
    logging.getLogger("pdfminer").setLevel(logging.ERROR)
    document = PDFDocument(PDFParser(path.open("rb")), password, caching=False)
    return list(PDFPage.create_pages(document)), PDFResourceManager()


def layout(page: Page) -> str:
    pages, resources = _document(page.path, page.password, version_of(page.path))
    found = io.StringIO()
    device = TextConverter(resources, found, laparams=LAParams(all_texts=True))
    PDFPageInterpreter(resources, device).process_page(pages[page.number - 1])
    return re.sub(r"\(cid:\d+\)", "\ufffd", found.getvalue())
