"""Reading a JSONL file of prompts."""

import io
import json
from pathlib import Path
from typing import Any, NamedTuple

from proctor.core.errors import InputError
from proctor.runs.io.text import read_text

MAX_BYTES = 1_000_000_000
_OWN_COLUMNS = ("prompt", "completion", "level")


class Row(NamedTuple):
    line: int
    columns: dict[str, Any]


def read_prompts(path: Path) -> list[Row]:
    if not path.is_file():
        raise InputError(f"{path}: no such file; set task.file to a JSONL file of prompts")
    lines = enumerate(io.StringIO(read_text(path, MAX_BYTES), newline=None), start=1)
    rows = [_row(path, number, line) for number, line in lines if line.strip()]
    if not rows:
        raise InputError(f"{path}: holds no prompts")
    return rows


def _row(path: Path, number: int, line: str) -> Row:
    where = f"{path}, line {number}"
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "too deeply nested or too long a number")
        raise InputError(f"{where}: not JSON ({cause}); write one object on each line") from None
    if not isinstance(record, dict):
        raise InputError(f'{where}: should be an object, such as {{"prompt": "..."}}')
    columns = {
        own if (own := key.strip().lower()) in _OWN_COLUMNS and own not in record else key: value
        for key, value in record.items()
    }
    if "prompt" not in columns:
        raise InputError(f"{where}: has no 'prompt', only {', '.join(columns) or 'an empty object'}")
    for name in ("prompt", "completion"):
        if not _is_speech(columns.get(name)) and (name == "prompt" or columns.get(name) is not None):
            raise InputError(
                f"{where}: '{name}' should be text, or a list of messages with 'role' and 'content'"
            )
    return Row(number, columns)


def _is_speech(value: Any) -> bool:
    if isinstance(value, list):
        return bool(value) and all(
            isinstance(each, dict) and {"role", "content"} <= each.keys() for each in value
        )
    return isinstance(value, str) and bool(value.strip())
