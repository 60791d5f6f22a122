"""This module opens a model's file, and writes an edited copy that is checked by reading it back."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from proctor import InputError
from proctor.apps.lp.formats.lp_patch import patched_lp
from proctor.apps.lp.formats.lp_reader import LpReader
from proctor.apps.lp.formats.mps_patch import patched_mps
from proctor.apps.lp.formats.mps_reader import read_mps
from proctor.apps.lp.formats.source_text import INFINITE, Document, Parsed, Unreadable
from proctor.apps.lp.model.model import FREE, Floats, Model
from proctor.apps.lp.model.names import unwrapped
from proctor.extend import decode, read_bytes

MAX_BYTES = 500_000_000
_FORMATS = {".lp": ".lp", ".ilp": ".lp", ".rlp": ".lp", ".mps": ".mps", ".rew": ".mps", ".qps": ".mps"}
_LARGEST_COEFFICIENT = 1e15
_ENCODINGS = ("utf-8", "cp1252", "utf-16-le", "utf-16-be")


def split_suffix(path: Path) -> tuple[str, str | None]:
    """Split a name such as `plan.v2.LP.gz` into ("plan.v2", ".lp"). An unknown format is None."""
    plain = path.with_suffix("") if path.suffix.lower() in (".gz", ".bz2", ".xz") else path
    return plain.stem, _FORMATS.get(plain.suffix.lower())


def is_model_file(path: Path) -> bool:
    return path.is_file() and bool(split_suffix(path)[1]) and not path.name.startswith(".")


@contextmanager
def naming_errors(label: str) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise InputError(f"{label}{f', line {error.line}' if error.line else ''}: {error.cause}") from None


def open_file(path: Path, label: str = "") -> Document:
    stem, suffix = split_suffix(path)
    with naming_errors(label or str(path)):
        if not path.is_file():
            raise Unreadable("is a folder, not a model file" if path.is_dir() else "no such file")
        if suffix is None:
            raise Unreadable("is not named as a model file; the name must end in .lp or .mps, packed or not")
        text, encoding = _text(path, suffix)
        reader = LpReader(text) if suffix == ".lp" else None
        model, nonlinear, notes = checked(reader.parsed if reader else read_mps(text))
    to_text = partial(patched_lp, reader, model) if reader else partial(patched_mps, text, model)
    names = (*map(unwrapped, model.names[: model.rows]), *model.names[model.rows :])
    return Document(
        replace(model, names=names), nonlinear, notes, to_text, suffix, label or str(path), stem, encoding
    )


def read_model(path: Path) -> Model:
    return open_file(Path(path)).model


def write_edited(document: Document, edited: Model, path: Path) -> Document:
    """Write an edited model, and return what the file reads back as."""
    path.write_bytes(document.to_text(edited).encode(document.encoding))
    written = open_file(path)
    is_whole = len(written.nonlinear.semicontinuous) == len(document.nonlinear.semicontinuous)
    if not (is_whole and _is_same(edited, written.model, by_name=document.suffix == ".lp")):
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


def _text(path: Path, suffix: str) -> tuple[str, str]:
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


def checked(parsed: Parsed) -> Parsed:
    """Refuse what cannot be solved, make huge limits infinite, and number any names that are repeated."""
    model, nonlinear, notes = parsed
    if not model.columns:
        raise Unreadable("holds no variables")
    names = (*_numbered(model.names[: model.rows]), *_numbered(model.names[model.rows :]))
    if names != model.names:
        old, new = next(pair for pair in zip(model.names, names, strict=True) if pair[0] != pair[1])
        notes = (*notes, f"The name '{old}' is repeated. Its uses are numbered in order, from '{new}'.")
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
    return Parsed(replace(model, names=names, lower=lower, upper=upper), nonlinear, notes)


def _numbered(names: Sequence[str]) -> Iterator[str]:
    totals = Counter(names)
    seen: Counter[str] = Counter()
    for name in names:
        if totals[name] > 1:
            seen[name] += 1
        yield f"{name}#{seen[name]}" if totals[name] > 1 else name
