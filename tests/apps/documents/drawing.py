"""Small PDFs for the tests, drawn by a function."""

import io

import pypdfium2 as pdfium
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

SIZE = (420, 300)
PROSE = (
    "The harbour committee met on the fourth of March and",
    "approved the accounts for the winter quarter. It agreed",
    "to repair the north quay before the summer, at a cost",
    "of about eighteen thousand, and to close it meanwhile.",
)


def pdf_of(*pages, size=SIZE):
    canvas = Canvas(buffer := io.BytesIO(), size)
    for draw in pages:
        canvas.setFont("Helvetica", 11)
        draw(canvas)
        canvas.showPage()
    canvas.save()
    return buffer.getvalue()


def saved(folder, *pages, size=SIZE):
    path = folder / f"{len(list(folder.iterdir()))}.pdf"
    path.write_bytes(pdf_of(*pages, size=size))
    return path


def write(canvas, lines, x=40, y=250, **options):
    for row, line in enumerate(lines):
        canvas.drawString(x, y - 14 * row, line, **options)


def picture_of(draw, size=SIZE, degrees=0):
    image = pdfium.PdfDocument(pdf_of(draw, size=size))[0].render(3, grayscale=True).to_pil()
    return ImageReader(image.rotate(degrees, 2, fillcolor=255))


def scan_of(draw, degrees=0):
    return lambda canvas: canvas.drawImage(picture_of(draw, degrees=degrees), 0, 0, *SIZE)
