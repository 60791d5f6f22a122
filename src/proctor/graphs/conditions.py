"""This module checks and evaluates the condition in a task's `when`."""

import operator
from collections.abc import Callable, Mapping, Sized
from typing import Any

from proctor.graphs.result_paths import opened

_ORDERINGS = {"above": operator.gt, "below": operator.lt, "at_least": operator.ge, "at_most": operator.le}
TESTS = ("equals", "not_equals", "contains", "empty", *_ORDERINGS)
_BOOLS = {"true": True, "yes": True, "false": False, "no": False}
_FORM = f"write it as {{value: ${{ID.key}}, TEST: ...}}, where TEST is one of {', '.join(TESTS)}"


def objection_to_condition(condition: Any) -> str | None:
    """Say what is wrong with the form of a condition, or of a list of them, or return None."""
    for each in condition if isinstance(condition, list) and condition else [condition]:
        is_reference = isinstance(each, str) and each.startswith("${") and each.find("}") == len(each) - 1
        tests = (
            each.keys() - {"value"} if isinstance(each, Mapping) and "${" in str(each.get("value")) else set()
        )
        if not (is_reference or isinstance(each, bool) or (tests and tests <= set(TESTS))):
            return f"has a 'when' that is not a condition on a result; {_FORM}"
    return None


def holds(condition: Any, resolve: Callable[[Any], Any]) -> bool:
    """Evaluate a condition. One that cannot be decided, as when text is compared with a number, is an
    error."""
    if isinstance(condition, list):
        return all(holds(each, resolve) for each in condition)
    if not isinstance(condition, Mapping):
        return _truth(resolve(condition))
    value = opened(resolve(condition["value"]))
    return all(_passes(value, test, resolve(other)) for test, other in condition.items() if test != "value")


def _passes(value: Any, test: str, other: Any) -> bool:
    if test == "empty":
        return (value is None or (isinstance(value, Sized) and not len(value))) == _truth(other)
    if test == "contains":
        if isinstance(value, str):
            return str(other).casefold() in value.casefold()
        return any(_equal(item, other) for item in value)
    if test in _ORDERINGS:
        size = len(value) if isinstance(value, list | tuple) else value
        try:
            return bool(_ORDERINGS[test](float(size), float(other)))
        except (TypeError, ValueError):
            raise ValueError(
                f"the condition compares {value!r:.60} with {other!r:.60}, and needs numbers"
            ) from None
    if isinstance(value, Mapping | list | tuple) and type(value) is not type(other):
        raise ValueError(f"the condition compares {other!r:.60} with a whole {type(value).__name__}")
    return _equal(value, other) == (test == "equals")


def _equal(value: Any, other: Any) -> bool:
    """Compare values as people mean them: text in any letter case, and a number with its digits."""
    if isinstance(value, bool) or isinstance(other, bool):
        return _truth(value) == _truth(other)
    return bool(value == other) or str(value).casefold() == str(other).casefold()


def _truth(value: Any) -> bool:
    if (word := str(value).strip().lower()) not in _BOOLS:
        raise ValueError(f"the condition needs true or false, and has {value!r:.60}")
    return _BOOLS[word]
