"""What is imported only when it is used: a package's exports, and the extras."""

from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any

from proctor.core.errors import InputError


def exports(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's `__getattr__`. `homes` gives each name's module, from `proctor` down."""

    def found(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return resolve_name(f"proctor.{homes[name]}:{name}")

    return found


def require(extra: str, needer: str, *modules: str) -> None:
    """Name the extra that brings these modules, if one is missing."""
    if not all(map(find_spec, modules)):
        raise InputError(f"{needer} needs the extra '{extra}': install proctor-rl[{extra}]")
