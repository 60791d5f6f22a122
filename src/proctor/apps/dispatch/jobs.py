"""A `Job` tells the dispatcher what a job of a pipeline needs."""

import math
from collections.abc import Hashable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

from proctor import InputError
from proctor.apps.dispatch.scheduling.queues import ANY_HOST
from proctor.extend import did_you_mean


@dataclass(frozen=True)
class Job:
    """A job's time grows with its `size`, such as bytes or rows, which is in one unit for each `kind`.

    It starts once the futures in `after` have results, and within the rate limit of its `host`. A node is
    quicker at it if the node has lately run a job with the same `cache_key`. Its `deadline` is in seconds
    from its submission.
    """

    kind: str
    size: float = 1.0
    _: KW_ONLY
    after: Future[Any] | Iterable[Future[Any]] = ()
    host: str | None = None
    cache_key: Hashable = None
    deadline: float | None = None

    def __post_init__(self) -> None:
        if not (_is_number(self.size) and 0 <= self.size < math.inf):
            raise InputError(f"a job's size must be zero or more, not {self.size!r}")
        if self.deadline is not None and not (
            _is_number(self.deadline) and not 1e9 < self.deadline < math.inf
        ):
            raise InputError(f"a job's deadline must be a number of seconds from now, not {self.deadline!r}")
        try:
            hash(self.cache_key)
        except TypeError:
            raise InputError("a job's cache_key must be hashable, such as a string or a tuple") from None
        earlier = tuple(self.after) if isinstance(self.after, Iterable) else (self.after,)
        if not all(isinstance(future, Future) for future in earlier):
            raise InputError("a job's `after` must be futures, such as `schedule` and `submit` return")
        object.__setattr__(self, "after", earlier)


def checked_limits(rate_limits: Mapping[str, float]) -> dict[str, float]:
    """Return the limits by host in lower case."""
    if not isinstance(rate_limits, Mapping):
        raise InputError("rate_limits must be a dict of jobs a second by host, as in {'*': 2}")
    limits: dict[str, float] = {}
    for host, rate in rate_limits.items():
        if not (_is_number(rate) and rate > 0):
            raise InputError(f"rate_limits: '{host}' needs a number of jobs a second above 0, not {rate!r}")
        name = str(host).casefold()
        limits[name] = min(float(rate), limits.get(name, math.inf))
    return limits


def limited_host(host: str | None, limits: Mapping[str, float]) -> str | None:
    """Return the host's name as the limits have it. One without a limit is refused, as it may be misspelt."""
    if host is None:
        return None
    name = str(host).casefold()
    if name not in limits and ANY_HOST not in limits:
        hint = f"; {did_you_mean(name, limits)}" if limits else ""
        raise InputError(f"rate_limits has neither the host '{host}' nor '{ANY_HOST}' for any other{hint}")
    return name


def futures_in(argument: Any) -> list[Future[Any]]:
    """Return the argument if it is a future, or the futures among its items if it is a list, tuple or
    dict."""
    if type(argument) is dict:
        argument = list(argument.values())
    items = argument if type(argument) in (list, tuple) else [argument]
    return [item for item in items if isinstance(item, Future)]


def with_results(argument: Any) -> Any:
    """Return the argument with results in place of the futures that `futures_in` finds."""
    if not futures_in(argument):
        return argument
    if type(argument) is dict:
        return {name: _result(item) for name, item in argument.items()}
    return _result(argument) if isinstance(argument, Future) else type(argument)(map(_result, argument))


def _result(item: Any) -> Any:
    return item.result(0) if isinstance(item, Future) else item


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal) and not math.isnan(value)
