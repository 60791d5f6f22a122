"""YAML and JSON from users, within limits of size and depth."""

import json
import re
from collections import Counter
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from proctor.core.errors import InputError

MAX_FILE_BYTES = 50 * 2**20
MAX_DEPTH = 20
MAX_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 3e-4 as text; people mean a number.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?[\d.]*\d[eE][-+]?\d+$"), "-+.0123456789"
)


def parse_yaml(text: bytes | str, source: str, most: int = MAX_VALUES) -> Any:
    try:
        data = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not YAML text in UTF-8: {str(error).splitlines()[0]}") from None
    except ValueError as error:
        raise InputError(f"{source}: not valid YAML: {error}") from None
    except RecursionError:
        raise InputError(f"{source}: nested more than {MAX_DEPTH} deep") from None
    return _measured(data, source, most)


def parse_json(text: bytes | str, source: str, most: int = MAX_VALUES) -> Any:
    try:
        return _measured(json.loads(text, object_pairs_hook=_distinct), source, most)
    except json.JSONDecodeError as error:
        raise InputError(f"{source}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{source}: not valid JSON: {error}") from None
    except RecursionError:
        raise InputError(f"{source}: nested more than {MAX_DEPTH} deep") from None


def read_document(path: Path) -> Any:
    """YAML if the name ends so, a list if it ends in .jsonl, and otherwise JSON."""
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_FILE_BYTES >> 20} MB")
    content, kind = path.read_bytes(), path.suffix.lower()
    if kind == ".jsonl":
        lines = enumerate(content.splitlines(), start=1)
        return [parse_json(line, f"{path}, record {number}") for number, line in lines if line.strip()]
    return (parse_yaml if kind in (".yaml", ".yml") else parse_json)(content, str(path), 20 * MAX_VALUES)


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"'{Counter(key for key, _ in pairs).most_common(1)[0][0]}' is given twice")
    return found


def _measured(data: Any, source: str, most: int) -> Any:
    """Aliases let a short file stand for an endless one, so measure what it expands to."""
    level, values = [data], 0
    for _ in range(MAX_DEPTH + 1):
        sections = [
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        ]
        values += sum(map(len, sections))
        if values > most:
            raise InputError(f"{source}: holds more than {most:,} values")
        level = [child for section in sections for child in section]
    if level:
        raise InputError(f"{source}: nested more than {MAX_DEPTH} deep")
    return data
