"""This module splits a request into words and quotations, and lists the English words that planning knows."""

import re

_WORD = re.compile(
    r"""https?://[^\s'"<>]*[^\s'"<>.,;:!?)]
    | [\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+
    | (?<![\w)])-?\d{1,3}(?:,\d{3})+(?:\.\d+)?(?!\d)
    | (?:(?<![\w)\].])(?:[-+/.]|[~.]/)(?=\w))?[#@]?\w+(?:(?:[./:+\\-]|:\\|['\u2019](?=t\b))\w+)*(?:\+\+)?
    | \S""",
    re.VERBOSE,
)
# A whole request in quotation marks is not a quotation.
QUOTATION = re.compile(
    r"""(?!\A"[^"]* [^"]*[.?!]"\s*\Z)"""
    r"""(?<!\w)(?:'(?:[^']|(?<=\w)'(?=\w)){1,2000}'|"[^"]{1,2000}"|“[^”]{1,2000}”|`[^`]{1,2000}`"""
    r"""|\u2018(?:[^\u2019]|\u2019(?=\w)){1,2000}\u2019)(?!\w)"""
)


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


DETERMINERS = word_set("a an the this that these those my our your his her their its some any each every all")
PRONOUNS = word_set("i me we us you it he him she they them myself")
AUXILIARIES = word_set(
    "am are be been being can could did do does had has have is may might must shall should was were will "
    "would"
)
QUESTION_WORDS = word_set("what whats who whom whose which when where why how")
PREPOSITIONS = word_set(
    "about after as at before between by during for from in into near of on onto over per through to under "
    "using via with within without"
)
FUNCTION_WORDS = frozenset().union(
    DETERMINERS,
    PRONOUNS,
    AUXILIARIES,
    QUESTION_WORDS,
    PREPOSITIONS,
    word_set("and or but if then also please so than there s called named titled given respectively saying"),
)
READING_VERBS = word_set(
    "analyse analyze answer assess browse calculate check classify compare compute convert count derive "
    "describe detect determine discover display estimate evaluate explore fetch figure find forecast get "
    "identify inspect investigate know learn list locate look lookup measure obtain predict preview provide "
    "pull query read recommend research retrieve return search see show simulate solve suggest summarise "
    "summarize track translate view"
)
"""These verbs ask for information, and change nothing."""
ACTING_VERBS = word_set(
    "accept activate add adjust alert allocate announce append apply approve archive arrange ask assign "
    "attach ban bill block book bookmark boost build bump buy call cancel change charge clear clone close "
    "comment commit complete configure confirm connect copy create cut deactivate decline decrease decrypt "
    "delete deploy design destroy develop dim disable dismiss dm document download draft draw drop "
    "duplicate edit email enable encode encrypt end enrol enroll erase escalate execute export extend "
    "extract file fill filter finish fit fix flag follow fork format forward generate get give grant hand "
    "hide implement import increase inform insert install invite issue join kick kill label launch let like "
    "link lock log lower mail make mark merge message modify monitor move mute note notify open order pause "
    "pay perform pin ping place plan play plot post postpone prepare print process publish purchase purge "
    "push put queue raise reactivate reassign reboot rebuild record redeploy refund register reject release "
    "remind remove rename renew rent reopen repeat replace reply report request reschedule reserve reset "
    "resize resolve restart restore resume retry revert review revoke roll rotate run save scale scan "
    "schedule select sell send set share ship shut sign skip snooze sort squash star start stop store "
    "submit subscribe suspend switch sync tag take tell terminate test text train transfer transition trash "
    "trigger turn unarchive unassign unblock unfollow uninstall unlock unmute unpin unpublish unsubscribe "
    "update upgrade upload use validate verify void wipe withdraw write"
)


def word_spans(text: str) -> list[tuple[int, int]]:
    """Return where each word or mark starts and ends. An address or an identifier is one word."""
    return [match.span() for match in _WORD.finditer(text)]
