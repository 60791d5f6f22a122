"""Options that several commands have, so that each is spelled and explained in one way."""

import os
from collections.abc import Sequence
from typing import Annotated, Literal

import typer

from proctor.core.errors import InputError

AsJson = Annotated[bool, typer.Option("--json", help="Print results as JSON, one object a line.")]
Decimal = Annotated[Literal[".", ","] | None, typer.Option(help="The file's decimal mark.")]


def cores() -> int:
    """Return the usual number of workers. Under torchrun, the ranks have the cores already."""
    if "LOCAL_RANK" in os.environ:
        return 1
    return min(8, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


def pairs(flag: str, given: Sequence[str] | None, form: str) -> dict[str, str]:
    """Parse the NAME=VALUE texts of a repeated option."""
    found = {}
    for text in given or ():
        name, equals, value = text.partition("=")
        if not (equals and name.strip()):
            raise InputError(f"{flag} {text}: write {form}")
        found[name.strip()] = value
    return found
