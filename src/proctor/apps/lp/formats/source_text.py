"""This module keeps a model together with the text that it was read from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from proctor.apps.lp.model.model import Model
from proctor.apps.lp.model.nonlinear import Nonlinear

MAX_ROWS = 1_000_000
INFINITE = 1e20
"""Solvers treat a limit of this size as infinite."""


class Unreadable(Exception):
    """This error says what is wrong with a model's text. The caller adds the file's name."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        self.cause = cause
        self.line = line


class Parsed(NamedTuple):
    """The `notes` say where solvers would read the source in different ways."""

    model: Model
    nonlinear: Nonlinear = Nonlinear()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Document:
    model: Model
    nonlinear: Nonlinear
    notes: tuple[str, ...]
    to_text: Callable[[Model], str]
    """This returns the text of an edited copy, which differs from the original only by the edits."""
    suffix: str = ".mps"
    label: str = ""
    """This is the model's name in messages."""
    stem: str = "model"
    encoding: str = "utf-8"


class Splice(NamedTuple):
    start: int
    end: int
    text: str


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """Apply splices to a text. Those that begin at the same place keep their order."""
    pieces = []
    done = 0
    for start, end, new in sorted(splices, key=lambda splice: splice[:2]):
        pieces += [text[done:start], new]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\r" if "\r" in text else "\n"


def exact(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise Unreadable(f"has {count:,} rows, over the limit of {MAX_ROWS:,}")


def unsupported(content: str, line: int | None = None) -> Unreadable:
    return Unreadable(f"has {content}, which Proctor does not support", line)
