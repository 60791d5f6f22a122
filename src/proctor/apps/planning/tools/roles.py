"""This module tells from names and descriptions what a tool is for, and what each of its fields stands
for."""

import re
from functools import lru_cache

from proctor.apps.planning.language.clauses import stems, words
from proctor.apps.planning.language.words import ACTING_VERBS, READING_VERBS
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.json_schema import ITEM, Field
from proctor.extend.plans import effect_of_name

_HANDLES = {
    "id": "id",
    "ids": "id",
    "uuid": "id",
    "key": "id",
    "number": "id",
    "identifier": "id",
    "ref": "id",
}
_HANDLES |= {"uri": "uri", "uris": "uri", "url": "url", "link": "url", "email": "email", "token": "token"}
_GENERIC = frozenset(stems("item result data value list object unique simplified response full paging entry"))
_GENERIC |= frozenset(stems(" ".join([*_HANDLES, *READING_VERBS, "create add new name current"])))
_OF = re.compile(
    r"\b(?:of|for|identifies|identifying)\s+(?:the|an?)\s+(\w+(?: \w+)?)|(\w+)(?:'s)? (?:id|uri|key)s?\b",
    re.I,
)
_TEXTS = frozenset(stems("body text message comment content note description summary subject title"))


def is_known_to_write(tool: Tool) -> bool:
    return (tool.effect or effect_of_name(tool.name)) in ("writes", "idempotent")


@lru_cache(50_000)
def only_answers(tool: Tool) -> bool:
    """Tell whether a tool is marked, named or described as one that answers a question and does no more.

    This decides only which tools a question may lead to. Approval goes by the executor's stricter rule.
    """
    if tool.effect or effect_of_name(tool.name):
        return not is_known_to_write(tool)
    forms = [
        form for word in words(tool.description)[:6] for form in (word, word[:-1], word[:-2], f"{word[:-3]}y")
    ]
    verb = next((each for each in forms if each in READING_VERBS | ACTING_VERBS), None)
    if verb in ("perform", "run", "generate", "fit", "plot", "test"):
        return bool(
            re.search(r"\b(analys|calculat|test\b|regression|statistic|random|plot|chart)", tool.description)
        )
    named = words(tool.name)
    return (
        verb in READING_VERBS
        if verb
        else bool(READING_VERBS.intersection(named)) and named[0] not in ACTING_VERBS
    )


@lru_cache(100_000)
def handle_of(field: Field) -> str:
    """Return the kind of handle that a field is, such as `id` or `email`, or nothing if it is plain data."""
    last = next(reversed(words(field.name)), "")
    if last in _HANDLES and not (last == "number" and re.search("phone|page|^number", field.name.lower())):
        return _HANDLES[last]
    if field.format in _HANDLES or re.search(r"email address", field.description, re.IGNORECASE):
        return _HANDLES.get(field.format, "email")
    return "id" if re.search(r"^(?:\w+ ){0,3}(?:id|identifier)s?\b", field.description, re.IGNORECASE) else ""


def is_free_text(field: Field) -> bool:
    return field.type in ("string", "") and not field.choices and bool(_TEXTS.intersection(stems(field.name)))


def nouns_of(name: str) -> frozenset[str]:
    return frozenset(stems(name)) - _GENERIC


@lru_cache(100_000)
def entity_of(tool: Tool, field: Field) -> frozenset[str]:
    """Return the stems that name the thing which a field belongs to, such as `album` for an album's id."""
    holders = [each for each in reversed(field.path[:-1]) if each != ITEM]
    described = _OF.search(re.sub(r"\]\([^)]*\)|[\[\]]", "", field.description))
    names = [field.name, *holders[:1], field.owner, *holders[1:2]]
    if described and (
        nouns := nouns_of(described[1] or described[2]) & frozenset(stems(f"{tool.name} {tool.description}"))
    ):
        names.append(" ".join(nouns))
    return next((nouns for name in names if (nouns := nouns_of(name))), nouns_of(tool.name))
