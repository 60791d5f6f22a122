"""PDFium opens the files. A page's form fields and visible annotations are drawn into it, as when printed."""

import atexit
import ctypes
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw

from proctor import InputError
from proctor.apps.documents.readers.pixels import Pixels
from proctor.apps.documents.readers.strategies import Page
from proctor.apps.documents.readers.text_accuracy import printable

_MAX_SIDE = 30_000
_TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
_TYPED = (raw.FPDF_FORMFIELD_TEXTFIELD, raw.FPDF_FORMFIELD_COMBOBOX)
_UNSEEN = raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW
_PASSWORD = 1 << 13
_COMB = 1 << 24


class Field(NamedTuple):
    """A form's field has a value, and a rectangle that is left, bottom, right and top in the PDF's units."""

    value: str
    rectangle: tuple[float, float, float, float]
    replaces: bool
    """This is true if the value says it better than what is drawn: a tick, or letters in separate boxes."""


@dataclass
class _Document:
    pdf: Any
    fields: dict[int, list[Field]] = field(default_factory=dict)


def version_of(path: Path) -> tuple[int, ...]:
    """Return a key that changes when the file does, for use in a cache."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@lru_cache(1)
def _document(path: Path, password: str, version: tuple[int, ...]) -> _Document:
    try:
        pdf = pdfium.PdfDocument(path, password or None)
    except pdfium.PdfiumError as error:
        if error.err_code == pdfium.raw.FPDF_ERR_PASSWORD:
            hint = "the password is wrong" if password else "give its password with --password"
            raise InputError(f"is encrypted; {hint}") from None
        if error.err_code == pdfium.raw.FPDF_ERR_SECURITY:
            raise InputError("is encrypted by a scheme that PDFium lacks; save a copy without it") from None
        raise InputError("is damaged, has no pages, or is not a PDF") from None
    pdf.init_forms()
    return _Document(pdf)


# PDFium complains of any document that is open when it is shut down.
atexit.register(_document.cache_clear)


def count_pages(page: Page) -> int:
    return len(_document(page.path, page.password, version_of(page.path)).pdf)


def opened(page: Page) -> tuple[Any, list[Field]]:
    """Return PDFium's page, and its fields. The file itself is never changed."""
    document = _document(page.path, page.password, version_of(page.path))
    pdf_page = document.pdf[page.number - 1]
    if page.number not in document.fields:
        annotations = [
            raw.FPDFPage_GetAnnot(pdf_page, at) for at in range(raw.FPDFPage_GetAnnotCount(pdf_page))
        ]
        document.fields[page.number] = [each for own in annotations for each in _field(document.pdf, own)]
        is_drawn = any(raw.FPDFAnnot_GetSubtype(own) != raw.FPDF_ANNOT_LINK for own in annotations)
        for annotation in annotations:
            raw.FPDFPage_CloseAnnot(annotation)
        if is_drawn:
            # Rendering makes the appearances that a file leaves to its viewer.
            pdf_page.render(10 / max(pdf_page.get_size()))
            # Flattening would crop a page that inherits its size to US Letter.
            pdf_page.set_mediabox(*pdf_page.get_bbox())
            raw.FPDFPage_Flatten(pdf_page, raw.FLAT_NORMALDISPLAY)
            pdf_page.close()
            pdf_page = document.pdf[page.number - 1]
    return pdf_page, document.fields[page.number]


def _field(pdf: Any, annotation: Any) -> Iterator[Field]:
    if (flags := raw.FPDFAnnot_GetFlags(annotation)) & _UNSEEN:
        raw.FPDFAnnot_SetFlags(annotation, flags | raw.FPDF_ANNOT_FLAG_HIDDEN)
        return
    place = raw.FS_RECTF()
    raw.FPDFAnnot_GetRect(annotation, place)
    rectangle = (place.left, place.bottom, place.right, place.top)
    subtype = raw.FPDFAnnot_GetSubtype(annotation)
    if subtype == raw.FPDF_ANNOT_FREETEXT and not raw.FPDFAnnot_HasKey(annotation, b"AP"):
        value = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        yield from [Field(value, rectangle, False)] if value else []
    if not pdf.formenv or subtype != raw.FPDF_ANNOT_WIDGET:
        return
    kind = raw.FPDFAnnot_GetFormFieldType(pdf.formenv, annotation)
    options = raw.FPDFAnnot_GetFormFieldFlags(pdf.formenv, annotation)
    if kind in _TICKED:
        yield Field("☒" if raw.FPDFAnnot_IsChecked(pdf.formenv, annotation) else "☐", rectangle, True)
    elif kind in _TYPED and not options & _PASSWORD:
        value = _string(raw.FPDFAnnot_GetFormFieldValue, pdf.formenv, annotation)
        yield from [Field(value, rectangle, bool(options & _COMB))] if value else []


def _string(getter: Any, *arguments: Any) -> str:
    length = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (length // 2))()
    getter(*arguments, buffer, length)
    return " ".join(printable(bytes(buffer)[:-2].decode("utf-16-le", "replace")).split())


def fitting_scale(pdf_page: Any, scale: float, most_pixels: float) -> float:
    """Return `scale` pixels a point, or fewer if the page is huge."""
    width, height = pdf_page.get_size()
    return float(min(scale, math.sqrt(most_pixels / (width * height)), _MAX_SIDE / max(width, height)))


def render(pdf_page: Any, scale: float, turn: int = 0) -> Pixels:
    """Return the page in grey, turned clockwise by `turn` degrees from how a viewer shows it."""
    bitmap = pdf_page.render(scale, rotation=turn, grayscale=True, may_draw_forms=False)
    return np.array(bitmap.to_numpy().reshape(bitmap.height, bitmap.width))
