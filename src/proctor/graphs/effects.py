"""Whether a tool may write, and whether a call that failed may still have taken effect."""

import asyncio
import functools
import inspect
import re
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeVar, cast

Effect = Literal["read_only", "idempotent", "writes"]
"""A tool only looks things up; or it writes, and a repeated call does no more than one; or it writes."""
Function = TypeVar("Function", bound=Callable[..., Any])

REPEATABLE = ("read_only", "idempotent")
_MARK = "__proctor_effect__"


def _set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


_LOOK_UPS = _set_of("get search find lookup fetch retrieve describe")
_LEADING_LOOK_UPS = _set_of(
    "list read show view look count check query inspect browse preview forecast is has"
)
"""At the end of a name these can be nouns, as in `shuffle_list`."""
_WRITES = _set_of(
    "activate add append apply approve assign buy cancel clear create deactivate delete destroy disable "
    "drop edit enable erase execute grant increment insert kill modify move overwrite pay pop prune publish "
    "purge put reject remove rename replace reserve reset restart restore revoke save send submit subscribe "
    "terminate truncate unlock unsubscribe update upload upsert wipe withdraw write"
)
_LEADING_WRITES = _set_of(
    "archive bill book charge claim close commit deploy email install invite lock mark merge notify place "
    "post purchase push refund release schedule set ship start stop sync transfer "
    "debit make migrate process provision register"
)
"""After a verb that looks things up these are nouns, as in `get_commit`."""
_NOT_PLAIN = _set_of("and or then sql mutation exec")
"""The name of a tool that does a second thing, or that runs whatever it is given, holds one of these."""
_NOT_PLAIN_PHRASE = re.compile(r"\bcheck (in|out|off)\b|\bquery( db| database|$)")

_NEVER_SENT = _set_of(
    "NoEffect ConnectionRefusedError gaierror ConnectError ConnectTimeout ConnectTimeoutError PoolTimeout "
    "NewConnectionError ClientConnectorError"
)
_INTERRUPTED = re.compile(
    r"time.?out|timed out|deadline|reset|abort|broken.?pipe|disconnect|closed|lost|dropped|incomplete"
    r"|cancel|protocol|decode|ReadError|WriteError|KeyError|IndexError|AttributeError|\b5\d\d\b",
    re.IGNORECASE,
)


class NoEffect(Exception):
    """A tool raises this to say that its call failed before it changed anything, so it may be tried again."""


def read_only(function: Function) -> Function:
    """Mark a tool as one that changes nothing. It needs no approval, and may be called again."""
    return _marked(function, "read_only")


def idempotent(function: Function) -> Function:
    """Mark a tool as one that writes, and that does no more when it is called twice than once."""
    return _marked(function, "idempotent")


def writes(function: Function) -> Function:
    """Mark a tool as one that writes, whatever its name suggests."""
    return _marked(function, "writes")


def mark_of(function: Callable[..., Any]) -> Effect | None:
    while not hasattr(function, _MARK) and isinstance(function, functools.partial):
        function = function.func
    return most_cautious(getattr(function, _MARK, None))


def most_cautious(*marks: object) -> Effect | None:
    """Where marks disagree, the one that allows the least holds."""
    order: tuple[Effect, ...] = ("writes", "idempotent", "read_only")
    return next((effect for effect in order if effect in marks), None)


def words_of(name: str) -> list[str]:
    """The words of a name in any spelling, such as `getUser`, `get-user` or `GET_USER`."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+", name)]


def effect_of_name(name: str) -> Effect | None:
    """What a tool's name plainly says that it does, or None if that is not plain."""
    words = words_of(name)
    if _WRITES.intersection(words):
        return "writes"
    for place, word in enumerate(words):
        if word in _LEADING_WRITES:
            return "writes"
        is_verb = place == 0 or place < len(words) - 1
        if word in _LOOK_UPS or (word in _LEADING_LOOK_UPS and is_verb):
            doubtful = _NOT_PLAIN.intersection(words) or _NOT_PLAIN_PHRASE.search(" ".join(words))
            return None if doubtful else "read_only"
    return None


def describes_writing(description: str) -> bool:
    """Whether a clause of a tool's description begins with a verb that writes, as in "and deletes it"."""
    verbs = re.findall(r"(?:^|[.;]|\b(?:and|then|also|will))\s*\b([a-z]+)\b", description.lower())
    stems = {verb.removesuffix(ending) for verb in verbs for ending in ("", "s", "es")}
    if stems & _WRITES:
        return True
    on_its_object = re.findall(r"\b([a-z]+?)s? (?:it|them)\b", description.lower())
    return bool(_LEADING_WRITES.intersection(on_its_object))


def had_no_effect(error: BaseException) -> bool:
    """Whether the error shows that the call changed nothing: the tool says so, or it never connected."""
    if isinstance(error, NoEffect):
        return True
    # Clients wrap the socket's own error. Only they know whether a timeout came while connecting.
    *_, first = _with_causes(error)
    if isinstance(first, TimeoutError | asyncio.CancelledError):
        first = error
    return any(kind.__name__ in _NEVER_SENT for kind in type(first).__mro__)


def was_interrupted(error: BaseException) -> bool:
    """Whether a call broke off or its reply could not be read, so that the tool itself cannot know."""
    return any(_INTERRUPTED.search(f"{type(each).__name__} {each}") for each in _with_causes(error))


def _with_causes(error: BaseException) -> Iterator[BaseException]:
    seen = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        yield cause
        cause = cause.__cause__ or cause.__context__


def _marked(function: Function, effect: Effect) -> Function:
    """The mark goes on a wrapper, because a bound method takes none and a function may be shared."""

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    def called(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    wrapper = functools.wraps(function)(awaited if inspect.iscoroutinefunction(function) else called)
    setattr(wrapper, _MARK, effect)
    return cast(Function, wrapper)
