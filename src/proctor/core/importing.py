"""Importing what a recipe names as `package.module:name`."""

import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from proctor.core.errors import InputError


def search_also(folder: Path | None) -> None:
    """Let modules be found in this folder, after everywhere else."""
    if folder is not None and str(folder) not in sys.path:
        sys.path.append(str(folder))


def import_named(name: str, what: str) -> Any:
    """The current folder is searched last, as it would be for a script."""
    search_also(Path.cwd())
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot import {what} '{name}': {error}") from None
