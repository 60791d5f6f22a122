"""This module describes members of a family by their indices, as in `demand(t) for t = 7..12`."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from proctor.apps.lp.model.families import split_name
from proctor.apps.lp.model.model import Model

_SMALLEST = 3
_LISTED = 8
_NUMBERED = re.compile(r"(.*?)(\d{1,18})")


class Group(NamedTuple):
    """A group's lines are described together. A single line has its name as `pattern`, and no `scope`."""

    lines: list[int]
    pattern: str
    scope: str = ""

    def __str__(self) -> str:
        return self.pattern + self.scope


def grouped(
    model: Model, lines: Iterable[int], alike: Callable[[int], Hashable] = lambda line: None
) -> list[Group]:
    """Group three or more lines of a family that agree on `alike`. Groups keep the order of the lines."""
    families = defaultdict(list)
    places = {line: place for place, line in enumerate(lines)}
    for line in places:
        families[line < model.rows, split_name(model.names[line]).around, alike(line)].append(line)
    groups = []
    for members in families.values():
        names = list(dict.fromkeys(model.names[line] for line in members))
        if len(names) >= _SMALLEST:
            groups.append(Group(members, *_described(names)))
        else:
            groups += [Group([line], model.names[line]) for line in members]
    return sorted(groups, key=lambda group: places[group.lines[0]])


def _described(names: Sequence[str]) -> tuple[str, str]:
    first = split_name(names[0])
    table = [split_name(name).indices for name in names]
    values = [list(dict.fromkeys(column)) for column in zip(*table, strict=True)]
    varying = [place for place, own in enumerate(values) if len(own) > 1]
    numeric = [place for place in varying if all(index.isdigit() for index in values[place])]
    spare = iter([*"ijklmn", *(f"i{place}" for place in varying)])
    letters = {place: "t" if [place] == numeric[-1:] else next(spare) for place in varying}
    # In a name such as R12, a bare letter would read as part of the name.
    form = "{}" if first.around[0].endswith(("(", "[", "_")) else "{{{}}}"
    pattern = first.spelled(
        tuple(form.format(letters[place]) if place in letters else own[0] for place, own in enumerate(values))
    )
    if math.prod(map(len, values)) == len(names):
        return pattern, " for " + " and ".join(
            f"{letters[place]} = {_listed(_runs(values[place]))}" for place in varying
        )
    members = [f"({', '.join(indices[place] for place in varying)})" for indices in table]
    return pattern, f" for ({', '.join(letters.values())}) = {_listed(members)}"


def _runs(indices: Sequence[str]) -> list[str]:
    """Write each run of three or more consecutive numbers, with or without a prefix, as a range."""
    matches = [match for index in indices if (match := _NUMBERED.fullmatch(index))]
    if len(matches) < len(indices):
        return list(indices)
    ordered = sorted((match[1], int(match[2]), match[0]) for match in matches)
    parts = []
    for _, run in groupby(enumerate(ordered), lambda each: (each[1][0], each[1][1] - each[0])):
        own = [index for _, (_, _, index) in run]
        parts += [f"{own[0]}..{own[-1]}"] if len(own) > 2 else own
    return parts


def _listed(parts: Sequence[str]) -> str:
    return ", ".join(parts if len(parts) <= _LISTED else [*parts[: _LISTED - 2], "...", parts[-1]])
