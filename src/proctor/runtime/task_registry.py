"""Finding a task by name, and checking the settings that a recipe gives it."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, SecretStr, create_model

from proctor.core.errors import InputError, did_you_mean
from proctor.core.imports import code_in, import_named, name_of
from proctor.core.secrets import expand_arguments, has_variables, is_secret, secrets_in
from proctor.core.task import Task
from proctor.runs.recipes import validate


@dataclass(frozen=True)
class TaskSpec:
    """What is needed to build the same task in another process."""

    name: str
    kind: type[Task[Any]]
    settings: Mapping[str, Any]
    recorded: Mapping[str, Any]
    """The settings, defaults included, as a recipe writes them."""
    secrets: Sequence[str] = ()

    @property
    def code(self) -> list[Any]:
        """The task's class, and the functions among its settings."""
        return [self.kind, *filter(callable, code_in(self.settings))]


def find_task(
    name: str | type,
    settings: Mapping[str, Any],
    folder: Path | None,
    source: str,
    *,
    needs_secrets: bool = True,
) -> TaskSpec:
    """Return the task with this registered name, `module:Class` path or class. `folder` is the recipe's."""
    kind = _imported(name, source) if isinstance(name, str) else name
    if not (isinstance(kind, type) and issubclass(kind, Task)):
        raise InputError(f"{source}: task '{name}' is not a subclass of proctor.Task")
    if inspect.isabstract(kind):
        raise InputError(
            f"{source}: {kind.__name__} must define {' and '.join(sorted(kind.__abstractmethods__))}"
        )
    checked = validate(
        _schema(kind), expand_arguments(settings, source, required=needs_secrets), source, prefix="task."
    )
    paths = {key: located(value, folder) for key, value in checked if isinstance(value, Path)}
    checked = checked.model_copy(update=paths)
    label = name if isinstance(name, str) else name_of(kind)
    recorded = checked.model_dump(mode="json")
    recorded |= {
        key: value.get_secret_value()
        for key, value in checked
        if isinstance(value, SecretStr) and is_secret(key, "*" * 9)
    }
    recorded |= {key: value for key, value in settings.items() if has_variables(value)}
    return TaskSpec(label, kind, dict(checked), recorded, secrets_in(recorded) + secrets_in(dict(checked)))


def _imported(name: str, source: str) -> object:
    registered = entry_points(group="proctor.tasks")
    if name in registered.names:
        return registered[name].load()
    module, colon, attribute = name.partition(":")
    if not (colon and all(part.isidentifier() for part in f"{module}.{attribute}".split("."))):
        hint = did_you_mean(name, registered.names)
        raise InputError(
            f"{source}: no task is registered as '{name}'; {hint} (or write package.module:Class)"
        )
    try:
        return import_named(name, "task")
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def _schema(kind: type[Task[Any]]) -> type[BaseModel]:
    fields: dict[str, Any] = {
        name: (
            Any if parameter.annotation is parameter.empty else parameter.annotation,
            ... if parameter.default is parameter.empty else parameter.default,
        )
        for name, parameter in inspect.signature(kind, eval_str=True).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    return create_model(
        kind.__name__, __config__=ConfigDict(extra="forbid", protected_namespaces=()), **fields
    )


def located(path: Path, folder: Path | None) -> Path:
    """Return the full path. One that leads nowhere from the current folder is tried from the recipe's."""
    path = path.expanduser()
    return (folder / path if folder and not path.exists() and (folder / path).exists() else path).resolve()
