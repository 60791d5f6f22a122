"""Options that several commands have, so that each is spelled and explained in one way."""

from collections.abc import Sequence
from typing import Annotated

import typer

from proctor.core.errors import InputError

AsJson = Annotated[bool, typer.Option("--json", help="Print results as JSON, one object a line.")]


def pairs(flag: str, given: Sequence[str] | None, form: str) -> dict[str, str]:
    """The NAME=VALUE texts of a repeated option."""
    found = {}
    for text in given or ():
        name, equals, value = text.partition("=")
        if not (equals and name.strip()):
            raise InputError(f"{flag} {text}: write {form}")
        found[name.strip()] = value
    return found
