"""This module recognises keys that a plan's author would expect to act, and that Proctor would ignore."""

from collections.abc import Collection
from difflib import get_close_matches

from proctor.graphs.effects import words_of

_FILLERS = frozenset(
    {"all", "by", "for", "from", "id", "ids", "is", "list", "max", "must", "of", "on", "only", "run", "runs"}
    | {"start", "task", "tasks", "to", "tool", "call"}
)
_ORDER = (
    "after await awaits before blocked blocker blockers blocks dep depend dependencies dependency dependent "
    "dependents depends deps downstream edges following follows links need needs next onsuccess order "
    "parallel parents precedes predecessor predecessors prereq prereqs prerequisite prerequisites prev "
    "previous require required requires seq sequence sequential serial stage stages successor successors "
    "then triggers upstream wait waits"
)
_ARGUMENTS = (
    "arg args argument body defaults dryrun env input inputs kwargs options opts param parameter parameters "
    "params payload variables vars with"
)
_RIGHT_KEYS = {
    "depends_on": _ORDER,
    "arguments": _ARGUMENTS,
    "parent": "children group steps substeps subtasks tasks",
    "tool": "call cmd command fn func function run toolname uses",
    "seconds": "duration",
    "timeout": "timelimit timeout timeoutminutes timeoutms timeouts timeoutsec timeoutseconds timeoutsecs",
    "retries": "attempts retries retry retrycount retrypolicy tries",
    "fallbacks": "alternatives fallback fallbacks",
}
_MEANT = {key: right for right, keys in _RIGHT_KEYS.items() for key in keys.split()}
_CONDITION_WORDS = frozenset(
    {"if", "when", "unless", "until", "while", "condition", "conditions", "conditional", "precondition"}
    | {"preconditions", "skip", "approval", "confirm", "confirmation", "foreach", "loop"}
)
_CONDITIONS = frozenset(
    {"active", "cond", "continueerror", "delay", "disable", "disabled", "each", "else", "enabled", "gate"}
    | {"guard", "manual", "map", "matrix", "onerror", "onfail", "onfailure", "onlyif", "repeat", "runif"}
    | {"triggerrule", "withitems"}
)
_NOT_SUGGESTED = frozenset({"questions"})
"""A key of one's own may be spelled much like these, as `question` is."""
_AT_A_TIME = frozenset({"concurrency", "limits", "workers"})


def objection_to(key: str, fields: Collection[str], task_fields: Collection[str]) -> str | None:
    """Say why a task or a plan with these `fields` may not have this key, or return None if it may."""
    words = words_of(key)
    spellings = ["".join(words), "".join(word for word in words if word not in _FILLERS)]
    if _CONDITION_WORDS.intersection(words) or _CONDITIONS.intersection(spellings):
        return (
            f"has the key '{key}', which would be ignored, so the work would be done regardless; a task's "
            "condition goes in its 'when', and the list that it goes through in its 'for_each'"
        )
    if _AT_A_TIME.intersection(spellings):
        return f"has the key '{key}', which would be ignored; give workers or limits when the plan is run"
    meant = next((_MEANT[each] for each in spellings if each in _MEANT), None)
    if "tasks" in fields and meant in ("parent", "tool", "seconds"):
        meant = "tasks" if meant == "parent" else None
    meant = meant or next(iter(get_close_matches(key.lower(), set(fields) - _NOT_SUGGESTED, 1, 0.8)), None)
    if meant is None:
        return None
    where = ", in each task" if meant not in fields and meant in task_fields else ""
    return f"has the key '{key}'; did you mean '{meant}'{where}?"
