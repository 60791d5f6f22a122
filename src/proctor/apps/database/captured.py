"""A workload is read from what PostgreSQL recorded: its log, or an export of `pg_stat_statements`."""

import csv
import io
import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from proctor import InputError
from proctor.apps.database import sql_text
from proctor.apps.database.query import Query, representatives
from proctor.extend import find_name, numbers, read_table

_VERBS = frozenset(["select", "with", "table", "insert", "update", "delete", "merge"])
_SAMPLES = 20
_PREPARE = re.compile(rf"^prepare\s+{sql_text.NAME}[^']*?\bas\b", re.IGNORECASE)
_LEVEL = re.compile(
    r"\b(LOG|DETAIL|ERROR|FATAL|WARNING|NOTICE|HINT|CONTEXT|STATEMENT|LOCATION):[^\S\n]+(?:\w{5}: )?"
)
_MESSAGE = r"(?:duration:\s[\d.]+\sms\s+)?(?:statement|execute\s(?!fetch from )[^:\n]+):\s"
_STDERR = re.compile(r"^(?![ \t]*(?:--|#|//|/\*))[^'\n]*?\bLOG:[^\S\n]{2}", re.MULTILINE)
_CSV = re.compile(r'^"?\d{4}-\d\d-\d\d[ T][^\n]*[,;\t] ?"?LOG"?[,;\t]', re.MULTILINE)
_JSON = re.compile(r'^\s?\{[^\n]*"error_severity"', re.MULTILINE)
_HEADER = re.compile(
    r'^(?=(?:.*[,;\t|])?[ "]*query[ "]*(?:[,;\t|]|$))(?=(?:.*[,;\t|])?[ "]*calls[ "]*(?:[,;\t|]|$))'
    r"(?![ \t]*select\b)[^()\n]*$",
    re.IGNORECASE | re.MULTILINE,
)
# A read-only transaction does not stop these, so what was merely recorded is not replayed.
_SIDE_EFFECTS = re.compile(
    r"\b(?:pg_(?:terminate|cancel)_backend|pg_\w*advisory\w*|pg_\w*reset\w*|pg_sleep\w*|set_config|dblink\w*)\s*\(",
    re.IGNORECASE,
)


class _Entry(NamedTuple):
    line: int
    message: str
    detail: str


def read_captured(path: Path, text: str) -> list[Query] | None:
    """Return the queries of a log or an export, or None if the text is neither."""
    text = text.replace("\r\n", "\n")
    head = text[:100_000]
    if _is_sql(head):
        return None
    if _JSON.search(head):
        entries = _json_entries(path, text)
    elif found := _CSV.search(head):
        entries = _csv_entries(path, text, found[0][-1])
    elif _STDERR.search(head):
        entries = _stderr_entries(text)
    elif any(_HEADER.match(line[:5000]) for line in head.split("\n", 10)[:10]):
        return _exported(path, head)
    else:
        return None
    queries = recorded(_logged(path, entries))
    if not queries:
        raise InputError(f"{path}: this log holds no queries; set log_min_duration_statement = 0 for a while")
    return queries


def recorded(rows: Iterable[tuple[str, float, str]]) -> list[Query]:
    """Turn (text, calls, place) into queries, with a few of each shape. What is no query is left out.

    They get the search path that was set most often.
    """
    shapes = defaultdict[str, list[Query]](list)
    paths = Counter[str]()
    for text, calls, place in rows:
        if calls > 0 and sql_text.TAG not in text and "\0" not in text and not _SIDE_EFFECTS.search(text):
            for whole in sql_text.statements(text):
                statement = _PREPARE.sub("", whole)
                verb = next((each[0].lower() for each in sql_text.tokens(statement) if each[0] != "("), "")
                if verb in _VERBS:
                    query = Query(statement.strip(), calls, place, verb, captured=True)
                    shapes[sql_text.shape(statement)].append(query)
                elif verb == "set" and (path := sql_text.search_path(statement)):
                    paths[path] += round(calls)
    usual = max(paths, key=paths.__getitem__, default="")
    return [
        query._replace(search_path=usual)
        for alike in shapes.values()
        for query in representatives(alike, _SAMPLES)
    ]


def _is_sql(text: str) -> bool:
    first = next(sql_text.tokens(text), None)
    return first is not None and first[0].lower() in _VERBS


def _logged(path: Path, entries: Iterable[_Entry]) -> Iterator[tuple[str, float, str]]:
    for line, message, detail in entries:
        if found := re.match(_MESSAGE, message):
            label, _, listed = detail.partition(":")
            values = sql_text.given_values(listed) if label.lower() == "parameters" else {}
            text = message[found.end() :]
            yield sql_text.filled(text, values) if values else text, 1, f"{path}, line {line}"


def _stderr_entries(text: str) -> Iterator[_Entry]:
    """A line that starts with white space and names no level goes on from the line before it."""
    parts: list[tuple[int, str, list[str]]] = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.startswith("\t") and (found := _LEVEL.search(line)):
            parts.append((number, found[1], [line[found.end() :]]))
        elif parts and line.strip() and line[0].isspace():
            parts[-1][2].append(line.removeprefix("\t"))
    for (number, level, lines), following in zip(parts, [*parts[1:], (0, "", [])], strict=False):
        if level == "LOG":
            yield _Entry(
                number, "\n".join(lines), "\n".join(following[2] if following[1] == "DETAIL" else [])
            )


def _csv_entries(path: Path, text: str, separator: str) -> Iterator[_Entry]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    usual = csv.field_size_limit(len(text) + 1)
    line = 1
    try:
        for row in reader:
            if len(row) > 14 and row[11].strip() == "LOG":
                yield _Entry(line, row[13].strip(), row[14].strip())
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}") from None
    finally:
        csv.field_size_limit(usual)


def _json_entries(path: Path, text: str) -> Iterator[_Entry]:
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        try:
            entry = json.loads(line.strip() or "{}")
            yield _Entry(number, str(entry.get("message", "")), str(entry.get("detail", "")))
        except (ValueError, AttributeError, RecursionError):
            # The server may be in the middle of the last line.
            if number < len(lines):
                raise InputError(f"{path}, line {number}: is not a JSON object") from None


def _exported(path: Path, head: str) -> list[Query]:
    if re.search(r"^-+\+-+", head, re.MULTILINE):
        raise InputError(f"{path}: is a table as psql shows it; export it with psql --csv")
    table = read_table(path, "query", labels=["query"])
    names = list(table.frame.columns)
    texts = table.frame[find_name("query", names) or "query"]
    calls = numbers(table.frame[find_name("calls", names) or "calls"], table.decimal).values
    rows = []
    for row, text, count in zip(table.frame.index, texts, calls, strict=True):
        if isinstance(text, str) and not math.isfinite(count):
            raise InputError(f"{path}, row {row}: the calls are not a number")
        rows.append((str(text), float(count), f"{path}, row {row}"))
    if not (queries := recorded(rows)):
        raise InputError(f"{path}: this export holds no queries")
    return queries
