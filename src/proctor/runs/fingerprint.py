"""A fingerprint of a user's code, by which a resume notices that the verifier has changed.

It covers the definitions that a task or an environment reaches, across the user's own modules. Comments,
layout and the rest of a script, such as its call of `train`, do not count.
"""

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import Any
from zlib import crc32

from proctor.core.splits import digest

_LARGEST_DATA = 10**9
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def fingerprint(code: Iterable[Any]) -> dict[str, int]:
    """Return a hash for each `file:name` that these functions and classes depend on."""
    waiting = [_home(each) for each in code]
    roots = {module.partition(".")[0] for module, _ in waiting}
    trees: dict[Path, list[ast.stmt]] = {}
    seen = set()
    hashes = {}
    while waiting:
        module, name = waiting.pop()
        if (module, name) in seen or not (file := _users_file(module, roots)):
            continue
        seen.add((module, name))
        if file not in trees:
            trees[file] = [each for each in ast.parse(file.read_bytes()).body if not _is_main_block(each)]
        package = module if file.stem == "__init__" else module.rpartition(".")[0]
        imports = dict(_imports(trees[file], package))
        statements = [each for each in trees[file] if name in _defined(each)]
        if statements:
            label = file.parent.name if file.stem == "__init__" else file.name
            hashes[f"{label}:{name}"] = digest(
                *map(_without_docstrings, statements), *_data_read(statements, file)
            )
        elif name in imports:
            waiting.append(imports[name])
        for statement in statements:
            waiting += _references(statement, module, imports)
    return dict(sorted(hashes.items()))


def _home(code: Any) -> tuple[str, str]:
    code = code.func if isinstance(code, partial) else code
    code = code if hasattr(code, "__qualname__") else type(code)
    return code.__module__ or "", code.__qualname__.partition(".")[0]


def _users_file(module: str, roots: set[str]) -> Path | None:
    """Find a module's source without importing it. Libraries are left out, unless the code is in one."""
    top, *rest = module.split(".")
    origin = getattr(sys.modules.get(module), "__file__", None)
    if origin is None and top and (spec := PathFinder.find_spec(top)):
        folder = next(iter(spec.submodule_search_locations or ()), None)
        origin = spec.origin if not rest else folder and str(Path(folder, *rest).with_suffix(".py"))
    if top == "proctor" or not (origin and origin.endswith(".py") and Path(origin).is_file()):
        return None
    is_library = top in sys.stdlib_module_names or "site-packages" in origin or "dist-packages" in origin
    return Path(origin) if top in roots or not is_library else None


def _is_main_block(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)


def _defined(statement: ast.AST) -> set[str]:
    if isinstance(statement, _Definition):
        return {statement.name}
    if isinstance(statement, ast.Name) and isinstance(statement.ctx, ast.Store):
        return {statement.id}
    if isinstance(statement, ast.comprehension):
        return set()
    return {name for child in ast.iter_child_nodes(statement) for name in _defined(child)}


def _imports(statements: list[ast.stmt], package: str) -> Iterator[tuple[str, tuple[str, str]]]:
    """Yield each imported name with its module, and its name there, which is empty for a whole module."""
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.asname or alias.name.partition(".")[0], (alias.name, "")
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                yield alias.asname or alias.name, (module, alias.name)


def _references(
    statement: ast.stmt, module: str, imports: dict[str, tuple[str, str]]
) -> Iterator[tuple[str, str]]:
    nodes = list(ast.walk(statement))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    local = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    starred = imports.get("*")
    for name in {node.id for node in names} - local:
        yield module, name
        if starred:
            yield starred[0], name
        if name in imports:
            submodule = ".".join(filter(None, imports[name]))
            yield from ((submodule, attribute) for attribute in attributes)


def _data_read(statements: list[ast.stmt], file: Path) -> Iterator[int]:
    """Yield a checksum of each file that these statements read when their module is imported."""
    for statement in statements:
        if not isinstance(statement, _Definition) and re.search(
            r"\b(load|read)\w*\(", ast.unparse(statement)
        ):
            names = [node.value for node in ast.walk(statement) if isinstance(node, ast.Constant)]
            for path in (
                folder / name for name in names if isinstance(name, str) for folder in (file.parent, Path())
            ):
                if os.path.isfile(path) and path.stat().st_size < _LARGEST_DATA:  # noqa: PTH113 - never raises
                    yield crc32(path.read_bytes())
                    break


def _without_docstrings(statement: ast.stmt) -> str:
    for node in ast.walk(statement):
        if isinstance(node, _Definition) and ast.get_docstring(node) is not None:
            node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(statement)
