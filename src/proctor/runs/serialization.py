"""Nested data in one safetensors file: the arrays as tensors, the rest as JSON in its header.

One file is replaced in one step, and reading it runs no code.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from proctor.core.errors import InputError
from proctor.runs.atomic import write_atomically
from proctor.runs.formats import check_format

FORMAT = 2
"""Format 1 is the same without a checksum."""


def save_data(path: Path, data: Any) -> None:
    """Write numbers, text, None, arrays and tensors, in any nesting of lists, tuples and dicts."""
    tensors: dict[str, torch.Tensor] = {}
    packed = _pack(data, tensors, "")
    header = json.dumps({"format": FORMAT, "checksum": _checksum(packed, tensors), "data": packed})
    write_atomically(path, save(tensors, {"proctor": header}))


def load_data(path: Path) -> Any:
    """Read what `save_data` wrote, with tensors on the CPU."""
    with _opened(path) as (file, header):
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 - not a dict
        is_checked = header["format"] > 1 or "checksum" in header
        if is_checked and header["checksum"] != _checksum(header["data"], tensors):
            raise InputError(f"{path}: damaged, as its content does not match its checksum")
        return _unpack(header["data"], tensors)


def peek(path: Path, key: str) -> Any:
    """Read one plain value of a stored dict without reading its tensors. Return None if it is not there."""
    with _opened(path) as (_, header):
        return _unpack(dict(header["data"]["dict"]).get(key), {})


def checksum_of(data: Any) -> int:
    """Return the checksum that a file of this data would have."""
    tensors: dict[str, torch.Tensor] = {}
    return _checksum(_pack(data, tensors, ""), tensors)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    try:
        with safe_open(path, framework="pt") as file:
            header = json.loads((file.metadata() or {})["proctor"])
            check_format(path, header["format"], FORMAT)
            yield file, header
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except (SafetensorError, KeyError, json.JSONDecodeError) as error:
        raise InputError(f"{path}: damaged, or not written by Proctor ({error})") from None


def _checksum(packed: Any, tensors: Mapping[str, torch.Tensor]) -> int:
    """Return the CRC-32 of the header's data, and of each tensor's name, type, shape and bytes."""
    checksum = crc32(json.dumps(packed).encode())
    for name, tensor in sorted(tensors.items()):
        checksum = crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), checksum)
        if tensor.numel():
            checksum = crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum


def _pack(value: Any, tensors: dict[str, torch.Tensor], name: str) -> Any:
    """Return JSON in which each object is a tag: {"tensor": name}, {"dict": [[key, value], ...]} and so
    on."""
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


def _unpack(value: Any, tensors: Mapping[str, torch.Tensor]) -> Any:
    match value:
        case list():
            return [_unpack(item, tensors) for item in value]
        case {"tuple": items}:
            return tuple(_unpack(item, tensors) for item in items)
        case {"dict": pairs}:
            return {key: _unpack(item, tensors) for key, item in pairs}
        case {"tensor": name}:
            return tensors[name]
        case {"array": name}:
            return tensors[name].numpy().copy()
    return value
