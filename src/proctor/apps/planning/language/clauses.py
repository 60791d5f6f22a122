"""This module splits an English request into clauses, and finds their stems and cue words without a model."""

import re
from dataclasses import dataclass
from functools import lru_cache

import snowballstemmer

from proctor import InputError

MAX_CHARACTERS = 20_000
MAX_CLAUSES = 48
_FILLER = """a an the and or of to for in on at by with from as is are be was were it its this that these
those i me my we our you your please need want would like can could help then also will which who what how if
so do has have am tool used use using given specific specified based about into there their them some any s"""
_VERBS = {
    "look": """search find query check get retrieve fetch look lookup list view show see inquire inquiry read
        tell give provide obtain know track browse locate identify gather confirm verify research
        investigate""",
    "make": """create book make add set reserve reservation schedule order buy purchase apply register open
        generate write build arrange rent start record save store submit develop implement draft draw design
        produce place""",
    "change": """change modify update edit adjust reschedule rebook alter rename replace move fix optimize
        improve""",
    "remove": "cancel cancellation delete remove close stop refund clear erase withdraw",
    "send": """send notify email share post remind forward invite contact inform publish announce deploy
        upload""",
    "work": """calculate compute convert analyze analyse estimate translate predict evaluate determine
        summarize summarise classify extract detect compare test review assess measure perform run encrypt
        format""",
    "pay": "pay payment repay repayment transfer deposit exchange sell",
    "enter": "login log sign authenticate",
}
_LEADS = r"""and|but|then|followed\ by|also|next|finally|lastly|firstly|first|secondly|thirdly|
    additionally|afterwards?|meanwhile|separately|subsequently|simultaneously|after\ th(?:at|is)|in\ addition|
    at\ the\ same\ time|please|kindly|now|(?:can|could|would)\ you|help\ me|
    (?:i|we)\ (?:also\ )?(?:need|want|would\ like)(?:\ you)?\ to|i'd\ like\ to"""
_CUES = (
    r"\b(it|its|them|their|they)\b",
    r"\b(th(at|is|ose|ese)|same|there) (?!i\b|is\b|are\b)\w",
    r"\b(result\w*|output|previous\w*|obtained|retrieved|above|earlier|found|calculated|generated|gave)\b",
    r"\b(based on|using|use|with the|from the)\b",
    r"\b(both|all|each|together|combine\w*|compare\w*)\b",
    r"^\W*(and )?(then|next|after\w*|once|subsequently)\b",
    r"^\W*(and )?(also|additionally|meanwhile|separately|in addition|at the same time|simultaneously)\b",
    r"^\W*(and )?(finally|lastly)\b",
    r"\b(if|whether|available|availability|ensure|make sure)\b",
)
ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth")
_QUOTED = re.compile(r"""(?<!\w)(?:'[^']{1,300}'|"[^"]{1,300}"|“[^”]{1,300}”)(?!\w)""")
_VALUE = re.compile(r"(?<!\S)(?=\S*(?:[\d@]|://))\S+")
_LEAD = re.compile(rf"(?:(?:{_LEADS})\b[\s,]*)*", re.IGNORECASE | re.VERBOSE)
_SEPARATOR = re.compile(
    r"(?<!\b\w\.\w)[.!?;:]\s+|\n+|,\s+|\s+(?=(?:and|then|but|followed by)\s)", re.IGNORECASE
)
_SURE_LEAD = re.compile(
    r"\b(then|also|finally|please|after|followed|need|want|like|meanwhile)\b", re.IGNORECASE
)


@dataclass(frozen=True)
class Clause:
    """A clause's `gist` is its text without the lead-in and the values, which say nothing about the tool."""

    text: str
    gist: str
    values: int
    cues: tuple[bool, ...]
    ordinals: frozenset[int]
    """These are the earlier steps that the clause names by number, counted from 0."""
    start: int = 0


@lru_cache(100_000)
def stem(word: str) -> str:
    # A stemmer holds state, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(word))


def spaced(name: str) -> str:
    """Put spaces between a name's words, so that `getHTTPStatus_v2` becomes `get HTTP Status v2`."""
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|[_.\-/]", " ", name).split())


def words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", spaced(text).lower())


@lru_cache(50_000)
def stems(text: str) -> tuple[str, ...]:
    return tuple(stem(word) for word in words(text) if word not in _STOPPED)


_STOPPED = frozenset(_FILLER.split())
_KINDS = {stem(verb): kind for kind, listed in enumerate(_VERBS.values()) for verb in listed.split()}
_BARE_VERBS = frozenset(verb for listed in _VERBS.values() for verb in listed.split()) | {"use"}


def verb_kinds(text: str) -> list[float]:
    """Return a flag for each kind of verb (looking up, making, changing and so on) that the text has."""
    found = {_KINDS.get(each) for each in stems(text)}
    return [float(kind in found) for kind in range(len(_VERBS))]


def check_request(request: str) -> None:
    if not words(request):
        raise InputError("the request has no words")
    if len(request) > MAX_CHARACTERS:
        raise InputError(f"the request has {len(request):,} characters, and the limit is {MAX_CHARACTERS:,}")


def gist_of(text: str) -> str:
    """Return a clause without its lead-in and its values, which say nothing about the tool."""
    return _clause(text).gist


def title_of(text: str) -> str:
    bare = _without_lead(" ".join(text.split())).strip(" ,.;:") or text
    return bare[0].upper() + bare[1:]


def clauses(request: str, verbs: frozenset[str] = frozenset()) -> list[Clause]:
    """Split a request at sentence ends, and at a comma or `and` before a verb. `verbs` adds more verbs.

    The step policy's weights, in stored runs too, were trained on exactly these clauses.
    """
    check_request(request)
    masked = _QUOTED.sub(lambda match: "_" * len(match[0]), request)
    cuts = [0]
    for separator in _SEPARATOR.finditer(masked):
        ahead = masked[separator.end() : separator.end() + 100]
        rest = _without_lead(ahead)
        first = next(iter(words(rest[:30])), "")
        opens = first in _BARE_VERBS or first in verbs or _SURE_LEAD.search(ahead[: len(ahead) - len(rest)])
        opens = opens or re.match(r"(and )?(after|once|before|if|when) ", ahead, re.IGNORECASE)
        said = words(_without_lead(masked[cuts[-1] : separator.start()].lstrip()))
        # In "find and book a table", the two verbs share their object.
        whole = said and (
            len(said) > 1 or said[0] not in _BARE_VERBS or "_" in masked[cuts[-1] : separator.start()]
        )
        if (opens or separator[0][0] in ".!?;\n") and whole and words(rest) and len(cuts) < MAX_CLAUSES:
            cuts.append(separator.end())
    return [_clause(request[start:end], start) for start, end in zip(cuts, [*cuts[1:], None], strict=True)]


def _clause(text: str, start: int = 0) -> Clause:
    text = " ".join(text.split())
    unquoted, quoted = _QUOTED.subn("", text)
    bare, others = _VALUE.subn("", unquoted)
    gist = " ".join(_without_lead(bare).split()).strip(" ,.")
    lowered = unquoted.lower()
    return Clause(
        text,
        gist or text,
        quoted + others,
        tuple(bool(re.search(cue, lowered)) for cue in _CUES),
        frozenset(
            at for at, word in enumerate(ORDINALS) if re.search(rf"the {word}\b|step {at + 1}\b", lowered)
        ),
        start,
    )


def _without_lead(text: str) -> str:
    return _LEAD.sub("", text, count=1)
