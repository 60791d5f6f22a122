"""This module defines requests, the modules that serve them, and the registry that holds the modules."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence, Set, Sized
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from proctor import InputError
from proctor.extend import did_you_mean

MAX_MODULES = 256
MAX_NEEDS = 16
MAX_PARTS = 32
_DEEPEST = 12


@dataclass(frozen=True)
class Request:
    """A request's `needs` are capabilities, in the order in which its payload goes through them.

    After `deadline` seconds an answer is of no use, and the request fails.
    """

    payload: Any
    needs: Sequence[str]
    deadline: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "needs", names(self.needs))
        if not 0 < len(self.needs) <= MAX_NEEDS:
            raise InputError(f"a request needs 1 to {MAX_NEEDS} capabilities, not {len(self.needs)}")
        if self.deadline is not None and not (
            isinstance(self.deadline, Real) and 0 < self.deadline < math.inf
        ):
            raise InputError(f"a deadline is a number of seconds above zero, not {self.deadline!r:.60}")


@dataclass(frozen=True)
class Module:
    """A module is called with a value. One with several capabilities is also told which are wanted."""

    name: str
    call: Callable[..., Any]
    capabilities: tuple[str, ...]
    timeout: float | None
    cost: float

    def arguments(self, value: Any, needs: tuple[str, ...]) -> tuple[Any, ...]:
        return (value, needs) if len(self.capabilities) > 1 else (value,)


def names(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def identity_of(payload: Any, depth: int = 0) -> str:
    """Return text that is the same for equal payloads, in every process and for any order of keys."""
    if depth > _DEEPEST:
        return "..."
    inner = partial(identity_of, depth=depth + 1)
    if payload is None or isinstance(payload, str | bytes | bytearray | int | float | complex):
        return repr(payload)
    if isinstance(payload, Mapping):
        return f"{{{', '.join(sorted(map(inner, payload.items())))}}}"
    if isinstance(payload, Set):
        return f"{{{', '.join(sorted(map(inner, payload)))}}}"
    if isinstance(payload, Sequence):
        return f"[{', '.join(map(inner, payload))}]"
    if isinstance(payload, np.ndarray | np.generic):
        return inner(payload.tolist())
    if hasattr(payload, "__array__"):
        return inner([list(getattr(payload, "columns", ())), np.asarray(payload)])
    if hasattr(payload, "__qualname__"):
        return str(payload.__qualname__)
    # An object's repr may hold its address or leave parts out, so read the state that a copy would get.
    try:
        return inner(payload.__reduce_ex__(2)[1:3])
    except TypeError:
        raise InputError(
            f"a payload that holds a {type(payload).__name__} cannot be told from its copies, so it cannot "
            "be kept out of the exam; give its content instead"
        ) from None


def size_of(request: Request) -> Sequence[float]:
    return [math.log1p(len(request.payload)) if isinstance(request.payload, Sized) else 0.0]


@dataclass
class Registry:
    """The registry holds the modules, and the user's functions that check, describe and split a request."""

    check: Callable[[Request, Any], bool] | None
    features: Callable[[Request], Sequence[float]]
    split: Callable[[Any], Sequence[Any]] | None
    merge: Callable[[list[Any]], Any] | None
    patience: float
    error_cost: float
    modules: dict[str, Module] = field(default_factory=dict)

    @property
    def capabilities(self) -> list[str]:
        return list(dict.fromkeys(name for module in self.modules.values() for name in module.capabilities))

    @property
    def module_key(self) -> str:
        """Return the action key for choosing a module. It is saved with an agent, and names the modules."""
        return f"module of {', '.join(sorted(self.modules))}"

    def capable(self, needs: Sequence[str]) -> list[str]:
        """Return the modules that have all of these capabilities."""
        return [name for name, module in self.modules.items() if set(needs) <= set(module.capabilities)]

    def validate(self, request: Request) -> None:
        if not isinstance(request, Request):
            raise InputError(f"{request!r:.60} is not a Request(payload, needs)")
        if lacking := [need for need in request.needs if not self.capable([need])]:
            raise InputError(f"no module can '{lacking[0]}'; {did_you_mean(lacking[0], self.capabilities)}")

    def parts(self, request: Request) -> Sequence[Any]:
        """Split a request's payload into parts. The result is empty if it cannot be split."""
        parts = () if self.split is None else list(self.split(request.payload))
        if len(parts) > MAX_PARTS:
            raise InputError(f"split made {len(parts):,} parts, and the limit is {MAX_PARTS}")
        return parts if len(parts) > 1 else ()

    def fault_in(self, request: Request, result: Any) -> str | None:
        """Say why a result does not pass the user's check, or return None. If the check raises, it does
        not."""
        try:
            verdict = self.check is None or self.check(request, result)
            if not inspect.iscoroutine(verdict):
                return None if verdict else "the result failed the check"
        except Exception as error:
            return f"the check raised {type(error).__name__}: {error}"
        verdict.close()
        raise InputError("check should be a plain function, not an async one")

    def reward(self, success: bool, seconds: float, calls: Sequence[tuple[str, bool | None]]) -> float:
        """Return a route's reward. `calls` pairs each module that was called with whether it failed."""
        charges = sum(self.modules[name].cost + self.error_cost * bool(failed) for name, failed in calls)
        return success - seconds / (seconds + self.patience) - charges


Alarms = Mapping[str, float]
"""An alarm counts a module's errors since it last answered, and decays with each request."""
