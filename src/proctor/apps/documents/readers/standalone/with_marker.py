"""The `marker` strategy is optional, as it downloads large weights that have a licence of their own."""

from functools import cache
from tempfile import NamedTemporaryFile
from typing import Any

import pypdfium2 as pdfium
from marker.converters.pdf import PdfConverter
from marker.models import create_model_dict
from marker.output import text_from_rendered


@cache
def _converter() -> Any:
    return PdfConverter(artifact_dict=create_model_dict(), config={"extract_images": False})


def read(page: Any) -> dict[str, Any]:
    """Marker reads whole files without a password, so it is given a copy of the one page."""
    alone = pdfium.PdfDocument.new()
    alone.import_pages(pdfium.PdfDocument(page.path, page.password or None), [page.number - 1])
    with NamedTemporaryFile(suffix=".pdf") as copy:
        alone.save(copy.name)
        return {"text": str(text_from_rendered(_converter()(copy.name))[0]), "markdown": True}
