"""This module finds a part of a result by its path. A result may be plain data, a model, or JSON text."""

import dataclasses
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from proctor.graphs.effects import words_of
from proctor.graphs.results import Unstored

EVERY = "*"
_HANDLES = ("id", "key", "number", "uuid")
_LINKS = ("url", "link", "permalink", "href")
_DEEPEST = 6


def opened(value: Any) -> Any:
    """Return a model's or a dataclass's declared fields, or the data in JSON text. All else stays as it is.

    Other attributes are out of reach, because a plan may come from a language model.
    """
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        return {own.alias: getattr(value, name) for name, own in fields.items() if own.alias} | dict(value)
    if dataclasses.is_dataclass(type(value)):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def part_at(whole: Any, path: Sequence[str]) -> Any:
    """Follow a path of keys, indices, `*`, `[text]` and `~name`. A LookupError says what is not there."""
    for at, key in enumerate(path):
        if isinstance(whole, Unstored):
            break
        whole = opened(whole)
        if isinstance(whole, Mapping) and key in whole:
            whole = whole[key]
        elif key == EVERY:
            return [part_at(item, path[at + 1 :]) for item in items_of(whole)]
        elif key.startswith("["):
            whole = _picked(items_of(whole), key[1:-1])
        elif key.startswith("~"):
            whole = _meaning(whole, key[1:])
        elif key.isdecimal() and int(key) < len(items := _list_in(whole) or ()):
            whole = items[int(key)]
        else:
            raise LookupError(f"the result has no '{key}'")
    return whole


def items_of(value: Any) -> Sequence[Any]:
    """Return a list, or the only list of records inside a record. Any other record is a list of one."""
    value = opened(value)
    if (items := _list_in(value)) is None and not isinstance(value, Mapping):
        raise LookupError("the result is not a list")
    return [value] if items is None else items


def _list_in(value: Any) -> Sequence[Any] | None:
    if isinstance(value, list | tuple):
        return value
    # A record that has an id is a thing of its own, whatever lists it holds.
    if not isinstance(value, Mapping) or any(key in value for key in _HANDLES):
        return None
    lists = [each for each in value.values() if isinstance(each, list | tuple)]
    if len(lists) > 1:
        lists = [each for each in lists if each and isinstance(opened(each[0]), Mapping)]
    return lists[0] if len(lists) == 1 else None


def _picked(items: Sequence[Any], text: str) -> Any:
    """Return the only item, or the only one that has this text as a value or, failing that, its words."""

    def texts(item: Any) -> list[list[str]]:
        values = own.values() if isinstance(own := opened(item), Mapping) else [own]
        return [re.findall(r"\w+", each.casefold()) for each in values if isinstance(each, str)]

    found = list(items)
    if wanted := re.findall(r"\w+", text.casefold()):
        found = [item for item in items if wanted in texts(item)]
        found = found or [item for item in items if any(set(wanted) <= set(each) for each in texts(item))]
    if len(found) != 1:
        matching = f" that match '{text}'" if wanted else ""
        raise LookupError(f"the result has {len(found)} items{matching}, and exactly one is needed")
    return found[0]


def _meaning(whole: Any, name: str) -> Any:
    """Return the field that means `name`: one so called in any spelling or, for `user_id`, the user's
    `id`."""
    *thing, last = words_of(name) or [""]
    if isinstance(whole, int) or (isinstance(whole, str) and re.fullmatch(r"\S+", whole)):
        return whole
    alike = next((group for group in (_HANDLES, _LINKS) if last in group), (last,))
    ranked: dict[tuple[int, int], list[Any]] = {}
    for holders, key, value in _fields(whole, ()):
        *own, end = words_of(key) or [""]
        owners = [word.removesuffix("s") for each in holders[-1:] for word in words_of(each)]
        is_theirs = bool(set(thing) & {*own, *owners})
        # An `id` under `author` is not the id of the thing itself.
        is_its_own = len(holders) <= 1 and (
            not holders or holders[0].lower().endswith(("s", "data", "result"))
        )
        if end in alike and (
            is_theirs or (is_its_own and (not own or not thing)) or (not thing and last not in _HANDLES)
        ):
            rank = 2 * (not is_theirs) + (end != last) + 4 * (bool(own) and not is_theirs)
            ranked.setdefault((rank, len(holders)), []).append(value)
    if not ranked:
        raise LookupError(f"the result has nothing like '{name}'")
    first, *others = ranked[min(ranked)]
    if any(each != first for each in others):
        raise LookupError(f"the result has {1 + len(others)} values for '{name}', and exactly one is needed")
    return first


def _fields(
    value: Any, holders: tuple[str, ...], depth: int = 0
) -> Iterator[tuple[tuple[str, ...], str, Any]]:
    value = opened(value)
    if depth < _DEEPEST and isinstance(value, list | tuple):
        for item in value:
            yield from _fields(item, holders, depth + 1)
    elif depth < _DEEPEST and isinstance(value, Mapping):
        for key, item in value.items():
            if isinstance(opened(item), Mapping | list | tuple):
                yield from _fields(item, (*holders, str(key)), depth + 1)
            elif item is not None:
                yield holders, str(key), item
