"""This module finds where a call would do something other than what the request's own words say.

The policy takes the nearest tool and the nearest value, and can be sure of them though neither is right.
"""

import re
from collections.abc import Iterator, Sequence

from proctor.apps.planning.calls.reading import Reading
from proctor.apps.planning.calls.steps import Step, overlaps
from proctor.apps.planning.calls.values import date_layout, is_switch, switch_positions
from proctor.apps.planning.language.clauses import spaced, stem, stems
from proctor.apps.planning.language.mentions import Mention
from proctor.apps.planning.language.units import other_unit, unit_at
from proctor.apps.planning.language.words import FUNCTION_WORDS, PREPOSITIONS
from proctor.apps.planning.tools.actions import CHANGING, REMOVING, is_other_action, verb_of, vocabulary
from proctor.apps.planning.tools.json_schema import Field
from proctor.apps.planning.tools.roles import entity_of, handle_of, nouns_of, only_answers

_EVERY = re.compile(r"\b(?:all|any|each|every|ones|those)\b", re.IGNORECASE)
_NEXT_ITEM = re.compile(r"""['"]?,? (?:and|&) (?:the )?""", re.IGNORECASE)
_UNQUALIFYING = frozenset(stems("both found listed now one result returned single"))
_LATER = re.compile(
    r"\b(?:(?:next|every|each|this(?= (?:after|even|weekend))|end of(?: the)?) "
    r"(?:hour|morning|afternoon|evening|night|\w*day|week|weekend|month|quarter|year)"
    r"|(?<=day )(?:afternoon|evening|night)(?! at)"
    r"|in an hour|hourly|daily|nightly|weekly|monthly|overnight)\b(?=\W*$| (?:at|on|from|to|for)\b)",
    re.IGNORECASE,
)
_BY_HOW_MUCH = frozenset(stems("add adjust delta difference extend extra increase increment offset relative"))
_COMPARATIVE = re.compile(
    r" ?(?:\S+ )?(?:more|less|fewer"
    r"|(?:warm|cool|cold|hott|high|low|long|short|earli|bigg|small|cheap)er)\b(?! than)",
    re.IGNORECASE,
)
_AND_A_PART = re.compile(r" (?:\w+ )?and a (?:half|quarter)\b", re.IGNORECASE)
_SHIFT = re.compile(r"\b(?:every(?: other)?|each|(?:day|week|fortnight|month)s? (?:from|before|after)) $")
_BOUND = re.compile(r"after|before|earliest|latest|since|until|from", re.IGNORECASE)
_EXCEPT = re.compile(r"\b(?:except|excluding|apart from|other than|but not)\b", re.IGNORECASE)


def mismatches(reading: Reading, steps: Sequence[Step], step: Step) -> Iterator[str]:
    """Yield a sentence for each way in which a step departs from the request."""
    for parameter in step.tool.parameters:
        for each in step.picks.get(parameter.key, ()):
            if isinstance(each, Mention):
                yield from _of_value(reading, step, parameter, each)
    segment = reading.segments[step.segment]
    if step.consumer or step.tool.skills:
        return
    if segment.mood == "statement" and _has_unknown_verb(reading, step):
        yield f"The request says '{segment.verb}', which {step.tool.name} does not seem to do."
    if segment.mood != "command":
        return
    acts = any(each.segment == step.segment and not only_answers(each.tool) for each in steps)
    is_aside = acts and only_answers(step.tool)
    verb = "remove" if re.search(r"\bget rid\b", segment.text, re.IGNORECASE) else segment.verb
    if not is_aside and is_other_action(verb, step.tool):
        yield f"The request says '{segment.verb}', which {step.tool.name} does not seem to do."
    if not only_answers(step.tool):
        yield from _of_reach(reading, steps, step)


def _has_unknown_verb(reading: Reading, step: Step) -> bool:
    """Tell whether a look-up stands in for a command whose verb is not known, such as "vaccinate pet 11"."""
    segment = reading.segments[step.segment]
    match = re.search(rf"\b{re.escape(segment.verb)} (?:the )?([a-z]+) \S*\d", segment.text.lower())
    is_known = segment.verb in FUNCTION_WORDS or stem(segment.verb) in vocabulary(step.tool)
    return bool(match and only_answers(step.tool) and not is_known and stem(match[1]) in _things(reading))


def _of_value(reading: Reading, step: Step, parameter: Field, value: Mention) -> Iterator[str]:
    tool = step.tool
    typed = reading.request[value.start : value.end]
    about = f"{spaced(parameter.name)} {parameter.description}"
    given = f"'{parameter.key}' of {tool.name}"
    before = reading.request[max(0, value.start - 80) : value.start].lower()
    noun = re.search(r"([a-z]+) (?:(?:id|number|no\.) )?#?$", before)
    is_id = handle_of(parameter) == "id" and value.kind in ("number", "identifier", "handle")
    if noun and is_id and stem(noun[1]) not in stems(about):
        things = _things(reading)
        own = entity_of(tool, parameter)
        if stem(noun[1]) in things - own and own & things:
            yield f"The request speaks of {noun[1]} {typed:.100}, and {given} is the id of something else."
    owned = re.match(r"['\u2019]s (\w+)", reading.request[value.end : value.end + 40].lower())
    if owned and handle_of(parameter) == "id" and stem(owned[1]) in entity_of(tool, parameter):
        yield f"'{typed:.100}' is whose {owned[1]} it is, and would be given as {given}."
    unit = unit_at(reading.request, value.start, value.end) if value.kind == "number" else ""
    if unit and (wanted := other_unit(unit, about)):
        yield f"The request gives {typed} in '{unit}', and {given} is in '{wanted}'."
    if only_answers(tool):
        return
    segment = reading.segments[reading.segment_at(value.start)]
    is_change = bool(
        value.kind == "number"
        and not handle_of(parameter)
        and (re.search(r"\b(?:by|up|down) [$€£]?$", before) or _COMPARATIVE.match(reading.request, value.end))
    )
    added_to = re.match(
        r" ?(?:\w+ )?(?:to|from) (?:the|its) (\w+)", reading.request[value.end : value.end + 60]
    )
    if added_to and re.search(r"\b(?:add|subtract) [$€£]?$", before):
        is_change = stem(added_to[1]) in stems(parameter.name)
    if is_change and not ({stem(segment.verb)} | _BY_HOW_MUCH) & vocabulary(tool) and " by" not in about:
        yield f"The request asks for a change by {typed}, and {given} would be set to that."
    is_quantity = value.kind == "number" and not handle_of(parameter) and not parameter.is_list
    if is_quantity and (re.search(r"\d,$", before) or _AND_A_PART.match(reading.request, value.end)):
        yield f"{given} would get '{typed}', which is only a part of the number that the request gives."
    if value.kind in ("date", "moment") and (shift := _SHIFT.search(before)):
        yield f"{given} would get '{typed}', and nothing stands for '{shift[0].strip()}'."
    bound = re.search(r"\b(?:earliest|first|last|latest)\b.* (after|before) $", before)
    if bound and value.kind == "date" and not _BOUND.search(about):
        yield f"{given} would get '{typed}', and the request wants a day {bound[1]} that."
    if date_layout(parameter) and value.kind not in ("date", "time", "moment", "quoted"):
        yield f"{given} would get '{typed:.100}', which is not in the form that it asks for."
    is_excepted = _EXCEPT.search(reading.request, segment.start, value.start) and not value.derived
    if is_excepted and not re.search(r"exclu|except|skip|ignor|keep", about, re.IGNORECASE):
        yield f"The request leaves out '{typed:.100}', which would be given as {given}."
    if is_switch(parameter):
        said = " ".join(reading.segments[at].text for at in step.scope)
        if switch_positions(said) - {each.value for each in step.mentions if each.kind == "boolean"}:
            yield f"{given} would not be set as the request says."


def _things(reading: Reading) -> frozenset[str]:
    """Return the stems of the things that have ids, and that tools are named after."""
    tools = reading.tool_index.tools
    named = frozenset().union(*(nouns_of(tool.name) for tool in tools))
    having = [entity_of(tool, each) for tool in tools for each in tool.parameters if handle_of(each) == "id"]
    return (named & frozenset().union(*having)) - {stem(verb_of(tool)) for tool in tools}


def _of_reach(reading: Reading, steps: Sequence[Step], step: Step) -> Iterator[str]:
    """Find the words that narrow a write to a part, to some items or to a time, and that no call takes."""
    tool = step.tool
    segment = reading.segments[step.segment]
    taken = [each for other in steps for each in other.mentions if each.kind != "boolean"]
    known = vocabulary(tool).union(*(vocabulary(each.tool) for each in step.sources), _UNQUALIFYING)
    places = [at for at, own in enumerate(reading.segment_of) if own == step.segment]
    verb = next((at for at in places if reading.lowered[at] == segment.verb), places[0])
    places = [at for at in places if at > verb]

    def is_taken(start: int, end: int) -> bool:
        return overlaps(Mention(start, end, None, "phrase"), taken)

    unread = [
        at
        for at in places
        if reading.is_content[at] and stems(reading.lowered[at]) and reading.stems[at] not in known
        if not is_taken(int(reading.starts[at]), int(reading.starts[at]) + 1)
    ]
    further = [_NEXT_ITEM.match(reading.request, each.end) for each in step.mentions if not each.derived]
    if left := [at for match in further if match and (at := reading.word_at(match.end())) in unread]:
        yield f"The request also names '{reading.words[left[0]]}', and no call is for that."
    elif unread and step.sources and _EVERY.search(segment.text):
        yield f"The plan does not pick out the items by '{reading.words[unread[0]]}'."
    elif (later := _LATER.search(reading.request, segment.start, segment.end)) and not is_taken(
        *later.span()
    ):
        if not set(stems(later[0])) <= known:
            yield f"Nothing in the plan stands for '{later[0]}'."
    elif unread and verb_of(tool) in CHANGING:
        subject = next(
            (
                at
                for at in places
                if reading.is_content[at] and reading.lowered[at] not in ("down", "off", "up")
            ),
            0,
        )
        named = nouns_of(tool.name) - {stem(verb_of(tool))}
        if subject in unread and named and named.isdisjoint(reading.stems):
            yield f"The request is about the '{reading.words[subject]}', and {tool.name} is not."
    elif unread and verb_of(tool) in REMOVING and segment.verb in REMOVING:
        link = next((at for at in places if reading.lowered[at] in PREPOSITIONS), 0)
        thing = next((at for at in places if reading.stems[at] in nouns_of(tool.name)), 0)
        parts = [at for at in unread if at == link - 1 < thing or _is_possessed(reading, at)]
        if parts and not any(
            reading.stems[at] in nouns_of(tool.name) for at in places if at > parts[0] > thing
        ):
            yield f"The request is about the '{reading.words[parts[0]]}', and {tool.name} acts on the whole."


def _is_possessed(reading: Reading, at: int) -> bool:
    """Tell whether a word names a part of the thing before it, as in "zone 3's log" and "zone 3 log"."""
    previous, word = reading.lowered[at - 1 : at + 1]
    is_adverb = word.endswith("ly") or word in ("again", "asap", "first", "forever", "off", "right", "too")
    return previous == "s" or (previous[-1].isdigit() and not is_adverb)
