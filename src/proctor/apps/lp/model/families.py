"""This module groups rows and columns into families by name: `demand(7)` is member 7 of `demand`."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from proctor.apps.lp.model.model import Indices, Model

_BRACKETS = re.compile(r"(.+?[(\[])(.+)([)\]](?:#\d+)?)")


class Name(NamedTuple):
    """A name is split into its indices and the text around them, which has one piece more."""

    around: tuple[str, ...]
    indices: tuple[str, ...]

    def spelled(self, indices: tuple[str, ...]) -> str:
        return "".join(text + index for text, index in zip(self.around, (*indices, ""), strict=True))


def split_name(name: str) -> Name:
    """Split a name at its indices, which are in brackets, or else after underscores, or else digits."""
    if match := _BRACKETS.fullmatch(name):
        # Pyomo joins indices by underscores, and linopy adds a running number.
        pieces = re.split(r"(,_?|\]\[)" if re.search(r",|\]\[", match[2]) else "(_)", match[2])
        return Name((match[1], *pieces[1::2], match[3][0]), tuple(pieces[::2]))
    stem, *indices = re.split(r"(?<=[^_])_(?=.)", name)
    if indices:
        return Name((f"{stem}_", *["_"] * (len(indices) - 1), ""), tuple(indices))
    pieces = re.split(r"(\d+)", name)
    return Name(tuple(pieces[::2]), tuple(pieces[1::2]))


@dataclass(frozen=True)
class Families:
    names: tuple[Name, ...]
    numbers: Indices
    """This is the number of each line's family. No family has both rows and columns."""
    sizes: Indices

    def members(self, line: int) -> Indices:
        return np.flatnonzero(self.numbers == self.numbers[line])

    def slices(self, line: int, lines: Indices) -> list[Indices]:
        """For each of a line's indices, return the positions of the members in `lines` that share it."""
        indices = self.names[line].indices
        if len(indices) < 2:
            return []
        table = np.array([self.names[other].indices for other in lines.tolist()])
        return [np.flatnonzero(same) for same in (table == np.array(indices)).T]


def families_of(model: Model) -> Families:
    return _families(model.names, model.rows)


@lru_cache(maxsize=64)
def _families(names: tuple[str, ...], rows: int) -> Families:
    split = tuple(map(split_name, names))
    known: dict[tuple[bool, tuple[str, ...]], int] = {}
    numbers = np.array(
        [known.setdefault((line < rows, name.around), len(known)) for line, name in enumerate(split)]
    )
    return Families(split, numbers, np.bincount(numbers))
