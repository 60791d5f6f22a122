"""Reading logged episodes for behaviour cloning: from a table, an NPZ file or a Minari data set."""

import json
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from proctor.core.episode import Episode, Turn
from proctor.core.errors import InputError
from proctor.core.lazy import require
from proctor.core.nets.actions import ActionLayout
from proctor.runs.io.table_cells import find_name, numbers
from proctor.runs.io.table_reader import Table, read_table
from proctor.runs.io.yaml_json import parse_json
from proctor.runs.ui.terminal import note

MAX_UNPACKED_BYTES = 16 * 10**9
_NAMES = {
    "observations": ("observations", "observation", "obs", "states", "state"),
    "actions": ("actions", "action", "acts", "act"),
    "rewards": ("rewards", "reward", "rews"),
    "episode": ("episode", "episode_id", "episode_ids", "episodes"),
    "starts": ("episode_starts", "episode_start"),
    "terminated": ("terminations", "terminated", "terminals", "terminal", "dones", "done"),
    "truncated": ("truncations", "truncated", "timeouts", "timeout"),
    "success": ("success", "is_success"),
    "step": ("step", "timestep", "t"),
}
Space = spaces.Space[Any]
Columns = dict[str, Sequence[Any]]
"""A value for each step, under the keys of `_NAMES`."""


def read_episodes(path: Path, observations: Space, actions: Space) -> list[Episode]:
    """Read the episodes in a log, and check them against the task's spaces."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir() or path.suffix == ".hdf5":
        logs = list(_from_minari(path, observations, actions))
    else:
        read = _from_npz if path.suffix.lower() == ".npz" else _from_table
        logs = [read(path, observations, actions)]
    episodes = [episode for log in logs for episode in _episodes(path, log, observations, actions)]
    if not episodes:
        raise InputError(f"{path}: holds no steps")
    return episodes


def _episodes(path: Path, log: Columns, observations: Space, actions: Space) -> Iterator[Episode]:
    count = len(log["actions"])
    if wrong := [name for name, values in log.items() if len(values) != count]:
        raise InputError(f"{path}: has {count:,} actions, and {len(log[wrong[0]]):,} of '{wrong[0]}'")
    for steps in _steps_by_episode(log, count):
        turns = []
        for step in steps:
            try:
                observation = _fitted(observations, log["observations"][step], "the observation")
                action = _fitted(actions, log["actions"][step], "the action")
                _check_action(actions, observations, observation, action)
            except (ValueError, KeyError, TypeError, IndexError) as error:
                where = f"row {log['row'][step]}" if "row" in log else f"step {step}"
                raise InputError(f"{path}, {where}: {error}") from None
            turns.append(Turn(observation, action))
        rewards = (
            {"reward": float(np.nansum([log["rewards"][step] for step in steps]))} if "rewards" in log else {}
        )
        verdict = log["success"][steps[-1]] if "success" in log else np.nan
        # A log that ends at its time limit is no failure, so `truncated` is left unset.
        yield Episode(
            tuple(turns), rewards, {}, None if np.isnan(verdict) else bool(verdict), truncated=False
        )


def _steps_by_episode(log: Columns, count: int) -> list[Sequence[int]]:
    """Group the steps by their episode's id, and cut them at the flags. With neither, each stands alone."""
    flags = [np.nan_to_num(log[name]) != 0 for name in ("terminated", "truncated") if name in log]
    if "episode" in log:
        is_last = np.any(flags, axis=0) if flags else np.zeros(count, bool)
        episodes: list[Sequence[int]] = []
        running: dict[Any, list[int]] = {}
        for step, key in enumerate(log["episode"]):
            # Logs that were joined use their ids again.
            is_new = (
                key not in running or is_last[running[key][-1]] or ("starts" in log and log["starts"][step])
            )
            if is_new or ("step" in log and log["step"][step] == log["step"][running[key][0]]):
                running[key] = []
                episodes.append(running[key])
            running[key].append(step)
        return episodes
    ends = [np.flatnonzero(each) + 1 for each in flags]
    starts = [np.flatnonzero(log["starts"])] if "starts" in log else []
    cuts = np.unique(np.concatenate([[0, count], *ends, *starts])) if ends or starts else range(count + 1)
    return [range(first, end) for first, end in pairwise(cuts)]


def _fitted(space: Space, value: Any, what: str) -> Any:
    """Convert a logged value to the type and shape that its space has."""
    if isinstance(space, spaces.Dict):
        return {key: _fitted(child, value[key], f"{what}'s '{key}'") for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_fitted(child, each, what) for child, each in zip(space, value, strict=True))
    element = space.feature_space if isinstance(space, spaces.Sequence) else space
    shape = (*([-1] if element is not space else []), *(element.shape or ()))
    values = np.asarray(value, np.float64)
    if values.size % max(1, int(np.prod(element.shape or ()))) or (
        element is space and values.size != np.prod(shape)
    ):
        raise ValueError(f"{what} has {values.size} numbers, which do not fit {space}")
    is_whole = np.issubdtype(element.dtype, np.integer)
    if not np.isfinite(values).all() or (is_whole and (values % 1).any()):
        raise ValueError(f"{what} is {value!r:.60}, which is not in {space}")
    fitted = values.reshape(shape).astype(element.dtype)
    return fitted if shape else fitted.item()


def _check_action(actions: Space, observations: Space, observation: Any, action: Any) -> None:
    layout = ActionLayout(actions)
    # A logged action is often the one from before the environment clipped it.
    if not isinstance(actions, spaces.Box) and not actions.contains(action):
        raise ValueError(f"the action {action!r:.60} is not in {actions}")
    if layout.choice:
        candidates = (
            observation[layout.choice.among] if isinstance(observations, spaces.Dict) else observation
        )
        if layout.encode(action)[0] >= len(candidates):
            raise ValueError(f"the action {action!r:.60} names none of the {len(candidates)} candidates")


def _from_npz(path: Path, observations: Space, actions: Space) -> Columns:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path}: unpacks to over {MAX_UNPACKED_BYTES // 10**9} GB")
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
    except (zipfile.BadZipFile, ValueError) as error:
        raise InputError(f"{path}: is not an NPZ file of plain arrays ({error})") from None
    log: Columns = {}
    for role, names in _NAMES.items():
        parts = {
            match[2]: arrays[key]
            for key in arrays
            if (match := re.fullmatch(rf"({'|'.join(names)})[./](.+)", key))
        }
        if name := next((name for name in names if name in arrays), None):
            log[role] = arrays[name]
        elif parts:
            log[role] = _unstacked(parts)
        elif role in ("observations", "actions"):
            raise InputError(f"{path}: has no array '{role}'; it has {', '.join(arrays)}")
    observed: Any = log["observations"]
    if (
        observations.shape is not None
        and np.shape(observed)[2:] == observations.shape != np.shape(observed)[1:]
    ):
        return _flattened(log)
    return log


def _flattened(log: Columns) -> Columns:
    """Turn arrays of [episodes, steps, ...] into a value for each step. A final observation is left out."""
    episodes, steps = np.shape(log["actions"])[:2]
    arrays = {role: np.asarray(values) for role, values in log.items()}
    flat: Columns = {
        role: list(values.repeat(steps) if values.ndim == 1 else np.concatenate(values[:, :steps]))
        for role, values in arrays.items()
    }
    return {"episode": np.arange(episodes).repeat(steps).tolist(), **flat}


def _from_minari(path: Path, observations: Space, actions: Space) -> Iterator[Columns]:
    require("minari", f"{path}: a Minari data set", "minari", "h5py")
    from minari import MinariDataset

    folder = path if path.is_dir() else path.parent
    try:
        dataset = MinariDataset(folder / "data" if (folder / "data").is_dir() else folder)
    except (ValueError, OSError, KeyError, json.JSONDecodeError) as error:
        raise InputError(f"{path}: is not a Minari data set ({error})") from None
    for episode in dataset.iterate_episodes():
        yield {
            "observations": _unstacked(episode.observations)[:-1],
            "actions": _unstacked(episode.actions),
            "rewards": episode.rewards.tolist(),
            "episode": [episode.id] * len(episode),
        }


def _unstacked(values: Any) -> Sequence[Any]:
    """Turn a dict or a tuple of arrays, each with a value for every step, into a list of steps."""
    if isinstance(values, Mapping):
        return [
            dict(zip(values, step, strict=True))
            for step in zip(*map(_unstacked, values.values()), strict=True)
        ]
    return list(zip(*map(_unstacked, values), strict=True)) if isinstance(values, tuple) else list(values)


def _from_table(path: Path, observations: Space, actions: Space) -> Columns:
    """Read a row for each step. Columns that have no other role are the observation's numbers, in order."""
    table = _open_table(path)
    for remark in table.notes:
        note(remark)
    if table.frame.empty:
        raise InputError(f"{path}: has a header and no steps")
    names = list(map(str, table.frame))
    roles = {role: found for role, usual in _NAMES.items() if (found := _columns_named(usual, names))}
    taken = {name for found in roles.values() for name in found}
    others = [name for name in names if name not in taken and not re.match(r"(?i)next[_ ]|column \d+$", name)]
    log: Columns = {"row": list(table.frame.index)}
    log["observations"] = _values(table, roles.pop("observations", others), observations)
    log["actions"] = _values(table, roles.pop("actions"), actions)
    for role, (name, *_) in roles.items():
        log[role] = list(table.frame[name].ffill()) if role == "episode" else _numbers(table, name)
    return log


def _open_table(path: Path) -> Table:
    failures = []
    for name in (
        f"{usual}{tail}" for tail in ("", "_0", "0", "_1", "1", ".0", "[0]") for usual in _NAMES["actions"]
    ):
        try:
            return read_table(path, name)
        except InputError as error:
            failures.append(error)
    raise next((each for each in failures if "has no column" not in str(each)), failures[1])


def _columns_named(usual: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the column with one of the usual names, or else those that number one, in the numbers' order."""
    for wanted in usual:
        if found := find_name(wanted, names):
            return [found]
        numbered = {name: re.fullmatch(rf"(?i){wanted}[_. \[]?(\d+)\]?", name) for name in names}
        if len(wanted) > 1 and any(numbered.values()):
            return [
                name for _, name in sorted((int(match[1]), name) for name, match in numbered.items() if match)
            ]
    return []


def _values(table: Table, names: Sequence[str], space: Space) -> Sequence[Any]:
    """Read a value for each row, from one column of JSON, or from columns of numbers."""
    if not names:
        raise InputError(f"{table.source}: has no column for the observation")
    column = table.frame[names[0]]
    if len(names) == 1 and str(column.iloc[0]).lstrip().startswith(("[", "{")):
        # NumPy prints an array with no commas, and with no digit after a whole number's point.
        cells = (
            re.sub(r"(?<=[\d.\]])\s+(?=[-\d\[])", ", ", re.sub(r"(?<=\d)\.(?!\d)", "", str(cell)))
            for cell in column
        )
        return [
            parse_json(cell, f"{table.source}, row {row}, '{names[0]}'")
            for row, cell in zip(column.index, cells, strict=True)
        ]
    if isinstance(space, spaces.Dict):
        own = {key: _columns_named([key], names) for key in space}
        if missing := [key for key, found in own.items() if not found]:
            raise InputError(f"{table.source}: has no column for '{missing[0]}'")
        return _unstacked({key: list(_values(table, found, space[key])) for key, found in own.items()})
    if not isinstance(space, spaces.Sequence | spaces.Tuple) and len(names) != np.prod(space.shape or ()):
        raise InputError(
            f"{table.source}: {space} does not fit the {len(names)} columns {', '.join(names):.200}"
        )
    return list(np.column_stack([_numbers(table, name) for name in names]))


def _numbers(table: Table, name: str) -> Any:
    flags = {"true": 1, "false": 0, "yes": 1, "no": 0}
    column = table.frame[name].map(lambda cell: flags.get(str(cell).strip().lower(), cell))
    read = numbers(column, table.decimal)
    if len(read.unread):
        raise InputError(
            f"{table.source}, row {table.frame.index[int(read.unread[0])]}: '{name}' is not a number"
        )
    return read.values
