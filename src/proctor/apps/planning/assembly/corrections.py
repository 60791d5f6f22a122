"""This module applies a correction at once, to the request that was corrected and to its paraphrases."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from proctor.apps.planning.calls.reading import Reading
from proctor.apps.planning.calls.steps import Draft, overlaps
from proctor.apps.planning.language import embeddings
from proctor.apps.planning.language.clauses import stem, stems, verb_kinds
from proctor.apps.planning.language.mentions import Mention
from proctor.apps.planning.tools.roles import nouns_of, only_answers
from proctor.extend.plans import Plan

_ALIKE = 0.55
_CLOSE = 0.7
_CANDIDATES = 3
_OPPOSING = ("un", "de", "dis", "re", "en")
Read = Callable[[str], tuple[Reading, Draft]]


class Corrections:
    """This holds the last correction of each request. `read` gives the planner's own reading of a request."""

    def __init__(self, read: Read) -> None:
        self._read = read
        self._plans: dict[str, Plan] = {}

    def add(self, correction: Plan) -> None:
        if stems(correction.request):
            self._plans[_plain(correction.request)] = correction

    def find(self, request: str) -> Plan | None:
        """Return this request's correction, or that of one which means the same, with this request's
        values."""
        if not self._plans or _plain(request) in self._plans:
            return self._plans.get(_plain(request))
        reading, draft = self._read(request)
        if reading.tool_index.vectors is None:
            return None
        plans = list(self._plans.values())
        likeness = (
            embeddings.encode_cached([each.request for each in plans])
            @ embeddings.encode([reading.request])[0]
        )
        for at in likeness.argsort()[::-1][:_CANDIDATES]:
            theirs, their_draft = self._read(plans[at].request)
            replacements = _replacements(theirs, their_draft, reading, draft, plans[at])
            acts = not all(
                only_answers(reading.tool_index.catalogue[task.tool or ""]) for task in plans[at].leaves
            )
            if replacements is None or (acts and _moods(theirs) != _moods(reading)):
                continue
            # "Issues and pull requests" is not corrected into a request for the pull requests alone.
            added = {task.tool or "" for task in plans[at].leaves} - {each.tool.name for each in draft.steps}
            named = [nouns_of(name) for name in added]
            is_less = any(own.intersection(theirs.stems) and own.isdisjoint(reading.stems) for own in named)
            if not (is_less and len(added) < len(plans[at].leaves)) and _mean_the_same(
                theirs, their_draft, reading, draft
            ):
                record = plans[at].record()
                for task in record["tasks"]:
                    task["arguments"] = _replaced(task.get("arguments", {}), replacements)
                    task["title"] = task["title"] if not replacements else ""
                return Plan.of(record)
        return None


def _plain(request: str) -> str:
    return " ".join(request.split()).rstrip(".!")


def _moods(reading: Reading) -> set[str]:
    return {each.mood for each in reading.segments if each.verb}


def _mean_the_same(theirs: Reading, their_draft: Draft, ours: Reading, draft: Draft) -> bool:
    """Two requests mean the same if they are alike, in the same moods, and ask for the same kinds of
    action."""

    def guards(reading: Reading) -> list[tuple[str, str]]:
        return [
            (each.mood, each.hedge) if each.mood != "condition" else (each.mood, each.text)
            for each in reading.segments
            if each.hedge or each.mood in ("negation", "condition")
        ]

    verbs = [[each.verb for each in own.segments if each.mood == "command"] for own in (theirs, ours)]
    if guards(theirs) != guards(ours) or len(verbs[0]) != len(verbs[1]):
        return False
    if any(_oppose(*pair) for pair in zip(*verbs, strict=True)):
        return False
    first, second = embeddings.encode([_without_values(each) for each in (theirs, ours)])
    tools = [[step.tool.name for step in own.steps if not step.consumer] for own in (their_draft, draft)]
    # A value that only the new request gives, such as "closed" or "urgent", would be lost.
    said = {*theirs.stems}
    plain = [each for step in draft.steps for each in step.mentions if each.kind in ("choice", "boolean")]
    if any(ours.stems[ours.word_at(each.start)] not in said for each in plain if not each.derived):
        return False
    if tools[0] == tools[1]:
        pairs = zip(their_draft.steps, draft.steps, strict=False)
        if any(
            len(own) > max(1, len(old.picks.get(key, ())))
            for old, new in pairs
            for key, own in new.picks.items()
        ):
            return False
        return float(first @ second) >= (_ALIKE if tools[0] else _CLOSE)
    # The policy may stumble on one wording and not on the other, but it must not see two different things.
    has_same_verbs = all(
        stem(one) == stem(other) or _kinds(one) & _kinds(other) for one, other in zip(*verbs, strict=True)
    )
    nouns = [
        {*stems(_without_values(own))} - {*stems(" ".join(each.verb for each in own.segments))}
        for own in (theirs, ours)
    ]
    return float(first @ second) >= _CLOSE and has_same_verbs and (not all(tools) or nouns[0] == nouns[1])


def _kinds(verb: str) -> set[int]:
    return {at for at, flag in enumerate(verb_kinds(verb)) if flag}


def _oppose(one: str, other: str) -> bool:
    roots = [{verb.removeprefix(each) for each in ("", *_OPPOSING)} for verb in (one, other)]
    differ_in_kind = _kinds(one) and _kinds(other) and not _kinds(one) & _kinds(other)
    return one != other and bool(roots[0] & roots[1] or differ_in_kind)


def _values(reading: Reading) -> list[Mention]:
    """Return the salient mentions that lie inside no other, in order."""
    found: list[Mention] = []
    for each in sorted(reading.salient, key=lambda each: (each.start - each.end, each.kind != "number")):
        found += [each] * (each.kind != "numbers" and not overlaps(each, found))
    return sorted(found, key=lambda each: each.start)


def _without_values(reading: Reading) -> str:
    text = reading.request
    for each in reversed(_values(reading)):
        text = text[: each.start] + text[each.end :]
    return " ".join(re.findall(r"\w+", text)) or reading.request


def _spelled(mention: Mention) -> str:
    return mention.value.isoformat() if hasattr(mention.value, "isoformat") else str(mention.value)


def _replacements(
    theirs: Reading, their_draft: Draft, ours: Reading, draft: Draft, plan: Plan
) -> dict[str, str] | None:
    """Map each value of the corrected request to its counterpart, or return None if they do not pair up."""
    old, new = ({_spelled(each): each.kind for each in _values(own)} for own in (theirs, ours))
    gone = [each for each in old if each not in new]
    come = [each for each in new if each not in old]
    if [old[each] for each in gone] != [new[each] for each in come]:
        return None
    found = dict(zip(gone, come, strict=True))
    for step, other in zip(their_draft.steps, draft.steps, strict=False):
        for key, own in step.picks.items():
            for before, after in zip(own, other.picks.get(key, ()), strict=False):
                if isinstance(before, Mention) and isinstance(after, Mention) and not before.derived:
                    found |= {str(before.value): str(after.value)} if not _states(ours, before.value) else {}
    literals = _literals([task.arguments for task in plan.leaves])
    is_stale = any(
        _states(theirs, each) and not _states(ours, each) and str(each) not in found for each in literals
    )
    is_embedded = any(
        each != str(literal) and re.search(rf"(?<![\w{{]){re.escape(each)}\b", str(literal))
        for each in gone
        for literal in literals
    )
    return None if is_stale or is_embedded else found


def _states(reading: Reading, value: Any) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(str(value))}(?!\w)", reading.request, re.IGNORECASE))


def _literals(value: Any) -> list[Any]:
    if isinstance(value, Mapping | list):
        return [
            leaf
            for each in (value.values() if isinstance(value, Mapping) else value)
            for leaf in _literals(each)
        ]
    return [value]


def _replaced(value: Any, replacements: Mapping[str, str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _replaced(each, replacements) for key, each in value.items()}
    if isinstance(value, list):
        return [_replaced(each, replacements) for each in value]
    if (new := replacements.get(str(value))) is None:
        return value
    if isinstance(value, int | float) and re.fullmatch(r"-?\d+(\.\d+)?", new):
        return float(new) if "." in new else int(new)
    return new.replace("${", "$${")
