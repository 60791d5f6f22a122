"""Reading prompts from a Dataset, a list, or a file of JSONL, JSON, CSV or Parquet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import PlainSerializer, PlainValidator

from proctor.core.errors import InputError
from proctor.core.lazy import require
from proctor.core.splits import digest
from proctor.runs.io.text import read_text

MAX_BYTES = 1_000_000_000
MAX_ROWS = 5_000_000
SOURCE_KEYS = ("file", "validation_file", "exam_file")
_OWN_COLUMNS = ("prompt", "completion", "level")
_KEPT = re.compile(r"prompts-[0-9a-f]{16}\.jsonl")


class Row(NamedTuple):
    place: str
    columns: dict[str, Any]


class RowsInMemory:
    """Holds rows that were given as an object. A run keeps a copy, which its recipe names."""

    def __init__(self, given: Any) -> None:
        if (
            isinstance(given, Mapping)
            and given
            and not all(isinstance(each, list) for each in given.values())
        ):
            raise InputError(
                f"the prompts have the parts {', '.join(map(str, given)):.100}; give one of them"
            )
        if isinstance(given, Mapping):
            given = [dict(zip(given, values, strict=True)) for values in zip(*given.values(), strict=True)]
        given = given.to_dict("records") if hasattr(given, "iloc") else given
        self.records = [
            {"prompt": each} if isinstance(each, str | list) else each for each in islice(given, MAX_ROWS + 1)
        ]
        if len(self.records) > MAX_ROWS:
            raise InputError(f"there are more than {MAX_ROWS:,} prompts; take a part of them")

    @cached_property
    def text(self) -> str:
        return "".join(json.dumps(record, default=_plain) + "\n" for record in self.records)

    @property
    def name(self) -> str:
        return f"prompts-{digest(self.text):016x}.jsonl"


def _source(given: Any) -> Path | RowsInMemory:
    if isinstance(given, str | Path | RowsInMemory):
        return Path(given) if isinstance(given, str) else given
    raise ValueError("should be a file, a Dataset or a list of rows")


def is_kept(source: Path | RowsInMemory) -> bool:
    """Say whether a run keeps its own copy of these rows."""
    return bool(_KEPT.fullmatch(source.name))


Source = Annotated[
    Any,
    PlainValidator(_source),
    PlainSerializer(lambda each: f"data/{each.name}" if is_kept(each) else str(each), when_used="json"),
]


def with_rows_wrapped(
    recipe: Mapping[str, Any], overrides: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Wrap the rows in a recipe of prompts, so that nothing reads their text as settings or variables."""

    def wrapped(section: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        given = {key: section.get(key) for key in (prefix + name for name in SOURCE_KEYS)}
        rows = {
            key: each
            for key, each in given.items()
            if isinstance(each, Iterable) and not isinstance(each, str)
        }
        return {**section, **{key: RowsInMemory(each) for key, each in rows.items()}}

    task = recipe.get("task")
    if (task.get("name") if isinstance(task, Mapping) else task) != "prompts":
        return dict(recipe), dict(overrides)
    return {**recipe, "task": wrapped(task, "") if isinstance(task, Mapping) else task}, wrapped(
        overrides, "task."
    )


def read_prompts(source: Path | RowsInMemory, column: str | None = None) -> list[Row]:
    """Return the rows, with the one named `column` as their `prompt`."""
    if isinstance(source, RowsInMemory):
        records: Iterable[tuple[str, Any]] = (
            (f"row {at} of the prompts", each) for at, each in enumerate(source.records)
        )
    elif not source.is_file():
        raise InputError(f"{source}: no such file; the prompts are in a file of JSONL, CSV or Parquet")
    elif (suffixes := {each.lower() for each in source.suffixes}) & {".csv", ".tsv"}:
        records = _csv_records(source, column or "prompt")
    else:
        records = _parquet_records(source) if ".parquet" in suffixes else _json_records(source)
    rows = [_row(place, record, column) for place, record in records]
    if not rows and isinstance(source, Path) and not is_kept(source):
        raise InputError(f"{source}: holds no prompts")
    return rows


def _json_records(path: Path) -> Iterator[tuple[str, Any]]:
    text = read_text(path, MAX_BYTES)
    if re.match(r"\s*\[", text):
        yield from ((f"{path}, item {at}", each) for at, each in enumerate(_parsed(str(path), text), start=1))
        return
    for number, line in enumerate(io.StringIO(text, newline=None), start=1):
        if line.strip():
            yield (place := f"{path}, line {number}"), _parsed(place, line)


def _parsed(place: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too deeply nested or too long a number")
        raise InputError(f"{place}: not JSON ({cause}); write one object on each line") from None


def _csv_records(path: Path, column: str) -> Iterator[tuple[str, Any]]:
    """Read every cell as the text that was typed. The header is the first line that names the column."""
    lines = list(io.StringIO(read_text(path, MAX_BYTES), newline=""))
    header = re.compile(rf'(?:^|([,;\t|]))[ "]*{re.escape(column)}[ "]*(?:([,;\t|])|\s*$)', re.IGNORECASE)
    first, found = next(
        ((at, found) for at, line in enumerate(lines[:50]) if (found := header.search(line))), (0, None)
    )
    if not found:
        raise InputError(
            f"{path}: has no column '{column}'; name the one with the prompts as task.prompt_column"
        )
    separator = found[1] or found[2]
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    reader = csv.reader(lines[first:], delimiter=separator or "\0", skipinitialspace=True, strict=True)
    try:
        names = [name.strip() for name in next(reader)]
        for cells in reader:
            place = f"{path}, line {first + reader.line_num}"
            if any(map(str.strip, cells[len(names) :])):
                raise InputError(
                    f"{place}: has more cells than the header; put quotes around text with {separator!r}"
                )
            if any(map(str.strip, cells)) and cells not in (names, ["```"]):
                # A stray space would make another level, or an answer that no reply equals.
                padded = [
                    cell if name.lower() == column.lower() else cell.rstrip(" ")
                    for name, cell in zip(names, [*cells, *[""] * len(names)], strict=False)
                ]
                yield place, {name: cell or None for name, cell in zip(names, padded, strict=False) if name}
    except csv.Error as error:
        raise InputError(f"{path}, line {first + reader.line_num}: is not CSV ({error})") from None


def _parquet_records(path: Path) -> Iterator[tuple[str, Any]]:
    require("lm", "a Parquet file", "pyarrow")
    from pyarrow import ArrowException, parquet

    try:
        file = parquet.ParquetFile(path)
        if sum(file.metadata.row_group(at).total_byte_size for at in range(file.num_row_groups)) > MAX_BYTES:
            raise InputError(f"{path}: is over the limit of {MAX_BYTES // 10**6:,} MB")
        yield from ((f"{path}, row {at}", each) for at, each in enumerate(file.read().to_pylist(), start=1))
    except (ArrowException, OSError) as error:
        raise InputError(f"{path}: is not a whole Parquet file ({error})") from None


def _row(place: str, record: Any, column: str | None) -> Row:
    if not isinstance(record, Mapping):
        raise InputError(f'{place}: should be an object, such as {{"prompt": "..."}}')
    columns = {
        own if (own := str(key).strip().lower()) in _OWN_COLUMNS and own not in record else str(key): value
        for key, value in record.items()
    }
    wanted = next((key for key in columns if key.strip().lower() == (column or "prompt").lower()), None)
    if wanted is None:
        raise InputError(
            f"{place}: has no '{column or 'prompt'}', only {', '.join(columns) or 'an empty object'}"
        )
    prompt = columns[wanted]
    if not is_speech(prompt):
        raise InputError(
            f"{place}: '{wanted}' should be text, or a list of messages with 'role' and text as 'content'"
        )
    return Row(
        place, columns | {"prompt": prompt if isinstance(prompt, str) else list(map(without_gaps, prompt))}
    )


def is_speech(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(
            isinstance(each, dict)
            and "role" in each
            and (isinstance(each.get("content"), str) or each.get("tool_calls"))
            for each in value
        )
    return isinstance(value, str) and bool(value.strip())


def without_gaps(value: Any) -> Any:
    """Remove the keys that hold None. Arrow gives each message and call the keys of all the others."""
    if isinstance(value, dict):
        return {
            key: without_gaps(each) for key, each in value.items() if each is not None or key == "content"
        }
    return list(map(without_gaps, value)) if isinstance(value, list) else value


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else re.sub(r" at 0x\w+", "", str(value))
