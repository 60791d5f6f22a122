"""This module turns a request's condition into a test on a result, where it can do so beyond doubt."""

import re
from typing import Any

from proctor.apps.planning.calls.reading import Reading
from proctor.apps.planning.calls.steps import Draft, Step
from proctor.apps.planning.language.clauses import stems, words
from proctor.apps.planning.language.words import word_set
from proctor.apps.planning.tools.json_schema import ITEM, Field
from proctor.apps.planning.tools.roles import handle_of, nouns_of, only_answers

Test = tuple[str, dict[str, Any]]
"""A test is a path in a result, and what is asked of the value there, such as `{"equals": "open"}`."""
_OPENING = re.compile(
    r"\W*(?:(?:and|but|then|only)\W+)*(?:(unless)|if|when|once|provided|assuming|in case|(?:as|so) long as)"
    r"(?: that)? (.*?)\W*$"
)
_COMPARISONS = {"more than": "above", "over": "above", "at least": "at_least", "at most": "at_most"}
_COMPARISONS |= {
    "fewer than": "below",
    "less than": "below",
    "under": "below",
    "above": "above",
    "below": "below",
}
_COMPARED = re.compile(rf"\b({'|'.join(_COMPARISONS)}) (\d+(?:\.\d+)?)\b(.*)")
_QUANTIFIED = re.compile(r"\b(?:is|are|has|have) (no|any) (.*)")
_PREDICATE = re.compile(
    r"(.*?)(?: is| are| has been| gets|'s)(n't| not)?(?: still| already)?(?: an?)? ([a-z]+(?: [a-z]+)?)$"
)
_STATUSES = word_set("active cancelled closed done failed failing open paid passing pending running stopped")
"""Another predicate, such as "unassigned", may be true whatever the status is."""
_NEGATED = re.compile(r"\b(not|never|no)\b|n't")


def condition_for(reading: Reading, draft: Draft, at: int, guarded: Step) -> tuple[Step, Test] | None:
    """Return the step whose result decides the condition in segment `at`, and the test to make on it.

    That step is moved, or added, before the one that it guards.
    """
    match = _OPENING.match(reading.segments[at].text.lower().replace("\u2019", "'"))
    if not match or re.search(r"\b(and|or)\b", match[2]):
        return None
    for step in _deciders(reading, draft, at, guarded, match[2]):
        before = draft.steps[: draft.steps.index(guarded)]
        is_complete = all(step.picks.get(each.key) for each in step.tool.parameters if each.required)
        is_single = all(len(own) < 2 for own in step.picks.values())
        is_ready = is_complete and is_single and all(each.step in before for each in step.sources)
        if is_ready and (test := _test(step, match[2], bool(match[1]))):
            if step not in before:
                later = [each for each in draft.steps[len(before) :] if each is not step]
                draft.steps[:] = [*before, step, *later]
            return step, test
    return None


def _deciders(reading: Reading, draft: Draft, at: int, guarded: Step, text: str) -> list[Step]:
    """Return the condition's own step or, if it speaks of "it", a look-up of the guarded step's own
    subject."""
    own = [step for step in draft.steps if step.segment == at and not step.consumer]
    if own or not re.match(r"its?\b", text):
        return own
    found = []
    for tool in filter(only_answers, reading.tool_index.tools):
        needed = [each for each in tool.parameters if each.required]
        is_about_it = nouns_of(tool.name) & nouns_of(guarded.tool.name) and any(map(handle_of, needed))
        if is_about_it and all(guarded.picks.get(each.key) for each in needed):
            picks = {each.key: guarded.picks[each.key] for each in needed}
            made = [step for step in draft.steps if step.tool is tool and picks.items() <= step.picks.items()]
            found += made or [Step(tool, at, range(at, at + 1), picks)]
    return found


def _test(step: Step, text: str, is_reversed: bool) -> Test | None:
    if compared := _COMPARED.search(text):
        path = _counted(step, text) if not is_reversed and not _NEGATED.search(text) else None
        return None if path is None else (path, {_COMPARISONS[compared[1]]: float(compared[2])})
    if quantified := _QUANTIFIED.search(text):
        is_none = (quantified[1] == "no") != is_reversed
        path = None if _NEGATED.search(text[: quantified.start()]) else _counted(step, quantified[2])
        return None if path is None else (path, {"at_most": 0} if is_none else {"above": 0})
    if not (predicate := _PREDICATE.match(text)) or _NEGATED.search(predicate[1] + " " + predicate[3]):
        return None
    return _state(step, predicate[1], predicate[3], is_wanted=bool(predicate[2]) == is_reversed)


def _counted(step: Step, text: str) -> str | None:
    """Return the path of the number, or of the list, that the text speaks of."""
    said = set(stems(text))
    numbers = [each for each in _plain(step) if each.type in ("integer", "number") and not handle_of(each)]
    if len(named := [each for each in numbers if nouns_of(each.name) and nouns_of(each.name) <= said]) == 1:
        return named[0].key
    holders = {each.path[: each.path.index(ITEM)] for each in step.tool.results if ITEM in each.path}
    lists = len(holders) == 1 or (
        not step.tool.results and bool({"list", "search"} & set(words(step.tool.name)))
    )
    if not lists or not set(stems(step.tool.name)[-1:]) & said:
        return None
    return ".".join([*next(iter(holders), ()), "*"])


def _state(step: Step, subject: str, predicate: str, *, is_wanted: bool) -> Test | None:
    """Test a flag or a choice that the predicate names, or else compare the predicate with a status."""
    fields = _plain(step)
    for each in fields:
        if each.type == "boolean" and stems(each.name) == stems(predicate):
            return each.key, {"equals": is_wanted}
        if choice := next((own for own in each.choices if stems(str(own)) == stems(predicate)), None):
            return each.key, {"equals" if is_wanted else "not_equals": choice}
    # Where the possible values are not listed, "is not X" would also hold if X is merely spelled otherwise.
    if not is_wanted:
        return None
    texts = [each for each in fields if each.type == "string" and not each.choices and not handle_of(each)]
    named = [each for each in texts if stems(each.name) and set(stems(each.name)) <= set(stems(subject))]
    if predicate in _STATUSES:
        named = named or [each for each in texts if each.name.lower() in ("status", "state")]
    return (named[0].key, {"equals": predicate}) if len(named) == 1 else None


def _plain(step: Step) -> list[Field]:
    return [each for each in step.tool.results if ITEM not in each.path and not each.is_list]
