"""The `marker` strategy is optional, as it downloads large weights that have a licence of their own."""

from functools import cache
from tempfile import NamedTemporaryFile
from typing import Any

import pypdfium2 as pdfium
from marker.converters.pdf import PdfConverter
from marker.models import create_model_dict
from marker.output import text_from_rendered

from proctor.apps.documents.readers.embedded import opened
from proctor.apps.documents.readers.strategies import Page


@cache
def _converter() -> Any:
    return PdfConverter(artifact_dict=create_model_dict())


def marker(page: Page) -> str:
    """Marker reads whole files without a password, so it is given a copy of the one page."""
    alone = pdfium.PdfDocument.new()
    alone.import_pages(opened(page).pdf, [page.number - 1])
    with NamedTemporaryFile(suffix=".pdf") as copy:
        alone.save(copy.name)
        return str(text_from_rendered(_converter()(copy.name))[0])
