"""LP and MPS files. HiGHS reads them, and what it would drop or guess at is refused."""

import gzip
import re
import tempfile
import zlib
from collections import Counter
from pathlib import Path

import highspy
import numpy as np
from scipy.sparse import csc_array

from proctor.apps.lp.model import FREE, Model
from proctor.apps.lp.writers import lp_text, mps_text
from proctor.core.errors import InputError

MAX_BYTES = 500_000_000
MAX_ROWS = 1_000_000
_FORMATS = (".lp", ".mps")
# HiGHS's other warnings mean that it has dropped or guessed something.
_HARMLESS = re.compile(
    r"with spaces|appears more than once in|at/below tolerance|inconsistent bounds|treated as [+-]?Inf",
    re.IGNORECASE,
)
# HiGHS's LP reader rejects names such as ship[a,b-2], so what is in the brackets travels in disguise.
_BRACKETED = re.compile(r"(?<=[\w\])])\[[^\[\]\s]*\]")
_DISGUISE = {ord(plain): 0xE000 + ord(plain) for plain in "[]+-*^:<>=/\\"}
_UNDISGUISE = {hidden: plain for plain, hidden in _DISGUISE.items()}
_FIXED_CARD = re.compile(r"\S.*|\s*| .{0,2}| .. .{0,8}| .. .{8}  .{0,8}| .. .{8}  .{8}  .*")


def split_name(path: Path) -> tuple[str, str]:
    """`plan.v2.LP.gz` as ("plan.v2", ".lp")."""
    plain = path.with_suffix("") if path.suffix.lower() == ".gz" else path
    return plain.stem, plain.suffix.lower()


def is_model_file(path: Path) -> bool:
    return path.is_file() and split_name(path)[1] in _FORMATS and not path.name.startswith(".")


def read_model(path: Path) -> Model:
    suffix = split_name(path)[1]
    text = _text(path, suffix)
    if suffix == ".lp":
        text = _BRACKETED.sub(lambda match: match[0].translate(_DISGUISE), text)
    highs = highspy.Highs()  # type: ignore[no-untyped-call]
    messages: list[str] = []
    highs.setOptionValue("log_to_console", False)
    highs.cbLogging.subscribe(lambda event: messages.append(event.message.translate(_UNDISGUISE)))
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"model{suffix}")
        copy.write_text(text, "utf-8")
        status = highs.readModel(str(copy))
    # HiGHS takes a surplus or unknown word for part of a name with a space, and then reads by column.
    guessed = any("fixed format" in message for message in messages)
    guessed = guessed and not all(_FIXED_CARD.fullmatch(line.rstrip()) for line in text.split("\n"))
    for message in messages:
        if message.startswith("ERROR") or (
            message.startswith("WARNING") and (guessed or not _HARMLESS.search(message))
        ):
            raise InputError(_complaint(path, message.replace(str(copy), path.name)))
    if status == highspy.HighsStatus.kError:
        raise InputError(f"{path}: is not a valid {suffix[1:].upper()} file")
    if highs.getHessianNumNz():
        raise InputError(f"{path}: has a quadratic objective; only linear models are supported")
    title = re.search(r"^NAME[ \t]+(.*)", text, re.MULTILINE) if suffix == ".mps" else None
    return _checked(path, highs, title[1].strip() if title else "")


def write_model(model: Model, path: Path) -> Model:
    """Write in the format of the path's suffix, leaving out dropped rows. Returns the file as read back."""
    model = model.select(np.flatnonzero(model.senses()[: model.rows] != FREE), np.arange(model.columns))
    path.write_text(lp_text(model) if path.suffix == ".lp" else mps_text(model), "utf-8")
    written = read_model(path)
    if not _is_same(model, written):
        raise InputError(f"{path.parent}: the repaired model does not read back as it was written")
    return written


def _is_same(first: Model, second: Model) -> bool:
    """The same names and numbers. An LP file's columns come back in the order in which it mentions them."""
    if first.names[: first.rows] != second.names[: second.rows] or sorted(first.names) != sorted(
        second.names
    ):
        return False
    first, second = (
        model.select(np.arange(model.rows), np.argsort(model.names[model.rows :]))
        for model in (first, second)
    )
    numbers = [
        np.concatenate(
            [
                model.lower,
                model.upper,
                model.cost,
                model.integer,
                model.matrix.data,
                [model.offset, model.maximise],
            ]
        )
        for model in (first, second)
    ]
    return np.array_equal(first.matrix.indices, second.matrix.indices) and np.allclose(
        numbers[0], numbers[1], rtol=1e-9, atol=1e-12
    )


def _text(path: Path, suffix: str) -> str:
    if not path.is_file():
        raise InputError(f"{path}: {'is a folder, not a model file' if path.is_dir() else 'no such file'}")
    if suffix not in _FORMATS:
        raise InputError(
            f"{path}: is not named as a model file; the name must end in .lp or .mps, or those and .gz"
        )
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MAX_BYTES + 1) if path.stat().st_size <= MAX_BYTES else None
        if content is None or len(content) > MAX_BYTES:
            raise InputError(f"{path}: is over the limit of {MAX_BYTES // 10**6} MB")
        text = content.decode("utf-8-sig")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: is not a whole gzip file ({error})") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: is not UTF-8 text; save the model as UTF-8") from None
    if not text.strip():
        raise InputError(f"{path}: is empty")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    ending = "ENDATA" if suffix == ".mps" else "end"
    if not re.search(rf"(?<!\S){ending}(?![^\s\\])", text, re.IGNORECASE):
        raise InputError(
            f"{path}: has no closing '{ending}', so it is cut short or is not an {suffix[1:].upper()} file"
        )
    return text


def _complaint(path: Path, message: str) -> str:
    """HiGHS's message on one line, with its place and its advice."""
    cause = re.sub(r"^\w+:\s*", "", message.splitlines()[0]).strip()[:200]
    if "ignored" in cause:
        cause = cause.replace("is ignored", "would be lost").replace(": ignored", ", which would be lost")
    place = re.search(r"--> .*:(\d+):\d+", message)
    advice = re.search(r"= help: (.*)", message)
    return f"{path}{f', line {place[1]}' if place else ''}: {cause}{f'; {advice[1]}' if advice else ''}"


def _checked(path: Path, highs: highspy.Highs, title: str) -> Model:
    lp = highs.getLp()
    if not lp.num_col_:
        raise InputError(f"{path}: holds no variables")
    if lp.num_row_ > MAX_ROWS:
        raise InputError(f"{path}: has {lp.num_row_:,} rows, over the limit of {MAX_ROWS:,}")
    rows, columns = (
        [name.translate(_UNDISGUISE) for name in names] for names in (lp.row_names_, lp.col_names_)
    )
    if len(rows) != lp.num_row_ or len(columns) != lp.num_col_:
        raise InputError(f"{path}: repeats a row or column name; give each its own")
    for kind, names in (("row", rows), ("column", columns)):
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(f"{path}: has two {kind}s called '{repeated[0]}'; give each its own name")
    types = np.array([int(kind) for kind in lp.integrality_] or [0] * lp.num_col_)
    if types.max() > 1:
        raise InputError(f"{path}: '{columns[types.argmax()]}' is semi-continuous, which is not supported")
    matrix = lp.a_matrix_
    return Model(
        names=(*rows, *columns),
        lower=np.concatenate([lp.row_lower_, lp.col_lower_]),
        upper=np.concatenate([lp.row_upper_, lp.col_upper_]),
        matrix=csc_array(
            (matrix.value_, matrix.index_, matrix.start_), (len(rows), len(columns)), float
        ).tocsr(),
        cost=np.array(lp.col_cost_),
        integer=types == 1,
        offset=lp.offset_,
        maximise=lp.sense_ == highspy.ObjSense.kMaximize,
        title=title,
    )
