"""This module splits a request into segments, and tells which of them ask for something to be done.

It works by rules, and they are an allow-list: a segment is a command only if it is worded as one.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from proctor.apps.planning.language.clauses import MAX_CLAUSES, check_request, stem
from proctor.apps.planning.language.words import (
    ACTING_VERBS,
    AUXILIARIES,
    PREPOSITIONS,
    QUESTION_WORDS,
    QUOTATION,
    READING_VERBS,
)

Mood = Literal["command", "look-up", "question", "statement", "condition", "negation"]
MOODS: tuple[Mood, ...] = ("command", "look-up", "question", "statement", "condition", "negation")


def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text, re.IGNORECASE | re.VERBOSE)


_POLITE = _pattern(
    r"""\b(?:if\ (?:possible|you\ (?:can|could|would|will|don't\ mind|have\ (?:a\ )?\w+))(?=\s*(?:[,.?!]|$))
    |when(?:ever)?\ you\ (?:can|get\ a\ \w+|have\ (?:a\ )?\w+)|(?:don't|do\ not)\ forget\ to
    |as\ soon\ as\ possible
    |at\ once|thanks?(?:\ you)?(?=\W*$))"""
)
_THEN = r"""then|next(?=,|\ \w+\ (?:the|a|an|it)\b)|finally|lastly|afterwards?|subsequently
    |after\ th(?:at|is)|followed\ by
    |(?:once|when|after)\ (?:that(?:'s|\ is)\ )?(?:done|finished)"""
_LEAD = _pattern(
    rf"""(?:[\s,*•"-]|\d{{1,2}}[.)]\s|(?:{_THEN}|and|but|or|so(?!\ long)
    |also|first(?:ly)?|second(?:ly)?
    |third(?:ly)?|now|just|only
    |instead(?!\ of)|simply|additionally|in\ addition|meanwhile|separately|at\ the\ same\ time|please|pls
    |plz|kindly
    |quickly|hey|hi|hello|ok|okay|actually|sorry|go\ ahead\ and|(?:can|could|would|will)\ (?:you|u)
    |help\ me(?:\ to)?
    |let's|(?:make|be)\ sure\ to|remember\ to|(?:i|we)(?:\ also)?(?:\ need|\ want|\ would\ like
    |'d\ like)(?:\ you)?\ to
    )\b)*"""
)
_A_TIME = r"""(?:\d|next\b|to(?:day|night|morrow)|noon|midnight|\w+day\b
    |(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*\ \d)"""
_IF = rf"""(?:only\ )?(?:if|unless|when|whenever|once|(?:until|till)(?!\ (?:the\ )?{_A_TIME})
    |in\ case|in\ the\ event|provided(?=\ that
    |\ \S+\ (?:is|has))
    |(?<=,\ )provided|^provided|providing\ that|assuming|supposing|suppose|(?:as|so)\ long\ as
    |as\ soon\ as|otherwise
    |on\ (?:the\ )?condition|the\ (?:moment|minute)|depending\ on|subject\ to|contingent|wait(?=\ (?:for
    |until|till))
    |(?:after|while|before|where)(?=(?:\ \S+){{1,6}}?\ (?:is|are|has|have|gets?|\w+(?:ishes|sses|ives|eeds
    |oves|ends))\b)
    |(?:upon|pending|after)(?=(?:\ \S+){{0,2}}\ (?:approval|confirmation|sign-off)))\b"""
_CONDITION = _pattern(_IF)
_NEGATION = _pattern(
    r"""\b(?:not|never|no|nor|neither|nobody|nothing|none|cannot|\w+n't|dont|wont|cant|shouldnt|didnt
    |except|excluding
    |against|forbid\w*|rather\ than|instead\ of|without(?=\ \w+ing\b)|apart\ from|other\ than)\b"""
)
_OUTCOMES = frozenset({"happened", "succeeded", "worked"})
_UNSURE = _pattern(r"\b(?:or|maybe|perhaps|later|eventually|someday|hypothetically|might)\b")
_REFUSAL = _pattern(
    r"""(?:do\ not|don't|dont|never|not|no|nope|neither|nor|nobody|avoid|refrain|hold\ (?:off|on)|forget
    |ignore|disregard
    |scratch\ that|nevermind|wait\W*$|just\ kidding|kidding|under\ no|rather\ than|instead\ of|leave|keep
    |try\ not
    |(?:stop|quit|cease|skip|delay|postpone)\ (?:\w+ing|the\ \w+\ of)|(?:cancel|undo
    |withdraw)\ (?:that\W*$|(?:my|the|that)\ request\ to)
    |(?:i|we|you)\ (?:\w+\ )?(?:not|never|\w+n't|dont|cannot)|absolutely\ not|on\ second\ thought)\b"""
)
_INQUIRY = _pattern(
    r"""(?:explain|imagine|pretend|consider|think|decide|wonder|teach|advise|clarify|say
    |(?:tell|let|remind|give|walk|send)\ (?:me|us)(?:\ know)?(?=\W*$|,|\ (?:if|whether|how|wh\w+|about
    |through)\b)
    |(?:tell|let)\ (?:me|us)\ |ask(?:\ \S+){1,3}?\ (?:if|whether|before|how|why))\b"""
)
_SEQUENCE = _pattern(r"(after|once|before)\ (?:you(?:'ve|\ have)?\ ([a-z]+)|([a-z]+ing))\b")
_MESSAGE = _pattern(
    r"""\b(?:saying|that\ says|to\ say|which\ says|reading)(?:\ that)?[:,]?\ +
    |\b(?:tell|notify|inform|remind|warn|message|text|let)\ (?!me\b|us\b)(?:\S+\ ){1,4}?that\ +
    |\b(?:know|message|text|comment|note|reply|body|post)(?:\ (?:to|on|in)(?:\ \S+){1,4}?)?:\ +"""
)
_MESSAGE_END = re.compile(r"(?<=\w)[.!?]*\s*$|(?<=\w\w)[.!?]\s|,?\s(?:and\s)?then\s|\n")
_BREAK = _pattern(
    rf"""(?P<stop>(?<!\b\w\.\w)(?<!\b[MDS][rt])(?<!\bvs)(?<!^\d)(?<!\n\d)[.!?;]+\s+|\n+)|(?P<dash>:\s+
    |\s+[-–—]+\s+)|,\s+
    |\s+(?=(?:and|then|but|or|after|before)\s|{_IF})"""
)


@dataclass(frozen=True)
class Segment:
    """A segment is one clause of a request, from the character `start` up to `end`.

    `verb` is its first word after any lead-in. It `follows` if it must wait for what comes before it. `hedge`
    is a word that casts doubt on a command, such as the "except" of "close all except the first".
    """

    start: int
    end: int
    text: str
    mood: Mood
    verb: str
    sentence: int
    follows: bool = False
    hedge: str = ""


def message_spans(request: str) -> list[tuple[int, int]]:
    """Find the words that are to be passed on though they are not quoted, as after "saying"."""
    masked = QUOTATION.sub(lambda match: "_" * len(match[0]), request)
    spans: list[tuple[int, int]] = []
    for opening in _MESSAGE.finditer(masked):
        closing = _MESSAGE_END.search(masked, opening.end())
        if (
            masked[opening.end() : opening.end() + 2] != "__"
            and opening.end() > max(spans, default=(0, 0))[1]
        ):
            spans.append((opening.end(), closing.start() if closing else len(masked)))
    return [(start, end) for start, end in spans if start < end]


def segments(request: str, verbs: frozenset[str] = frozenset()) -> list[Segment]:
    """Split a request into segments, in the order in which they are to be done. `verbs` adds more verbs."""
    check_request(request)
    masked = QUOTATION.sub(lambda match: "_" * len(match[0]), request).replace("\u2019", "'")
    masked = _POLITE.sub(lambda match: " " * len(match[0]), masked)
    unquoted = masked
    for start, end in message_spans(request):
        masked = masked[:start] + "_" * (end - start) + masked[end:]
    known = verbs | ACTING_VERBS | READING_VERBS
    cuts = list(_cuts(masked, known))
    found: list[Segment] = []
    for (start, sentence), (end, _) in zip(cuts, [*cuts[1:], (len(request), 0)], strict=True):
        own = masked[start:end]
        mood, verb = _mood(own, known)
        # In "tell Sam that it failed if the build is red", the condition may not be part of the message.
        hedge = _NEGATION.search(own) or _CONDITION.search(unquoted[start:end], _lead_length(own) + 1)
        hedge = hedge or _UNSURE.search(own, _lead_length(own) + 1)
        hedged = hedge[0].lower() if hedge else ""
        if mood == "command" and own.rstrip().endswith("?") and not re.search(r"\b(you|u)\b", masked, re.I):
            hedged = "?"
        follows = bool(re.search(rf"\b(?:{_THEN})\b|^\W*\d[.)]", own[: _lead_length(own)], re.I | re.X))
        segment = Segment(start, end, request[start:end].strip(), mood, verb, sentence, follows, hedged)
        found.append(_in_its_sentence(segment, own, found[-1]) if found else segment)
    return _in_stated_order(found, masked, known)


def _lead_length(text: str) -> int:
    return match.end() if (match := _LEAD.match(text)) else 0


def _opening(text: str) -> list[str]:
    return re.findall(r"[\w#@][\w/.-]*\w|\w", text[_lead_length(text) :][:200].lower())


def _sequence(text: str, verbs: frozenset[str]) -> tuple[str, str] | None:
    """Return the conjunction and the verb of a clause such as "after closing it" or "before you merge"."""
    if match := _SEQUENCE.match(text, _lead_length(text)):
        root = stem((match[2] or match[3]).lower())
        if verb := next(
            (each for each in sorted(verbs) if each[:2] == root[:2] and stem(each) == root), None
        ):
            return match[1].lower(), verb
    return None


def _cuts(masked: str, verbs: frozenset[str]) -> Iterator[tuple[int, int]]:
    """Yield where each segment starts, with the number of its sentence."""
    yield (last := 0), (sentence := 0)
    count = 1
    for match in _BREAK.finditer(masked):
        before = masked[last : match.start()]
        ahead = masked[match.end() : match.end() + 200]
        said = _opening(before)
        coming = _opening(ahead)
        rest = ahead[_lead_length(ahead) :]
        if not said or count == MAX_CLAUSES or not (coming or _REFUSAL.search(ahead)):
            continue
        first, second = (*coming, "", "")[:2]
        # In "the labels bug and release", and in "Post 5, issue 6", a known verb is a noun.
        is_verb = first in verbs and bool(second) and second not in AUXILIARIES | {"of", "and", "or"}
        is_verb &= not (first in said[1:] and second.lstrip("#").isdigit())
        is_verb &= not re.match(r"\w+,|\w+ _+(?:\W*$| and|,)", rest) or first in (
            "comment",
            "post",
            "reply",
            "say",
        )
        shares_object = len(said) == 1 and said[0] in verbs and not re.search("_", before)
        asks = first in QUESTION_WORDS - {"which", "where", "whose", "who"} and second in AUXILIARIES
        asks |= first in AUXILIARIES and second in ("i", "we", "you", "it", "that", "there", "this")
        opens: object = _CONDITION.match(rest) or _sequence(ahead, verbs) or asks or _INQUIRY.match(rest)
        opens = opens or (_REFUSAL.match(rest) and (first != "no" or second in ("", "don", "need", "wait")))
        opens = opens or re.search(
            r"\b(then|also|finally|please|need|want|like)\b", ahead[: -len(rest)], re.I
        )
        indirect = re.search(r"\b(check|see|know|me|us|out|ask|wonder|verify|determine|what)$", before, re.I)
        if match["stop"] or (not shares_object and (is_verb or opens) and not (indirect and first == "if")):
            sentence += bool(match["stop"])
            count += 1
            yield (last := match.end()), sentence


def _mood(text: str, verbs: frozenset[str]) -> tuple[Mood, str]:
    rest = text[_lead_length(text) :]
    verb, *others = _opening(text) or [""]
    asks = text.rstrip().endswith("?")
    if sequence := _sequence(text, verbs):
        return "look-up" if sequence[1] in READING_VERBS else "command", sequence[1]
    if _REFUSAL.match(rest) and not (verb == "leave" and re.match(r"\w+ an? (comment|note|review)", rest)):
        return "negation", verb
    inverted = verb in ("should", "were", "had") and not asks and others[:1] not in (["i"], ["we"])
    if inverted or (_CONDITION.match(rest) and not (verb == "when" and others and others[0] in AUXILIARIES)):
        return "condition", verb
    if verb == "do" and others[:1] in (["the"], ["this"], ["that"], ["it"]) and not asks:
        return "command", verb
    if verb in QUESTION_WORDS | AUXILIARIES or _INQUIRY.match(rest):
        return "question", verb
    # "Issue 42 was closed" begins with a verb, and is a statement.
    head = next(
        (others[:at] for at, word in enumerate(others) if word in PREPOSITIONS | {"that", "which"}), others
    )
    reported = any(
        word in AUXILIARIES - {"do", "may", "am"} or (word.endswith("n") and word[:-1] in AUXILIARIES)
        for word in head[:4]
    )
    reported |= bool(re.search(r"\b(must|should|shouldn't|mustn't|needs?\ to|ought)\b", rest, re.I | re.X))
    reported |= others[:1] == ["of"] or bool(_OUTCOMES.intersection(others[-1:]))
    if verb in READING_VERBS and not re.match(r"get (rid|me an?|us an?)\b", rest, re.I):
        return "look-up", verb
    if verb in verbs and not reported:
        return "command", verb
    return "question" if asks else "negation" if re.search(
        r"\b(not|never)\b|n't", rest, re.I
    ) else "statement", verb


def _in_its_sentence(segment: Segment, masked: str, previous: Segment) -> Segment:
    """Let a command that goes on from a negation or a question share its mood: "do not close or delete
    it"."""
    if segment.sentence != previous.sentence or segment.mood not in ("command", "look-up"):
        return segment
    lead = masked[: _lead_length(masked)].lower()
    if re.search(r"\b(just|only|instead|but|please|you|simply)\b", lead):
        return segment
    if previous.mood == "negation":
        joined = re.search(r"\b(and|or)\b", lead)
        return replace(segment, mood="negation") if joined else replace(segment, hedge=previous.verb)
    if (previous.mood == "question" or previous.hedge == "if") and segment.mood == "command":
        return replace(segment, hedge=previous.verb)
    is_alternative = re.search(r"\bor\b", lead)
    goes_on = (
        previous.mood == "statement" and re.search(r"\bto\b", previous.text) and re.search(r"\band\b", lead)
    )
    return (
        replace(segment, hedge="or")
        if is_alternative
        else replace(segment, hedge="and")
        if goes_on
        else segment
    )


def _in_stated_order(found: list[Segment], masked: str, verbs: frozenset[str]) -> list[Segment]:
    """Put "after doing X" before its main clause, and "before doing X" after it."""
    for segment in list(found):
        if not (sequence := _sequence(masked[segment.start : segment.end], verbs)):
            continue
        at = next(place for place, each in enumerate(found) if each.start == segment.start)
        opens_sentence = at == 0 or found[at - 1].sentence != segment.sentence
        main = at + 1 if opens_sentence else at - 1
        if main == len(found) or found[main].mood not in ("command", "look-up"):
            found[at] = replace(segment, mood="statement" if main == len(found) else "question")
            continue
        first, then = (found[main], segment) if sequence[0] == "before" else (segment, found[main])
        found[min(at, main)] = first
        found[max(at, main)] = replace(then, follows=True)
    return found
