"""A page of a real, digital PDF is surveyed as it is, and again after printing and scanning are simulated."""

import io

from reportlab.pdfgen.canvas import Canvas

from proctor.apps.documents.data.page_drawing import as_scanned, paste
from proctor.apps.documents.readers.opening import opened
from proctor.apps.documents.readers.strategies import Page
from proctor.extend import generator


def scan_of(page: Page) -> bytes:
    """Return a PDF that holds only a picture of the page. Two scans in three are clean, and one is rough."""
    rng = generator("scan", page.path.stem, page.number)
    pdf_page, _ = opened(page)
    width, height = pdf_page.get_size()
    buffer = io.BytesIO()
    canvas = Canvas(buffer, (width, height), invariant=1)
    paste(canvas, as_scanned(rng, pdf_page, float(rng.choice([0.15, 0.15, 0.6]))), (0, 0, width, height))
    canvas.save()
    return buffer.getvalue()
