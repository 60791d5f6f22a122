"""This module resolves references to results, `${ID}` or `${ID.key.0}` for a part. `$${` is a plain `${`."""

import json
import re
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from proctor.graphs.result_paths import part_at
from proctor.graphs.results import unstored_in

ITEM = "item"
"""In a task that has `for_each`, a reference to this id is to the item in hand."""
_KEY = re.compile(r"\[[^\]]*\]|[^.\[]+|\[")
_REFERENCE = re.compile(r"\$(\$?)\{([^{}]*)\}")


def references(value: Any, ids: Container[str]) -> Iterator[str]:
    """Yield the id that each reference in a value names, or the reference's whole text if it names none."""
    if isinstance(value, str):
        yield from (_split(text, ids)[0] for escaped, text in _REFERENCE.findall(value) if not escaped)
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from references(item, ids)


def escaped(value: Any) -> Any:
    """Escape a value so that `resolved` gives it back unchanged."""
    if isinstance(value, Mapping):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(escaped, value))
    return re.sub(r"\$\{[^{}]*\}", r"$\g<0>", value) if isinstance(value, str) else value


def resolved(value: Any, ids: Container[str], result_of: Callable[[str], Any]) -> Any:
    """Replace references by results. One that stands alone gives the result, and one in text gives text."""

    def looked_up(match: re.Match[str]) -> Any:
        name, path = _split(match[2], ids)
        try:
            found = part_at(result_of(name), path)
        except LookupError as error:
            raise LookupError(f"{match[0]}: {error}") from None
        return whole_result(found, match[0])

    def spelled(match: re.Match[str]) -> str:
        found = match[0][1:] if match[1] else looked_up(match)
        if found is None:
            raise LookupError(f"{match[0]}: the result has no value there, so it cannot go into text")
        plain = to_jsonable_python(found, fallback=str, bytes_mode="base64")
        return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)

    if isinstance(value, Mapping):
        return {key: resolved(item, ids, result_of) for key, item in value.items()}
    if isinstance(value, list):
        return [resolved(item, ids, result_of) for item in value]
    if not isinstance(value, str):
        return value
    whole = _REFERENCE.fullmatch(value)
    return looked_up(whole) if whole and not whole[1] else _REFERENCE.sub(spelled, value)


def whole_result(result: Any, reference: str) -> Any:
    """Return a result, or raise an error if the journal restored it with a part missing."""
    if lost := unstored_in(result):
        raise LookupError(
            f"{reference}: the journal could not keep a result of the type {lost.type_name}, and its task "
            "may write, so it is not run again; give this task the value itself"
        )
    return result


def unclosed_reference(value: Any, ids: Container[str]) -> str | None:
    """Return the start of a reference to a task that lacks its closing brace, and so would be taken as
    text."""
    rest = _REFERENCE.sub("", json.dumps(value).replace('"', "{"))
    return next((match[0] for match in re.finditer(r"(?<!\$)\$\{(\w+)[\w.]*", rest) if match[1] in ids), None)


def _split(text: str, ids: Container[str]) -> tuple[str, list[str]]:
    """Split a reference into an id and a path. An id may contain dots, so the longest is taken."""
    text = text.strip()
    ends = [len(text), *(mark.start() for mark in reversed(list(re.finditer(r"[.\[]", text))))]
    end = next((end for end in ends if text[:end] in ids), len(text))
    keys = _KEY.findall(text, end)
    # `items[0]` is an index, as `items.0` is.
    return text[:end], [key[1:-1] if re.fullmatch(r"\[(\d+|\*)\]", key) else key for key in keys]
