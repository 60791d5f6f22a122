"""Logged outcomes, from a Decider's store or from a table."""

import json
import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from proctor.core.errors import InputError, nearest
from proctor.core.problems import digest
from proctor.live.features import logged
from proctor.live.records import Outcome
from proctor.live.store import Store
from proctor.runs.cells import find_name, numbers
from proctor.runs.tables import WORKBOOKS, Table, read_table

_USUAL = {
    "action": ("action", "arm", "item_id", "item", "variant"),
    "reward": ("reward", "click", "outcome"),
    "propensity": ("propensity", "propensity_score", "pscore", "probability"),
}
_NOT_CONTEXT = re.compile(r"(?i)column \d+|id|index|.*(time|timestamp|date)")


def is_table(log: str | Path) -> bool:
    return "://" not in str(log) and Path(log).suffix.lower() in (".csv", ".tsv", ".txt", ".gz", *WORKBOOKS)


def read_log(
    log: str | Path, name: str | None = None, decimal: str | None = None, **columns: Any
) -> list[Outcome]:
    """For a table, `action`, `reward` and `propensity` name columns and `context` lists them. See
    `from_table`."""
    if is_table(log):
        return from_table(open_table(Path(log), columns.get("reward"), decimal), **columns)
    with closing(Store(log, name, create=False)) as store:
        return [event.content for event in store.events(0) if isinstance(event.content, Outcome)]


def open_table(path: Path, reward: str | None, decimal: str | None) -> Table:
    failures = []
    for wanted in [reward] if reward else _USUAL["reward"]:
        try:
            return read_table(path, wanted, decimal=decimal)
        except InputError as error:
            failures.append(error)
    raise failures[0]


def from_table(
    table: Table,
    action: str | None = None,
    reward: str | None = None,
    propensity: str | None = None,
    context: Sequence[str] | None = None,
) -> list[Outcome]:
    """Rows with no reward are left out. By default the context is every other column but ids and times."""
    frame, given = table.frame, {"action": action, "reward": reward, "propensity": propensity}
    found = {
        role: column_of(table, named, _USUAL[role], role != "propensity") for role, named in given.items()
    }
    rewards = numeric(table, found["reward"])
    kept = np.flatnonzero(~np.isnan(rewards))
    chances = numeric(table, found["propensity"]) if found["propensity"] else np.full(len(frame), np.nan)
    wrong = frame[found["action"]].isna().to_numpy() | (
        bool(found["propensity"]) & ~((chances > 0) & (chances <= 1))
    )
    if wrong[kept].any():
        row = frame.index[kept[wrong[kept].argmax()]]
        raise InputError(
            f"{table.source}, row {row}: needs an action, and a propensity above 0 and at most 1"
        )
    others = [each for each in frame if each not in found.values() and not _NOT_CONTEXT.fullmatch(str(each))]
    names = others if context is None else [column_of(table, each, (), True) for each in context]
    cells = {name: _values(table, str(name)) for name in names}
    actions = labels(table, found["action"])
    offered = list(dict.fromkeys(each for each in actions if each is not None))
    return [
        Outcome(
            int(frame.index[at]),
            {name: own[at] for name, own in cells.items()},
            offered,
            actions[at],
            float(chances[at]),
            arm="log",
            epoch=-1,
            cohort=None,
            episode=None,
            step=0,
            reward=float(rewards[at]),
            error=False,
            done=True,
        )
        for at in map(int, kept)
    ]


def column_of(table: Table, named: str | None, usual: Sequence[str], needed: bool) -> str:
    """Empty if it is not named, not needed and not there."""
    names = list(map(str, table.frame))
    found = next(filter(None, (find_name(each, names) for each in ([named] if named else usual))), "")
    if not found and (named or needed):
        raise InputError(
            f"{table.source}: has no column '{named or usual[0]}'; {nearest(named or usual[0], names)}"[:400]
        )
    return found


def numeric(table: Table, name: str) -> Any:
    words = {"true": 1, "false": 0, "yes": 1, "no": 0}
    column = table.frame[name]
    if not pd.api.types.is_float_dtype(column):
        column = column.map(lambda cell: words.get(str(cell).strip().lower(), cell))
    read = numbers(column, table.decimal)
    if len(read.unread) or np.isinf(read.values).any():
        at = read.unread[0] if len(read.unread) else np.isinf(read.values).argmax()
        raise InputError(f"{table.source}, row {table.frame.index[int(at)]}: '{name}' is not a number")
    return read.values / (100 if read.unit == "%" else 1)


def labels(table: Table, name: str) -> list[Any]:
    """Whole numbers as integers, and the rest as text. Spellings that differ only by case are one."""
    firsts: dict[str, Any] = {}
    texts = [
        None if pd.isna(cell) else re.sub(r"^(-?\d+)\.0$", r"\1", str(cell).strip())
        for cell in table.frame[name]
    ]
    return [
        text
        and firsts.setdefault(
            text.casefold(), int(text) if re.fullmatch(r"0|-?[1-9]\d{0,17}", text) else text
        )
        for text in texts
    ]


def copy_into(store: Store, outcomes: Sequence[Outcome], actions: Sequence[str]) -> int:
    """All or none. They count in no stage's test."""
    known = {str(json.loads(each)).casefold(): each for each in actions}
    if actions and not any(str(each.action).casefold() in known for each in outcomes):
        raise InputError("the log has no outcome of any of this decider's actions")
    mark = digest(*(logged(asdict(each) | {"offered": None}, "context") for each in outcomes))
    with store.writing():
        if not store.change(f"log {mark}", {}):
            return 0
        for each in sorted(outcomes, key=lambda each: each.number):
            number, episode = store.next_number(), each.episode and f"{mark} {each.episode}"
            action = known.get(str(each.action).casefold()) or logged(each.action, "action")
            chance = 1.0 if np.isnan(each.propensity) else each.propensity
            fields = (
                logged(each.context, "context"),
                None,
                action,
                chance,
                "log",
                -1,
                None,
                episode,
                None,
                None,
            )
            store.log(number, "log", *fields)
            store.reward(number, "log", each.reward, each.error, each.done)
    return len(outcomes)


def _values(table: Table, name: str) -> list[Any]:
    """In a column of numbers, a stray word such as #DIV/0! is a gap."""
    read = numbers(table.frame[name], table.decimal)
    return (
        labels(table, name)
        if len(read.unread) >= np.isfinite(read.values).sum()
        else list(read.values.tolist())
    )
