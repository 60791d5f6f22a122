"""This module turns a public request for one call into one for several, since the public sets have few."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from proctor.apps.planning.call_training.cases import Case, RightCall
from proctor.extend import generator

_VARIANTS = 3
_INLINE = (" and ", ", and ", ", and then ", ", as well as ", ", and also ")
_AGAIN = (" Also, ", " Then ", " Next, ", " After that, ")
_UNIT = re.compile(r"%| ?(?!(?:and|at|by|for|from|in|of|on|or|to|with)\b)[a-z][a-z/²^\d]*")
_LIKEWISE = (" Do the same for ", " Then repeat it with ", " And also for ", " What about ")


def multiplied(cases: Sequence[Case]) -> list[Case]:
    """Restate each request with other values: as a list, or by repeating all of it or a part."""
    names: dict[str, list[str]] = {}
    for case in cases:
        for key, (_, value) in _stated(case).items():
            names.setdefault(key, []).extend([value] * isinstance(value, str))
    made = (
        _multiplied(case, names, generator("multiplied", case.request, turn))
        for turn in range(_VARIANTS)
        for case in cases
    )
    return list({each.request: each for each in made if each}.values())


def _stated(case: Case) -> dict[str, tuple[re.Match[str], Any]]:
    """Find the numbers and the names of a single call that its request states exactly once."""
    found: dict[str, tuple[re.Match[str], Any]] = {}
    for parameter in case.tools[case.calls[0].tool].parameters if len(case.calls) == 1 else ():
        values = case.calls[0].arguments.get(parameter.key, [None])
        value: Any = next(iter(values), None)
        is_number = type(value) in (int, float) and value > 1 and parameter.type in ("integer", "number")
        if (
            None not in values
            and not parameter.choices
            and (is_number or (isinstance(value, str) and value.istitle()))
        ):
            text = f"{value:g}" if is_number else str(value)
            matches = list(re.finditer(rf"(?<![\w.,'\"]){re.escape(text)}(?![\w'\"]|[.,]\d)", case.request))
            found |= {parameter.key: (matches[0], value)} if len(matches) == 1 else {}
    return found


def _multiplied(case: Case, names: dict[str, list[str]], rng: np.random.Generator) -> Case | None:
    stated = _stated(case)
    stated = {
        key: own for key, own in stated.items() if not isinstance(own[1], str) or len(set(names[key])) > 2
    }
    if not stated or len({match.start() for match, _ in stated.values()}) < len(stated):
        return None

    def other(key: str, turn: int) -> Any:
        value = stated[key][1]
        if isinstance(value, str):
            others = sorted(set(names[key]) - {value})
            return others[(len(case.request) + turn) % len(others)]
        return int(value) + 7 * turn + int(rng.integers(1, 7))

    style = rng.choice(["list", "all", "part", "inline"], p=[0.3, 0.15, 0.2, 0.35])
    keys = sorted(stated, key=lambda key: stated[key][0].start())
    keys = (
        keys
        if style == "all" or rng.random() < (0.8 if style == "inline" else 0.35)
        else [str(rng.choice(keys))]
    )
    rows = [{key: other(key, turn) for key in keys} for turn in range(1, int(rng.integers(2, 4)))]
    request = case.request.strip()
    if style == "list":
        for key in reversed(keys):
            *listed, final = [stated[key][0][0], *(str(row[key]) for row in rows)]
            start, end = stated[key][0].span()
            request = f"{request[:start]}{', '.join(listed)} and {final}{request[end:]}"
        request = f"{request.rstrip('.?')} respectively." if len(keys) > 1 else request
    # A repeated part starts a few words before its first value, and ends with the unit of its last.
    before = case.request[: stated[keys[0]][0].start()]
    lead = " ".join(before.split(" ")[-int(rng.integers(2, 5)) :])
    end = stated[keys[-1]][0].end()
    end += len(unit[0]) if (unit := _UNIT.match(case.request, end)) else 0
    parts = []
    for row in rows if style != "list" else ():
        again = case.request
        for key in reversed(keys):
            again = f"{again[: stated[key][0].start()]}{row[key]}{again[stated[key][0].end() :]}"
        part = lead + again[len(before) : end + len(again) - len(case.request)]
        if style == "inline":
            parts.append(part)
            request = case.request[:end] + str(rng.choice(_INLINE)).join(["", *parts]) + case.request[end:]
            continue
        again = f"{part}." if style == "part" else again
        opening = str(rng.choice(_LIKEWISE if style == "part" else _AGAIN))
        request = request + "." * (request[-1] not in ".?") + opening + again[0].lower() + again[1:]
    call = case.calls[0]
    more = [
        RightCall(call.tool, {**call.arguments, **{key: [each] for key, each in row.items()}}) for row in rows
    ]
    return Case(request, case.tools, [call, *more])
