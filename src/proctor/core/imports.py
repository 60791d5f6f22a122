"""Importing what a recipe names as `package.module:name`."""

import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from proctor.core.errors import InputError


def search_also(folder: Path | None) -> None:
    """Let modules be found in this folder, after everywhere else."""
    if folder is not None and str(folder) not in sys.path:
        sys.path.append(str(folder))


def import_named(name: str, what: str) -> Any:
    """Import `module:name`. The current folder is searched last, as it would be for a script."""
    search_also(Path.cwd())
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise InputError(f"cannot import {what} '{name}': {error}") from None


def code_in(value: Any) -> Iterator[Any]:
    """Yield the functions, classes and `module:name` paths in a part of a recipe."""
    if isinstance(value, Mapping | list | tuple):
        for child in value.values() if isinstance(value, Mapping) else value:
            yield from code_in(child)
    elif callable(value) or (isinstance(value, str) and re.fullmatch(r"[\w.]+:[\w.]+", value)):
        yield value


def script_of(code: Any) -> Path | None:
    """Return the file of the running script, if that is where the function or class is defined."""
    file = getattr(sys.modules["__main__"], "__file__", None)
    return Path(file).resolve() if file and getattr(code, "__module__", None) == "__main__" else None


def name_of(code: Any) -> str:
    """Return the `module:name` of a function or class, as another process would import it."""
    script = script_of(code)
    kind = code if hasattr(code, "__qualname__") else type(code)
    return f"{script.stem if script else kind.__module__}:{kind.__qualname__}"
