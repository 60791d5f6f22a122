"""Nested data in one safetensors file: the arrays as tensors, the rest as JSON in its header.

One file is replaced in one step, and reading it runs no code.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from proctor.core.errors import InputError
from proctor.runs.files import write_atomically

FORMAT = 1


def store(path: Path, data: Any) -> None:
    """Write numbers, text, None, arrays and tensors, in any nesting of lists, tuples and dicts."""
    tensors: dict[str, torch.Tensor] = {}
    header = json.dumps({"format": FORMAT, "data": _pack(data, tensors, "")})
    write_atomically(path, save(tensors, {"proctor": header}))


def retrieve(path: Path) -> Any:
    """What `store` wrote, with tensors on the CPU."""
    try:
        with safe_open(path, framework="pt") as file:
            header = json.loads((file.metadata() or {})["proctor"])
            check_format(path, header["format"], FORMAT)
            return _unpack(header["data"], file)
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except (SafetensorError, KeyError, json.JSONDecodeError) as error:
        raise InputError(f"{path}: damaged, or not written by Proctor ({error})") from None


def check_format(path: Path, found: object, known: int) -> None:
    if not isinstance(found, int) or found > known:
        raise InputError(f"{path}: has format {found}, and this Proctor reads up to {known}; upgrade it")


def _pack(value: Any, tensors: dict[str, torch.Tensor], name: str) -> Any:
    """JSON in which each object is a tag: {"tensor": name}, {"dict": [[key, value], ...]} and so on."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, torch.Tensor | np.ndarray):
        kind = "tensor" if isinstance(value, torch.Tensor) else "array"
        tensor = value.detach().cpu() if isinstance(value, torch.Tensor) else torch.from_numpy(value.copy())
        name = f"{name}#{len(tensors)}" if name in tensors else name
        tensors[name] = tensor.clone(memory_format=torch.contiguous_format)
        return {kind: name}
    prefix = f"{name}/" if name else ""
    if isinstance(value, dict):
        return {"dict": [[key, _pack(item, tensors, f"{prefix}{key}")] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        items = [_pack(item, tensors, f"{prefix}{index}") for index, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    if value is None or isinstance(value, int | float | str):
        return value
    raise InputError(f"a {type(value).__name__} cannot be stored; use numbers, text, arrays, lists and dicts")


def _unpack(value: Any, file: Any) -> Any:
    match value:
        case list():
            return [_unpack(item, file) for item in value]
        case {"tuple": items}:
            return tuple(_unpack(item, file) for item in items)
        case {"dict": pairs}:
            return {key: _unpack(item, file) for key, item in pairs}
        case {"tensor": name}:
            return file.get_tensor(name).clone()
        case {"array": name}:
            return file.get_tensor(name).numpy().copy()
    return value
