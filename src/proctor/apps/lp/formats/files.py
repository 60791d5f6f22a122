"""This module opens a user's model, and writes an edited copy that is checked by reading it back."""

import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from proctor import InputError
from proctor.apps.lp.formats.in_memory import from_object
from proctor.apps.lp.formats.lp_patch import patched_lp
from proctor.apps.lp.formats.lp_reader import LpReader
from proctor.apps.lp.formats.mps_patch import patched_mps
from proctor.apps.lp.formats.mps_reader import read_mps
from proctor.apps.lp.formats.mps_writer import mps_text
from proctor.apps.lp.formats.source_text import INFINITE, Document, Unreadable
from proctor.apps.lp.model.model import FREE, Floats, Model
from proctor.apps.lp.model.names import unwrapped
from proctor.extend import decode, read_bytes

MAX_BYTES = 500_000_000
_FORMATS = (".lp", ".mps")
_LARGEST_COEFFICIENT = 1e15
_ENCODINGS = ("utf-8", "cp1252", "utf-16-le", "utf-16-be")


def split_suffix(path: Path) -> tuple[str, str]:
    """Split a name such as `plan.v2.LP.gz` into ("plan.v2", ".lp")."""
    plain = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    return plain.stem, plain.suffix.lower()


def is_model_file(path: Path) -> bool:
    return path.is_file() and split_suffix(path)[1] in _FORMATS and not path.name.startswith(".")


def open_model(source: Any) -> Document:
    """Open a model from a path, a `highspy.Highs`, a Pyomo model or a PuLP problem."""
    is_path = isinstance(source, str | os.PathLike)
    label = str(source) if is_path else f"the {type(source).__name__}"
    try:
        document = _from_file(Path(source)) if is_path else Document(_checked(from_object(source)), mps_text)
    except Unreadable as error:
        raise InputError(f"{label}{f', line {error.line}' if error.line else ''}: {error.cause}") from None
    return replace(document, label=label)


def read_model(source: Any) -> Model:
    return open_model(source).model


def write_edited(document: Document, edited: Model, path: Path) -> Model:
    """Write an edited model, and return the model that the file reads back as."""
    path.write_bytes(document.to_text(edited).encode(document.encoding))
    written = read_model(path)
    if not _is_same(edited, written, by_name=document.suffix == ".lp"):
        raise InputError(f"{document.label}: the repaired model does not read back as it was meant")
    return written


def _is_same(meant: Model, written: Model, *, by_name: bool) -> bool:
    """Compare two models. An LP file orders its columns by first mention, and loses unmentioned ones."""
    places = {name: place for place, name in enumerate(meant.names[meant.rows :])}
    order = (
        [places.get(name, 0) for name in written.names[written.rows :]] if by_name else range(meant.columns)
    )
    meant, written = (
        model.select(np.flatnonzero(model.senses()[: model.rows] != FREE), np.array(columns, int))
        for model, columns in ((meant, order), (written, range(written.columns)))
    )
    first = _numbers(meant)
    second = _numbers(written)
    return first.shape == second.shape and np.allclose(first, second, rtol=1e-9, atol=1e-12)


def _numbers(model: Model) -> Floats:
    """Flatten a model into one array, without the coefficients under 1e-9, which HiGHS ignores."""
    matrix = model.matrix
    rest = [model.offset, model.maximise]
    terms = np.stack([matrix.data, matrix.indices, model.entry_rows()])[:, np.abs(matrix.data) > 1e-9]
    return np.concatenate([model.lower, model.upper, model.cost, model.integer, rest, *terms])


def _from_file(path: Path) -> Document:
    stem, suffix = split_suffix(path)
    text, encoding = _text(path, suffix)
    if suffix == ".lp":
        reader = LpReader(text)
        reader.model = model = _checked(reader.model)
        to_text = partial(patched_lp, reader)
    else:
        model = _checked(read_mps(text))
        to_text = partial(patched_mps, text, model)
    names = (*map(unwrapped, model.names[: model.rows]), *model.names[model.rows :])
    return Document(replace(model, names=names), to_text, suffix, stem=stem, encoding=encoding)


def _text(path: Path, suffix: str) -> tuple[str, str]:
    if not path.is_file():
        raise Unreadable("is a folder, not a model file" if path.is_dir() else "no such file")
    if suffix not in _FORMATS:
        raise Unreadable("is not named as a model file; the name must end in .lp or .mps, or those and .gz")
    content = read_bytes(path, MAX_BYTES)
    text, encoding = _as_saved(decode(content, str(path)), content)
    if not text.strip():
        raise Unreadable("is empty")
    ending = "ENDATA" if suffix == ".mps" else "end"
    if not re.search(rf"(?<!\S){ending}(?![^\s\\])", text[-100_000:], re.IGNORECASE):
        raise Unreadable(
            f"has no closing '{ending}', so it is cut short or is not an {suffix[1:].upper()} file"
        )
    return text, encoding


def _as_saved(text: str, content: bytes) -> tuple[str, str]:
    """Return the text with any byte order mark, and the encoding that gives back the same bytes."""
    for encoding in _ENCODINGS:
        for mark in ("", "\ufeff"):
            with suppress(UnicodeEncodeError):
                if content.startswith(mark.encode(encoding)) and (mark + text).encode(encoding) == content:
                    return mark + text, encoding
    raise Unreadable("could not be written back in its own encoding; save the model as UTF-8")


def _checked(model: Model) -> Model:
    if not model.columns:
        raise Unreadable("holds no variables")
    for kind, names in (("row", model.names[: model.rows]), ("column", model.names[model.rows :])):
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise Unreadable(f"has two {kind}s called '{repeated[0]}'; give each its own name")
    lower, upper = (
        np.where(np.abs(each) >= INFINITE, np.copysign(np.inf, each), each)
        for each in (model.lower, model.upper)
    )
    impossible = ~((lower < np.inf) & (upper > -np.inf))
    impossible[model.rows :] |= ~(np.abs(model.cost) < INFINITE)
    impossible[model.entry_rows()[~(np.abs(model.matrix.data) < _LARGEST_COEFFICIENT)]] = True
    if impossible.any():
        raise Unreadable(
            f"'{model.names[impossible.argmax()]}' has a number that is undefined or too large to solve with"
        )
    return replace(model, lower=lower, upper=upper)
