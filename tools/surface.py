"""The public API, a line for each promise. Running this adds what is new to the stored list."""

import inspect
import pkgutil
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from typer.main import get_command

import proctor
from proctor.apps.router.config import Config, Provider
from proctor.apps.router.server import application
from proctor.cli.main import app
from proctor.runs.recipes import builtin_recipes

LIST = Path(__file__).parent.parent / "tests" / "stored" / "api.txt"


def promises() -> set[str]:
    apps = [f"proctor.apps.{each.name}" for each in pkgutil.iter_modules(proctor.apps.__path__)]
    found = {f"recipe {name}" for name in builtin_recipes()} | {
        *_commands("proctor", get_command(app)),
        *_routes(),
    }
    for package in map(import_module, ["proctor", *apps]):
        for name in getattr(package, "__all__", ()):
            found.update(_object(f"{package.__name__}.{name}", getattr(package, name)))
    return found


def _object(name: str, value: Any) -> Iterator[str]:
    yield from _signature(name, value)
    owners = [each for each in getattr(value, "__mro__", ()) if each.__module__.startswith("proctor.")]
    members = {member for owner in owners for member in (*vars(owner), *inspect.get_annotations(owner))}
    for member in (each for each in members if not each.startswith(("_", "model_"))):
        found = getattr(value, member, None)
        yield from _signature(f"{name}.{member}", found if inspect.isroutine(found) else None)


def _signature(name: str, value: Any) -> Iterator[str]:
    """A new argument without a default changes the first line, and so counts as a break."""
    if not callable(value) or (isinstance(value, type) and issubclass(value, Exception)):
        yield name
        return
    required = []
    parameters = [each for each in inspect.signature(value).parameters.values() if each.name != "self"]
    for place, each in enumerate(parameters):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{name} takes {'*' if each.kind == each.VAR_POSITIONAL else '**'}"
        elif each.default is each.empty:
            required.append(each.name)
        else:
            yield f"{name} takes {each.name}" + f" at {place}" * (each.kind != each.KEYWORD_ONLY)
    yield f"{name}({', '.join(required)})"


def _commands(name: str, command: Any) -> Iterator[str]:
    yield " ".join([name, *(each.name.upper() for each in command.params if each.required)])
    yield from (f"{name} {flag}" for each in command.params for flag in each.opts if flag.startswith("-"))
    for word, child in getattr(command, "commands", {}).items():
        yield from _commands(f"{name} {word}", child)


def _routes() -> Iterator[str]:
    with TemporaryDirectory() as folder:
        provider = Provider(name="any", url="http://127.0.0.1", model="any")
        routes: Any = application(Config(providers=[provider], store=f"{folder}/store")).routes
    yield from (f"route {method} {each.path}" for each in routes for method in each.methods)


if __name__ == "__main__":
    LIST.write_text("".join(f"{line}\n" for line in sorted({*LIST.read_text().splitlines(), *promises()})))
