"""This module resolves references to results, `${ID}` or `${ID.key.0}` for a part. `$${` is a plain `${`."""

import json
import re
from collections.abc import Callable, Container, Iterator, Mapping
from typing import Any

from proctor.graphs.results import Unstored, unstored_in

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
        found = result_of(name)
        for key in path:
            found = _part(found, key, match[0])
        return whole_result(found, match[0])

    def spelled(match: re.Match[str]) -> str:
        found = match[0][1:] if match[1] else looked_up(match)
        return found if isinstance(found, str) else json.dumps(found, ensure_ascii=False, default=str)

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


def _split(text: str, ids: Container[str]) -> tuple[str, list[str]]:
    """Split a reference into an id and a path. An id may contain dots, so the longest is taken."""
    parts = text.strip().split(".")
    end = next((end for end in range(len(parts), 0, -1) if ".".join(parts[:end]) in ids), len(parts))
    return ".".join(parts[:end]), parts[end:]


def _part(whole: Any, key: str, reference: str) -> Any:
    """Look up a key or an index. Attributes are out of reach, because a plan may come from a model."""
    if isinstance(whole, Unstored):
        return whole
    if isinstance(whole, Mapping) and key in whole:
        return whole[key]
    if isinstance(whole, list | tuple) and key.isdecimal() and int(key) < len(whole):
        return whole[int(key)]
    raise LookupError(f"{reference}: the result has no '{key}'")
