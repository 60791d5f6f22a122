"""Logged outcomes, from a Decider's store or from a table."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from proctor.core.errors import InputError, did_you_mean
from proctor.core.secrets import database_address
from proctor.core.splits import digest
from proctor.live.log.joining import reports_only_successes
from proctor.live.log.offers import OfferReader
from proctor.live.log.store import Row, Store
from proctor.live.state import read_state
from proctor.live.values.features import logged
from proctor.live.values.records import LoggedReward
from proctor.runs.io.table_cells import find_name, numbers
from proctor.runs.io.table_reader import WORKBOOKS, Table, read_table, rows_named

Tell = Callable[[str], object]
"""Takes a sentence for the user, about what was skipped or assumed."""
_USUAL = {
    "action": ("action", "arm", "item_id", "item", "variant"),
    "reward": ("reward", "click", "outcome"),
    "propensity": ("propensity", "propensity_score", "pscore", "probability"),
}
_ROW_ID = re.compile(r"(?i)column \d+|id|index|row|(row|decision|event|request|impression)[ _]?id")
_TIME = re.compile(r"(?i)(.*[ _])?(time|timestamp|date|datetime)")
_EPOCH_2000 = 946_684_800
_MARKED_FIELDS = 13
"""A copied log is known again by this many of an outcome's first fields."""


def is_table(log: str | Path) -> bool:
    return not database_address(log) and Path(log).suffix.lower() in (
        ".csv",
        ".tsv",
        ".txt",
        ".gz",
        *WORKBOOKS,
    )


def read_log(
    log: str | Path,
    name: str | None = None,
    decimal: str | None = None,
    tell: Tell = len,
    *,
    settled: bool = False,
    **columns: Any,
) -> list[LoggedReward]:
    """Read the outcomes in a store or a table. `from_table` says what `columns` may be given.

    With `settled`, a store's last decisions are left out for as long as some of them wait for rewards.
    """
    if is_table(log):
        table = open_table(Path(log), columns.get("reward"), decimal, [columns.get("action")])
        return from_table(table, tell=tell, **columns)
    with closing(Store(log, name, create=False)) as store:
        return _from_store(store, tell, settled)


def _from_store(store: Store, tell: Tell, settled: bool) -> list[LoggedReward]:
    """Return the outcomes in the order of their decisions, with silence read as the learner reads it."""
    state = read_state(store, joined=True)
    joined = max(state.learned.number, state.tested.number)
    outcomes = [event.content for event in store.events(0) if isinstance(event.content, LoggedReward)]
    if settled and state.silence_is_known:
        # Among the decisions that still wait, only the quickly rewarded ones would be counted.
        outcomes = [each for each in outcomes if each.number <= joined or each.lag is None]
        if waiting := store.newest() - joined:
            tell(f"{store.label}: the last {waiting:,} decisions are still waiting for rewards.")
    if state.silence_is_known and state.silence is not None:
        in_episodes = state.declared.stated_silence is not None
        rewarded = {each.number for each in outcomes}
        outcomes += [
            replace(each, reward=state.silence)
            for each in store.outcomes(0, joined, state.seq + 1)
            if each.silent and each.number not in rewarded and (in_episodes or each.episode is None)
        ]
    if state.rewards < store.newest():
        tell(f"{store.label}: a decision with no reward {state.silence_explained()}.")
    offers = OfferReader(store)
    outcomes = [replace(each, offered=offers.read(each.offered)) for each in outcomes]
    return sorted(outcomes, key=lambda each: each.number)


def open_table(path: Path, reward: str | None, decimal: str | None, actions: Sequence[str | None]) -> Table:
    """Read a log's table. The columns named in `actions`, and those with an action's usual names, stay
    text."""
    as_typed = [*filter(None, actions), *_USUAL["action"]]
    failures = []
    for wanted in [reward] if reward else _USUAL["reward"]:
        try:
            return read_table(path, wanted, decimal=decimal, labels=as_typed)
        except InputError as error:
            failures.append(error)
    raise next((each for each in failures if "has no column" not in str(each)), failures[0])


def from_table(
    table: Table,
    action: str | None = None,
    reward: str | None = None,
    propensity: str | None = None,
    context: Sequence[str] | None = None,
    tell: Tell = len,
) -> list[LoggedReward]:
    """Read outcomes from the named columns. By default the context is all others but row ids and
    timestamps."""
    frame = table.frame
    given = {"action": action, "reward": reward, "propensity": propensity}
    found = {
        role: column_of(table, named, _USUAL[role], role != "propensity") for role, named in given.items()
    }
    for note in table.notes:
        tell(note)
    rewards = _rewards(table, found["reward"], found["action"], tell)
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
    if context is None:
        cells = {str(name): _values(table, str(name)) for name in frame if name not in found.values()}
        if left_out := [name for name, values in cells.items() if _names_rows(name, values)]:
            tell(f"{table.source}: left out of the context, as ids or timestamps: {', '.join(left_out)}.")
        cells = {name: values for name, values in cells.items() if name not in left_out}
    else:
        names = [column_of(table, each, (), True) for each in context]
        cells = {name: _values(table, name) for name in names}
    actions = labels(table, found["action"])
    offered = list(dict.fromkeys(each for each in actions if each is not None))
    return [
        LoggedReward(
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


def _rewards(table: Table, name: str, action: str, tell: Tell) -> Any:
    """Return the rewards. An empty cell is 0 where only successes are filled in, and is otherwise NaN."""
    rewards = np.array(numeric(table, name))
    empty = np.isnan(rewards)
    decided = table.frame[action].notna().to_numpy()
    if (empty & decided).any() and reports_only_successes(rewards[~empty].tolist(), len(rewards)):
        tell(f"{table.source}: an empty '{name}' counts as 0, as only successes are filled in.")
        rewards[empty & decided] = 0
    if len(skipped := table.frame.index[np.isnan(rewards)]):
        tell(f"{table.source}: skipped {rows_named(list(skipped))}, with no '{name}'.")
    return rewards


def _names_rows(name: str, values: Sequence[Any]) -> bool:
    """Say whether a column only tells the rows apart, as a running number or seconds since 1970 do."""
    if _ROW_ID.fullmatch(name):
        return len(set(values)) == len(values)
    return bool(_TIME.fullmatch(name)) and all(
        isinstance(value, float) and not value < _EPOCH_2000 for value in values
    )


def column_of(table: Table, named: str | None, usual: Sequence[str], needed: bool) -> str:
    """Return the named column, or the first with a usual name. It is empty for one that is neither needed nor
    there.
    """
    names = list(map(str, table.frame))
    found = next(filter(None, (find_name(each, names) for each in ([named] if named else usual))), "")
    if not found and (named or needed):
        raise InputError(
            f"{table.source}: has no column '{named or usual[0]}'; {did_you_mean(named or usual[0], names)}"[
                :400
            ]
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
    """Return plain whole numbers as integers, and the rest as typed. Spellings that differ by case are
    one."""
    firsts: dict[str, Any] = {}
    texts = [None if pd.isna(cell) else str(cell).strip() for cell in table.frame[name]]
    if all(re.fullmatch(r"-?\d+\.0", text) for text in texts if text):
        texts = [text and text.removesuffix(".0") for text in texts]
    return [
        text
        and firsts.setdefault(
            text.casefold(), int(text) if re.fullmatch(r"0|-?[1-9]\d{0,17}", text) else text
        )
        for text in texts
    ]


def copy_into(
    store: Store, outcomes: Sequence[LoggedReward], actions: Sequence[str], is_bandit: bool, tell: Tell
) -> int:
    """Copy all the outcomes into a store, or none. They count in no stage's test."""
    if any(each.candidate for each in outcomes):
        actions = []
    elif not actions and is_bandit:
        # The log's actions will be offered as candidates, which it knows by their keys alone.
        outcomes = [replace(each, candidate=logged([each.action, {}], "candidate")) for each in outcomes]
    known = _actions_by_label(actions, {str(each.action) for each in outcomes})
    unknown = Counter(str(each.action) for each in outcomes if actions and str(each.action) not in known)
    if actions and not known:
        raise InputError("the log has no outcome of any of this decider's actions")
    if unknown:
        tell(
            f"{unknown.total():,} outcomes are of actions that this decider lacks: {', '.join(unknown):.300}."
        )
    marked = (dict(islice(vars(each).items(), _MARKED_FIELDS)) | {"offered": None} for each in outcomes)
    mark = digest(*(logged(fields, "context") for fields in marked))
    with store.writing():
        if not store.change(f"log {mark}", {}):
            return 0
        ordered = sorted(outcomes, key=lambda each: each.number)
        tokens = [
            f"log{digest(logged([each.context, each.action, each.reward], 'context'))}" for each in ordered
        ]
        new = _not_yet_copied(tokens, store.copied_tokens())
        if len(new) < len(ordered):
            tell(f"{len(ordered) - len(new):,} of these outcomes were learned by an earlier warm start.")
        for each, token in ((ordered[at], tokens[at]) for at in new):
            number = store.next_number()
            episode = each.episode and f"{mark} {each.episode}"
            action = known.get(str(each.action)) or logged(each.action, "action")
            chance = 1.0 if np.isnan(each.propensity) else each.propensity
            row = Row(logged(each.context, "context"), None, action, chance, "log", -1, episode=episode)
            store.log(number, token, row._replace(candidate=each.candidate, place=each.place))
            store.reward(number, token, each.reward, each.error, each.done, each.estimated)
    return len(new)


def _not_yet_copied(tokens: Sequence[str], copied: Sequence[str]) -> Sequence[int]:
    """Return the places of the rows that are new, in a log that may be an earlier one exported again."""
    if len(set(tokens)) == len(tokens):
        known = set(copied)
        return [at for at, token in enumerate(tokens) if token not in known]
    # Rows that are alike may well be different decisions, so only the whole of the earlier log counts.
    if sorted(tokens) == sorted(copied):
        return []
    if tokens[: len(copied)] == copied:
        return range(len(copied), len(tokens))
    return range(len(tokens) - len(copied) * (tokens[-len(copied) :] == copied))


def _actions_by_label(actions: Sequence[str], wanted: set[str]) -> dict[str, str]:
    """Find each label's action: the one spelt the same, or else the only one equal but for case or as a
    number."""
    spelt = {str(json.loads(each)): each for each in actions}
    found = {}
    for label in wanted:
        alike = [each for text, each in spelt.items() if _same_action(label, text, each)]
        if label in spelt or len(alike) == 1:
            found[label] = spelt.get(label) or alike[0]
    return found


def _same_action(label: str, text: str, action: str) -> bool:
    number = r"-?\d+(\.\d*)?"
    if re.fullmatch(number, action) and re.fullmatch(number, label):
        return float(action) == float(label)
    return label.casefold() == text.casefold()


def _values(table: Table, name: str) -> list[Any]:
    """Return a column as a context would hold it. Among numbers, a stray word such as #DIV/0! is a gap."""
    column = table.frame[name]
    flags = [{"true": True, "false": False}.get(str(cell).strip().casefold()) for cell in column]
    if sum(flag is not None for flag in flags) == column.notna().sum() > 0:
        return flags
    read = numbers(column, table.decimal)
    is_code = (
        not pd.api.types.is_numeric_dtype(column) and column.astype(str).str.fullmatch(r"\s*0\d+\s*").any()
    )
    if is_code or len(read.unread) >= np.isfinite(read.values).sum():
        return [label if label is None else str(label) for label in labels(table, name)]
    return list((read.values / (100 if read.unit == "%" else 1)).tolist())
