"""This module tells whether a command's verb asks for the kind of action that a tool takes."""

from functools import lru_cache

from proctor.apps.planning.language.clauses import stem, stems, words
from proctor.apps.planning.language.words import ACTING_VERBS, word_set
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.roles import only_answers

_DESTROYING = word_set("delete destroy drop erase purge remove trash wipe")
_HALTING = word_set("ban block deactivate disable freeze kill lock mute pause shut snooze stop suspend")
REMOVING = (
    _DESTROYING | _HALTING | word_set("archive cancel close decline dismiss reject revoke terminate void")
)
CHANGING = word_set(
    "adjust bump change configure edit extend modify move patch postpone push reassign rename reschedule "
    "resize set shift transition update"
)
_SYNONYMS = (
    _DESTROYING | word_set("cancel kick revoke terminate void withdraw"),
    _HALTING | {"terminate", "end"},
    CHANGING | word_set("decrease dim increase lower raise renew replace scale switch"),
    word_set("cancel decline dismiss reject"),
    word_set("close complete end finish resolve"),
    word_set("accept approve confirm"),
    word_set("activate enable launch restart resume run execute start trigger"),
    word_set("reboot reset restart"),
    word_set("reactivate reopen restore"),
    word_set("deploy publish release roll ship"),
    word_set("assign hand reassign transfer"),
    word_set("move pay send transfer"),
    word_set("bill charge invoice"),
    word_set("clone copy duplicate fork sync"),
    word_set("ask request"),
    word_set("log record set update"),
    word_set("add apply attach flag label tag"),
    word_set("add enrol enroll grant invite join register share sign subscribe"),
    word_set("arrange block book buy create order place plan purchase rent reserve schedule"),
    word_set(
        "add append build create draft enter file generate insert issue log new note open place prepare "
        "queue raise record register report request save start store submit upload write"
    ),
    word_set(
        "alert announce ask comment dm drop email forward inform mail message note notify ping post publish "
        "remind reply send share tell text write"
    ),
)
_VAGUE = word_set("call cut do get give leave let make mark perform put set switch take turn use")
"""What these do depends on the rest of the phrase, as in "call off" and "get rid of"."""
_WRITING = REMOVING | CHANGING | word_set("approve book buy enable pay reserve send")


def is_other_action(verb: str, tool: Tool) -> bool:
    """Tell whether a verb is neither in a tool's own text nor a synonym of what the tool does."""
    if stem(verb) in vocabulary(tool):
        return False
    if only_answers(tool):
        return verb in _WRITING - _VAGUE or verb.startswith("un")
    own = verb_of(tool)
    if verb in _VAGUE:
        is_neutral = verb in ("give", "make", "mark", "set") and own in REMOVING - {"close"}
        return is_neutral or (own in _DESTROYING and verb not in ("get", "take"))
    if verb.startswith("un") and own in REMOVING:
        return verb[2:] in REMOVING
    # A tool that changes fields can close, assign or disable a thing, by the values that it is given.
    if own in CHANGING or (not own and verb not in REMOVING):
        return verb in _DESTROYING
    done = {own} if own in REMOVING else {own, *words(tool.name), *words(tool.description)[:1]}
    return not any(verb in group and group & done for group in _SYNONYMS)


def are_synonyms(verb: str, other: str) -> bool:
    return any(verb in group and other in group for group in _SYNONYMS)


def verb_of(tool: Tool) -> str:
    """Return the verb in a tool's name, or nothing if it has none that is known."""
    named = words(tool.name)
    # In `order_cancel`, a noun that could be a verb comes first.
    described = [each for each in named if stem(each) in stems(tool.description)[:1]]
    return next((each for each in [*described, *named] if each in ACTING_VERBS.union(*_SYNONYMS)), "")


@lru_cache(50_000)
def _stems_of(text: str) -> frozenset[str]:
    return frozenset(map(stem, words(text)))


def vocabulary(tool: Tool) -> frozenset[str]:
    """Return the stems of all that describes a tool and its parameters."""
    described = [f"{each.name} {each.description} {each.choices}" for each in tool.parameters]
    return _stems_of(" ".join([tool.name, tool.description, *tool.skills, *described]))
