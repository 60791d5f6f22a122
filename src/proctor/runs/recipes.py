"""Reading, overriding and validating recipes, whatever they train."""

import typing
from collections.abc import Iterable, Mapping
from importlib.metadata import entry_points
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from proctor.core.errors import InputError, did_you_mean
from proctor.core.secrets import hide_secrets, is_secret
from proctor.runs.io.text import read_text
from proctor.runs.io.yaml_json import parse_yaml

Schema = TypeVar("Schema", bound=BaseModel)

MAX_BYTES = 1_000_000


def builtin_recipes() -> dict[str, Path]:
    """Return the recipes that installed packages register under the entry point group `proctor.recipes`."""
    points = sorted(entry_points(group="proctor.recipes"), key=lambda point: point.name)
    return {point.name: Path(str(files(point.module) / f"{point.name}.yaml")) for point in points}


def find_recipe(name: str | Path) -> Path:
    builtin = builtin_recipes()
    if isinstance(name, str) and name in builtin:
        return builtin[name]
    if not Path(name).is_file():
        raise InputError(
            f"{name}: neither a recipe file nor a built-in recipe; {did_you_mean(str(name), builtin)}"
        )
    return Path(name)


def read_recipe(path: Path) -> dict[str, Any]:
    recipe = parse_yaml(read_text(path, MAX_BYTES), str(path), switches=True)
    if not isinstance(recipe, dict):
        found = "is empty" if recipe is None else "is not a set of 'key: value' lines"
        raise InputError(f"{path}: {found}; `proctor recipes` lists recipes to start from")
    return recipe


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Turn `grpo.steps=50` into {"grpo.steps": 50}. The values are read as YAML."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {assignment}: write key=value, such as grpo.steps=50")
        overrides[key.strip()] = parse_yaml(text, f"--set {key}", switches=True)
    return overrides


def override(recipe: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of the recipe with each dotted key set."""
    changed = dict(recipe)
    for key, value in overrides.items():
        *parents, last = key.split(".")
        section = changed
        for parent in parents:
            child = {} if section.get(parent) is None else section[parent]
            if not isinstance(child, Mapping):
                raise InputError(f"cannot set {key}: '{parent}' is a value, not a section")
            section[parent] = dict(child)
            section = section[parent]
        section[last] = value
    return changed


def validate(schema: type[Schema], data: Any, source: str, prefix: str = "") -> Schema:
    """Check data against a schema. The error names each bad key, and suggests the nearest good one."""
    try:
        return schema.model_validate(data)
    except ValidationError as invalid:
        complaints = []
        for error in invalid.errors()[:5]:
            key = prefix + ".".join(map(str, error["loc"]))
            if error["type"] == "extra_forbidden":
                hint = did_you_mean(str(error["loc"][-1]), _keys(schema, error["loc"][:-1]))
                complaints.append(f"unknown key '{key}'; {hint}")
            elif error["type"] == "missing":
                complaints.append(f"'{key}' is missing")
            elif error["type"] == "value_error":
                complaints.append(f"'{key}' {error['ctx']['error']}".removeprefix("'' "))
            else:
                expected = "should be a section of keys" if error["type"] == "model_type" else error["msg"]
                found = _described(key, error["input"], error["type"])
                complaints.append(f"'{key}' {expected.removeprefix('Input ')}, not {found}")
        raise InputError("\n".join(f"{source}: {complaint}" for complaint in complaints)) from None


def differences(old: Any, new: Any, key: str = "") -> dict[str, tuple[Any, Any]]:
    """Return the dotted keys at which two recipes differ, each with both values. Secrets are left out."""
    if not key:
        old = hide_secrets(old)
        new = hide_secrets(new)
    if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
        return {} if old == new else {key: (old, new)}
    found = {}
    for name in {**old, **new}:
        found.update(differences(old.get(name), new.get(name), f"{key}.{name}".removeprefix(".")))
    return found


def _described(key: str, value: Any, complaint: str) -> str:
    """Describe a rejected value without quoting anything that could hold a secret."""
    if isinstance(value, Mapping):
        return "a section of keys"
    if isinstance(value, list | tuple):
        return f"a list of {len(value)}"
    # Text where a whole section belongs is often that section, typed on one line.
    misplaced = complaint in ("model_type", "dict_type", "list_type") and len(str(value)) > 12
    if misplaced or is_secret(key, str(value)):
        return "text" if isinstance(value, str) else "a number"
    return f"{value!r:.60}"


def _keys(annotation: Any, location: tuple[int | str, ...]) -> list[str]:
    """Return the keys allowed at a place in a schema."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        return _keys(fields[str(location[0])].annotation, location[1:]) if location else list(fields)
    if typing.get_origin(annotation) in (dict, list):
        location = location[1:]
    return [key for argument in typing.get_args(annotation) for key in _keys(argument, location)]
