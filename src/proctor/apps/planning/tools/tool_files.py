"""This module reads files of tools, whose schemas nest deeper than other documents are allowed to."""

import json
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import ScalarNode

from proctor import InputError
from proctor.extend import read_document, read_text

_MAX_BYTES = 50 * 10**6
_MAX_VALUES = 2_000_000
_MAX_DEPTH = 1000


class _AsTyped(SafeConstructor):
    """This keeps as text a date, and a number that would print differently, such as 1.10 or 02134."""

    def as_typed(self, node: ScalarNode) -> Any:
        read: dict[str, Any] = {"int": self.construct_yaml_int, "float": self.construct_yaml_float}
        value = read.get(str(node.tag).rpartition(":")[2], self.construct_scalar)(node)
        return value if str(value) == node.value else node.value


for _tag in ("int", "float", "timestamp", "value"):
    _AsTyped.add_constructor(f"tag:yaml.org,2002:{_tag}", _AsTyped.as_typed)


def read_tool_file(path: Path) -> Any:
    """Read YAML if the name ends so, a list of records if it ends in .jsonl, and otherwise JSON."""
    if path.suffix.lower() == ".jsonl":
        return read_document(path)
    text = read_text(path, _MAX_BYTES)
    try:
        return _yaml(text, path) if path.suffix.lower() in (".yaml", ".yml") else json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{path}: is nested too deep") from None


def _yaml(text: str, path: Path) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _AsTyped
    try:
        content = yaml.load(text)
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = str(error.problem).partition(" with value")[0]
        raise InputError(f"{path}{line}: not valid YAML: {problem}") from None
    except (YAMLError, ValueError, TypeError, AssertionError) as error:
        raise InputError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None
    # Aliases let a short file expand to an endless one.
    level = [content]
    count = 0
    for _ in range(_MAX_DEPTH):
        held = [
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        ]
        count += sum(map(len, held))
        if count > _MAX_VALUES:
            raise InputError(f"{path}: holds more than {_MAX_VALUES:,} values")
        level = [child for each in held for child in each]
    if level:
        raise InputError(f"{path}: is nested too deep")
    return content
