"""The public API, a line for each promise. Running this adds what is new to the stored list."""

import inspect
import pkgutil
import re
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prometheus_client import REGISTRY
from typer.main import get_command

import proctor
from proctor.apps.router.config import Config, Provider
from proctor.apps.router.server import application
from proctor.cli.main import app
from proctor.runs.recipes import builtin_recipes
from tools import reference

LIST = Path(__file__).parent.parent / "tests" / "stored" / "api.txt"
_DOCUMENTED = (
    "proctor.agents.evaluation:split_of_seed",
    "proctor.apps.dispatch.env:Cluster",
    "proctor.apps.dispatch.network:NodeScorer",
    "proctor.apps.documents.env:PageEnv",
    "proctor.apps.orchestration.env:rehearsal",
    "proctor.apps.orchestration.sample:orchestrator",
    "proctor.apps.orchestration.sample:requests",
)
"""These are not exported, but the manual shows them, or stored recipes name them."""
_RESULTS = {
    "a run's result": "proctor.exam.report.html:RunResult",
    "an exam": "proctor.exam.results:Exam",
    "an estimate": "proctor.exam.statistics:Estimate",
    "causal advice": "proctor.apps.causal.api.advice:Advice",
    "an LP repair": "proctor.apps.lp.api.repair:Repair",
    "a conversion": "proctor.apps.documents.results:Conversion",
    "a plan's run": "proctor.graphs.execution:RunReport",
    "an orchestrated request": "proctor.apps.orchestration.execution:RouteResult",
}
"""What public functions return. The fields are public, and the names of the classes are not."""


def promises() -> set[str]:
    apps = [f"proctor.apps.{each.name}" for each in pkgutil.iter_modules(proctor.apps.__path__)]
    found = {f"recipe {name}" for name in builtin_recipes()} | {
        *_commands("proctor", get_command(app)),
        *_routes(),
    }
    for package in map(import_module, ["proctor", "proctor.sb3", *apps]):
        for name in getattr(package, "__all__", ()):
            found.update(_object(f"{package.__name__}.{name}", getattr(package, name)))
    for package in map(import_module, ["proctor.extend", "proctor.extend.plans"]):
        found.update(f"{package.__name__}.{name}" for name in package.__all__)
    for path in _DOCUMENTED:
        found.update(_signature(path.replace(":", "."), pkgutil.resolve_name(path)))
    for label, path in _RESULTS.items():
        found.update(f"{label}.{member}" for member in _members(pkgutil.resolve_name(path)))
    found.update(f"entry point group {each.group}" for each in distribution("proctor-rl").entry_points)
    found.update(f"metric {each.name}" for each in REGISTRY.collect() if each.name.startswith("proctor_"))
    found.update(f"recipe key {key}" for key in re.findall(r"(?m)^\| `(\w+)` \|", reference.page()))
    return found


def _members(kind: type) -> set[str]:
    owners = [each for each in kind.__mro__ if each.__module__.startswith("proctor.")]
    members = {member for owner in owners for member in (*vars(owner), *inspect.get_annotations(owner))}
    return {each for each in members if not each.startswith(("_", "model_"))}


def _object(name: str, value: Any) -> Iterator[str]:
    yield from _signature(name, value)
    for member in _members(value) if isinstance(value, type) else ():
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
