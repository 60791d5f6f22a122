"""This module decides whether a tool may write, and whether a failed call may still have taken effect."""

import functools
import inspect
import re
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any, Literal, TypeVar, cast

Effect = Literal["read_only", "idempotent", "writes"]
"""A tool only reads, or writes so that a repeated call changes nothing more, or writes on every call."""
Function = TypeVar("Function", bound=Callable[..., Any])

REPEATABLE = ("read_only", "idempotent")
_MARK = "__proctor_effect__"


def _set_of(words: str) -> frozenset[str]:
    return frozenset(words.split())


_LOOK_UP_VERBS = _set_of(
    "get find describe retrieve search lookup look fetch read view inspect browse preview forecast is has"
)
_AFTER_A_PREFIX = _set_of("get find describe retrieve")
"""These are never nouns, so a word before one is a namespace, as in `jira_get_issue`."""
_LISTING_VERBS = _set_of("list count query")
"""These look up only a plural: compare `count_votes` with `count_vote`."""
_INFORMATION = _set_of(
    "all availability balance children count data detail details dir directory health history info "
    "information inventory list people policy price status stock summary weather"
)
"""A name that ends in one of these asks about something, as `check_status` and `get_refund_status` do."""
_GRANTED = _set_of(
    "access allocation appointment approval booking cab certificate charge claim code consent coupon "
    "credential credentials credit debit discount invitation invite key keys lease license licence loan lock "
    "nonce otp password payment payout permission permit purchase reimbursement refund refunds replacement "
    "reservation reward ride session signature slot subscription taxi token tokens transfer upgrade voucher"
)
"""To get one of these may be to have it issued."""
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
"""These write when they lead a name. After a look-up verb they are nouns, as in `get_commit`."""
_NOT_PLAIN = re.compile(
    r"\b(and|or|then|as|sql|mutation|exec|new|next|fresh|another|unique|rid|aloud|back|sale)\b"
    r"|\bcheck (in|out|off)\b|^query$|^list .* (on|to)\b|\bget (\w+ )?(\w{3,}ed|paid|sent|done)$"
)
"""This matches the name of a tool that does a second thing, runs what it is given, or has something made."""
_PREPOSITIONS = _set_of("about at by for from in of on per to with")
_INTERRUPTED = re.compile(
    r"time.?out|timed out|deadline|reset|abort|broken.?pipe|closed|lost|dropped|incomplete"
    r"|connect|refused|unreachable|gaierror|cancel|protocol|decode|ReadError|WriteError|KeyError|IndexError"
    r"|AttributeError|\b5\d\d\b",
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
    """Return the effect that a decorator gave a function, or the function inside a partial, if any did."""
    while not hasattr(function, _MARK) and isinstance(function, functools.partial):
        function = function.func
    return most_cautious(getattr(function, _MARK, None))


def most_cautious(*marks: object) -> Effect | None:
    """Return the mark that allows the least, or None if there are no marks."""
    order: tuple[Effect, ...] = ("writes", "idempotent", "read_only")
    return next((effect for effect in order if effect in marks), None)


def words_of(name: str) -> list[str]:
    """Split a name in any spelling, such as `getUser`, `get-user` or `GET_USER`, into lower-case words."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+", name)]


def effect_of_name(name: str) -> Effect | None:
    """Return the effect that a tool's name plainly states, or None if the name leaves room for doubt."""
    words = words_of(name)
    verbs = _LOOK_UP_VERBS | _LISTING_VERBS | {"check", "show"}
    if _WRITES.intersection(words) or _LEADING_WRITES.intersection(
        takewhile(lambda word: word not in verbs, words)
    ):
        return "writes"
    unqualified = words_of(re.split(r"[./:]|__", name)[-1])
    return "read_only" if _is_look_up(unqualified) and not _NOT_PLAIN.search(" ".join(unqualified)) else None


def _is_look_up(words: list[str]) -> bool:
    if len(words) == 2 and (words[1] == "lookup" or words == ["web", "search"]):
        return True
    start = next((place for place, word in enumerate(words[:-1]) if word in _AFTER_A_PREFIX), 0)
    verb, *rest = words[start:] or [""]
    nouns = list(takewhile(lambda word: word not in _PREPOSITIONS, rest))
    noun = next((word for word in reversed(nouns) if not word.isdigit()), "")
    if verb in ("check", "show"):
        return noun in _INFORMATION
    if verb in _LISTING_VERBS:
        return not rest or noun in _INFORMATION or (noun.endswith("s") and not noun.endswith("ss"))
    return verb in _LOOK_UP_VERBS and not (verb in ("get", "fetch", "retrieve") and noun in _GRANTED)


def description_belies_name(name: str, description: str) -> bool:
    """Tell whether a tool is named as a look-up but described as writing, as in "and deletes it"."""
    if effect_of_name(name) != "read_only":
        return False
    verbs = re.findall(r"(?:^|[.;]|\b(?:and|then|also|will))\s*\b([a-z]+)\b", description.lower())
    stems = {verb.removesuffix(ending) for verb in verbs for ending in ("", "s", "es")}
    if stems & _WRITES:
        return True
    on_its_object = re.findall(r"\b([a-z]+?)s? (?:it|them)\b", description.lower())
    return bool(_LEADING_WRITES.intersection(on_its_object))


def was_interrupted(error: BaseException) -> bool:
    """Tell whether a connection failed or a reply was unreadable, so that the call's effect is unknown."""
    return any(_INTERRUPTED.search(f"{type(each).__name__} {each}") for each in _with_causes(error))


def _with_causes(error: BaseException) -> Iterator[BaseException]:
    seen = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        yield cause
        cause = cause.__cause__ or cause.__context__


def _marked(function: Function, effect: Effect) -> Function:
    """Put the mark on a wrapper, because a bound method cannot take one and a function may be shared."""

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    def called(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    wrapper = functools.wraps(function)(awaited if inspect.iscoroutinefunction(function) else called)
    setattr(wrapper, _MARK, effect)
    return cast(Function, wrapper)
