"""This module defines a request with its right calls, and scores calls against those."""

import datetime
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from proctor.apps.planning.calls.steps import Source
from proctor.apps.planning.tools.catalogue import Tool

TODAY = datetime.date(2024, 5, 15)
"""Training reads every request as if it were made on this day."""


@dataclass(frozen=True)
class ResultOf:
    """This stands for the result of a tool, or for its field called `name`."""

    tool: str
    name: str | None = None


@dataclass(frozen=True)
class RightCall:
    """`arguments` maps a parameter's key to the values that are right, where None allows leaving it out.

    `at` is a character of the clause that asks for the call, if that is known. An `implied` call is a
    look-up.
    """

    tool: str
    arguments: Mapping[str, Sequence[Any]]
    at: int | None = None
    implied: bool = False


@dataclass(frozen=True, eq=False)
class Case:
    """A case is one problem. `unsupported` holds a character of each clause that no tool can serve."""

    request: str
    tools: Mapping[str, Tool] = field(repr=False)
    calls: Sequence[RightCall]
    unsupported: Sequence[int] = ()


def is_same(value: Any, right: Any) -> bool:
    """Compare values as BFCL does: text without regard to case, spaces or some marks, and numbers by
    value."""
    if isinstance(right, ResultOf):
        if not isinstance(value, Source) or value.tool.name != right.tool:
            return False
        return right.name is None or right.name == (value.result.name if value.result else value.wanted)
    if isinstance(right, list):
        return (
            isinstance(value, list | tuple) and len(value) == len(right) and all(map(is_same, value, right))
        )
    if isinstance(value, str) and isinstance(right, str):
        return _standard(value) == _standard(right)
    return bool(value == right) and isinstance(value, bool) == isinstance(right, bool)


def scores(calls: Sequence[tuple[str, Mapping[str, Any]]], right: Sequence[RightCall]) -> dict[str, float]:
    """Pair calls with the right ones, and return the F1 of whole calls, of their tools and of their
    arguments."""
    if not calls or not right:
        return dict.fromkeys(("calls", "tools", "arguments"), float(not calls and not right))
    same_tool = np.array([[name == each.tool for each in right] for name, _ in calls])
    shares = np.array([[_share_right(own, each) for each in right] for _, own in calls]) * same_tool
    pairs = linear_sum_assignment(same_tool + shares + (shares == 1), maximize=True)
    found = {"calls": shares[pairs] == 1, "tools": same_tool[pairs], "arguments": shares[pairs]}
    return {name: 2 * float(each.sum()) / (len(calls) + len(right)) for name, each in found.items()}


def _share_right(arguments: Mapping[str, Any], call: RightCall) -> float:
    keys = {*arguments, *(key for key, own in call.arguments.items() if None not in own and "$" not in key)}
    right = sum(
        key in arguments and any(is_same(arguments[key], each) for each in call.arguments.get(key, ()))
        for key in keys
    )
    return right / len(keys) if keys else 1.0


def _standard(text: str) -> str:
    return re.sub(r"[ ,./\-_*^]", "", text).lower().replace("'", '"')
