"""A `Job` tells the dispatcher what a job of a pipeline needs."""

import math
import re
from collections.abc import Hashable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

from proctor import InputError
from proctor.apps.dispatch.scheduling.queues import ANY_HOST
from proctor.extend import did_you_mean

_URL = re.compile(r"\w+://(?:[^/?#@]*@)?([^/?#]+)(.*)", re.DOTALL)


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
        name = _host_name(host)
        limits[name] = min(float(rate), limits.get(name, math.inf))
    return limits


def limited_host(host: str | None, limits: Mapping[str, float]) -> str | None:
    """Return the host's name as the limits have it. One without a limit is refused, as it may be misspelt."""
    if host is None:
        return None
    name = _host_name(host)
    if name not in limits and (address := _URL.fullmatch(name)):
        name = address[1]
    if name not in limits:
        patterns = (each for each in limits if each.startswith("*.") and name.endswith(each[1:]))
        name = max(patterns, key=len, default=name)
    if name not in limits and ANY_HOST not in limits:
        hint = f"; {did_you_mean(name, limits)}" if limits else ""
        raise InputError(f"rate_limits has neither the host '{name}' nor '{ANY_HOST}' for any other{hint}")
    return name


def _host_name(host: str) -> str:
    """Return the name in lower case. That of a URL without a path is its host."""
    name = str(host).casefold()
    return address[1] if (address := _URL.fullmatch(name)) and address[2] in ("", "/") else name


def _is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal) and not math.isnan(value)
