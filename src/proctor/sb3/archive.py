"""A model's file: a zip of one safetensors file, in which schedules are tables and classes are names."""

import sys
import warnings
import zipfile
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from torch import nn
from torch.optim import Optimizer

from proctor.agents.envs.observation_encoder import Array
from proctor.core.errors import InputError
from proctor.runs.atomic import drafting, unused_path
from proctor.runs.formats import check_format
from proctor.runs.serialization import load_data, save_data
from proctor.runs.ui.terminal import note

FORMAT = 1
_MEMBER = "proctor.safetensors"
_PROGRESS = np.linspace(0, 1, 1001)
_IMPORTED_ON_LOAD = ("stable_baselines3.common.noise", "stable_baselines3.common.torch_layers")


def write_archive(target: Any, content: Mapping[str, Any], suffix: str) -> None:
    """Write to a path or an open file. A file of another library's at that path is moved aside."""
    with TemporaryDirectory() as folder:
        save_data(member := Path(folder, _MEMBER), {"format": FORMAT, **content})
        if hasattr(target, "write"):
            _zip(target, member)
            return
        path = Path(target) if Path(target).suffix else Path(f"{target}{suffix}")
        if path.is_dir():
            raise InputError(f"{path}: is a folder; choose another name")
        with drafting(path) as draft:
            _zip(draft, member)
            if path.exists() and path.stat().st_size and not _is_ours(path):
                aside = path.rename(unused_path(path.parent, f"{path.stem}-before", path.suffix))
                note(f"{path} was not written by Proctor, so it is kept as {aside}")
            draft.replace(path)


def read_archive(source: Any, suffix: str) -> dict[str, Any]:
    if not hasattr(source, "read"):
        source = Path(source) if Path(source).is_file() else Path(f"{source}{suffix}")
        if not source.is_file():
            raise FileNotFoundError(f"{source}: no such file")
    if not _is_ours(source):
        raise InputError(
            f"{source}: was not saved by proctor.sb3. Stable-Baselines3's own files hold pickles, "
            "which Proctor never opens; train the model again"
        )
    with TemporaryDirectory() as folder, zipfile.ZipFile(source) as archive:
        try:
            content: dict[str, Any] = load_data(Path(archive.extract(_MEMBER, folder)))
        except zipfile.BadZipFile as error:
            raise InputError(f"{source}: damaged ({error})") from None
    check_format(source, content["format"], FORMAT)
    return content


def _zip(file: Any, member: Path) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.write(member, _MEMBER)


def _is_ours(file: Any) -> bool:
    if not zipfile.is_zipfile(file):
        return False
    with zipfile.ZipFile(file) as archive:
        return _MEMBER in archive.namelist()


class TableSchedule:
    """A saved schedule, as its values at 1,001 points of the remaining progress."""

    def __init__(self, values: Array) -> None:
        self.values = values

    def __call__(self, progress_remaining: float) -> float:
        return float(np.interp(progress_remaining, _PROGRESS, self.values))


def is_plain(value: Any) -> bool:
    """Tell whether a value is made only of numbers, text, arrays of numbers, lists and dicts."""
    if isinstance(value, dict):
        return all(isinstance(key, str) and is_plain(each) for key, each in value.items())
    if isinstance(value, np.ndarray | np.generic):
        return bool(value.dtype.kind in "biuf")
    return (
        all(map(is_plain, value))
        if type(value) in (list, tuple)
        else isinstance(value, int | float | str | None)
    )


def stored(name: str, value: Any) -> Any:
    """Return an argument as plain data. What cannot be stored is marked, to be passed again on loading."""
    if value is None or isinstance(value, int | float | str | np.generic | np.ndarray):
        return value
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(stored(name, each) for each in value)
    if isinstance(value, Mapping):
        return {"entries": {key: stored(name, each) for key, each in value.items()}}
    if isinstance(value, type) and issubclass(value, nn.Module | Optimizer):
        return {"class": [value.__module__, value.__name__]}
    if name == "action_noise" and type(value).__module__ in _IMPORTED_ON_LOAD:
        noise = getattr(value, "base_noise", value)
        attributes = {key: each for key, each in vars(noise).items() if key != "_dtype"}
        return {"noise": type(noise).__name__, "attributes": attributes}
    if name in ("learning_rate", "clip_range", "clip_range_vf"):
        return {"schedule": np.array([float(value(progress)) for progress in _PROGRESS.tolist()])}
    return {"unstored": repr(value)[:80]}


def restored(name: str, value: Any) -> Any:
    match value:
        case list() | tuple():
            return type(value)(restored(name, each) for each in value)
        case {"entries": entries}:
            return {key: restored(name, each) for key, each in entries.items()}
        case {"schedule": values}:
            return TableSchedule(values)
        case {"class": [module, kind]}:
            found = getattr(
                import_module(module) if module in _IMPORTED_ON_LOAD else sys.modules.get(module), kind, None
            )
            # A class that a script defined may since have moved to, or from, a module of its own.
            found = found or getattr(sys.modules["__main__"], kind, None)
            if not (isinstance(found, type) and issubclass(found, nn.Module | Optimizer)):
                raise InputError(
                    f"the model needs the class {module}.{kind}; import it, or pass {name}= to load"
                )
            return found
        case {
            "noise": "NormalActionNoise" | "OrnsteinUhlenbeckActionNoise" as kind,
            "attributes": attributes,
        }:
            noise = object.__new__(getattr(import_module(_IMPORTED_ON_LOAD[0]), kind))
            vars(noise).update(attributes, _dtype=np.float32)
            return noise
        case dict() if name == "action_noise":
            warnings.warn(
                "the model's action noise was not stored; to learn on, pass action_noise= to load",
                stacklevel=4,
            )
            return None
        case dict():
            raise InputError(
                f"the model's {name} held {value.get('unstored')}, which is not stored; pass {name}= to load"
            )
    return value
