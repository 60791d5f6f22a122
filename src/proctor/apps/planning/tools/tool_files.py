"""This module reads files of tools, whose schemas nest deeper than other documents are allowed to."""

from pathlib import Path
from typing import Any

from proctor.extend import read_document

_MAX_DEPTH = 150


def read_tool_file(path: Path) -> Any:
    return read_document(path, as_typed=True, depth=_MAX_DEPTH)
