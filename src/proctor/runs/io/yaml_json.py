"""Users' YAML and JSON is parsed here, within limits of size and depth."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode
from yaml import safe_dump

from proctor.core.errors import InputError
from proctor.runs.io.text import read_text

MAX_FILE_BYTES = 50 * 10**6
MAX_DEPTH = 20
MAX_VALUES = 100_000
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_SWITCHES |= {word.title(): value for word, value in _SWITCHES.items()}


class _Constructor(SafeConstructor):
    """This builds values by YAML 1.2, except that dates and numbers with leading zeros stay text."""

    def construct_mapping(self, node: MappingNode, deep: bool = False) -> Any:
        # The library's own message for a repeated key quotes both values, which may be secrets.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, ScalarNode):
                if key.value in seen:
                    raise MarkedYAMLError(
                        problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def number(self, node: ScalarNode) -> Any:
        if re.match(r"[-+]?0\d", node.value):
            return node.value
        is_integer = str(node.tag).endswith("int")
        return self.construct_yaml_int(node) if is_integer else self.construct_yaml_float(node)

    def text(self, node: ScalarNode) -> Any:
        return self.construct_scalar(node)


class _AsTypedConstructor(_Constructor):
    """This also keeps as text a number that would print differently, such as 1.10, +4930123 or 12e3."""

    def number(self, node: ScalarNode) -> Any:
        number = super().number(node)
        return number if str(number) == node.value else node.value


class _SwitchConstructor(_Constructor):
    """This also reads an unquoted yes, no, on or off as true or false."""

    def text(self, node: ScalarNode) -> Any:
        text = super().text(node)
        return text if node.style else _SWITCHES.get(text, text)


for _kind in (_Constructor, _AsTypedConstructor, _SwitchConstructor):
    for _tag in ("int", "float"):
        _kind.add_constructor(f"tag:yaml.org,2002:{_tag}", _kind.number)
    for _tag in ("str", "timestamp", "value"):
        _kind.add_constructor(f"tag:yaml.org,2002:{_tag}", _kind.text)


def parse_yaml(
    text: str,
    source: str,
    most: int = MAX_VALUES,
    *,
    as_typed: bool = False,
    switches: bool = False,
    depth: int = MAX_DEPTH,
) -> Any:
    """Parse YAML 1.2, in which 02134, NO, 12:30 and dates stay text.

    With `as_typed`, so does any number that would not print as it was typed. With `switches`, the words yes,
    no, on and off are true and false, as people write them in settings.
    """
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _AsTypedConstructor if as_typed else _SwitchConstructor if switches else _Constructor
    try:
        data = yaml.load(text)
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        # A password that starts with * or ! is taken for an alias or a tag, which the message would quote.
        problem = re.sub(r"(alias|tag|handle) ['\"].*", r"\1; put the value in quotes", str(error.problem))
        raise InputError(f"{source}{line}: not valid YAML: {problem}") from None
    except (YAMLError, ValueError, TypeError, AssertionError) as error:
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InputError(f"{source}: nested more than {depth} deep") from None
    return _measured(data, source, most, depth)


def to_yaml(data: Any) -> str:
    """Write plain data as YAML that readers of versions 1.1 and 1.2 understand alike."""
    return safe_dump(data, sort_keys=False, allow_unicode=True)


def parse_json(text: bytes | str, source: str, most: int = MAX_VALUES, *, depth: int = MAX_DEPTH) -> Any:
    """Parse a user's JSON within the limits of size and nesting. `source` names it in an error."""
    try:
        return _measured(json.loads(text, object_pairs_hook=_distinct), source, most, depth)
    except json.JSONDecodeError as error:
        raise InputError(f"{source}, line {error.lineno}: not valid JSON: {error.msg}") from None
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{source}: not valid JSON: {error}") from None
    except RecursionError:
        raise InputError(f"{source}: nested more than {depth} deep") from None


def read_document(path: Path, *, as_typed: bool = False, depth: int = MAX_DEPTH) -> Any:
    """Read YAML if the name ends so, a list of records if it ends in .jsonl, and otherwise JSON."""
    text = read_text(path, MAX_FILE_BYTES)
    suffix = path.suffix.lower()
    if suffix == ".jsonl":
        lines = enumerate(text.split("\n"), start=1)
        return [
            parse_json(line, f"{path}, record {number}", depth=depth)
            for number, line in lines
            if line.strip()
        ]
    if suffix in (".yaml", ".yml"):
        return parse_yaml(text, str(path), 20 * MAX_VALUES, as_typed=as_typed, depth=depth)
    return parse_json(text, str(path), 20 * MAX_VALUES, depth=depth)


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"'{Counter(key for key, _ in pairs).most_common(1)[0][0]}' is given twice")
    return found


def _measured(data: Any, source: str, most: int, depth: int) -> Any:
    """Refuse data that is too large or deep. Aliases let a short file expand to an endless one."""
    level = [data]
    values = 0
    for _ in range(depth + 1):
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
        raise InputError(f"{source}: nested more than {depth} deep")
    return data
