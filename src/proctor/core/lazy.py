"""Importing things only when they are used: a package's exports, and the optional extras."""

import ast
import inspect
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from proctor.core.errors import InputError


def lazy_exports(module: str) -> tuple[Callable[[str], Any], list[str]]:
    """Return a module's `__getattr__` and `__all__`, which export what it imports under `if TYPE_CHECKING:`.

    Each name is then listed once, type checkers see it, and it is imported when it is first used.
    """
    source = ast.parse(inspect.getsource(sys.modules[module]))
    imports = [each for block in source.body if isinstance(block, ast.If) for each in block.body]
    homes = {
        alias.name: each.module
        for each in imports
        if isinstance(each, ast.ImportFrom)
        for alias in each.names
    }

    def load(name: str) -> Any:
        if home := homes.get(name):
            return getattr(import_module(home), name)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return load, sorted(homes)


def require(extra: str, needer: str, *modules: str) -> None:
    """Raise an error that names the extra to install, if one of these modules is missing."""
    if not all(map(find_spec, modules)):
        raise InputError(f"{needer} needs the extra '{extra}': install proctor-rl[{extra}]")
