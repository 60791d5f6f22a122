"""This module computes the features of each value that a parameter could take."""

import json
import re
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from proctor.apps.planning.calls.reading import Reading, choice_texts, parameter_texts
from proctor.apps.planning.calls.steps import PICK, Step
from proctor.apps.planning.calls.values import examples_in, is_temporal, values_for
from proctor.apps.planning.language import embeddings
from proctor.apps.planning.language.clauses import stems, words
from proctor.apps.planning.language.mentions import KINDS, SALIENT, Mention
from proctor.apps.planning.language.units import names_unit, unit_at
from proctor.apps.planning.language.words import DETERMINERS, FUNCTION_WORDS, word_set
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.json_schema import Field
from proctor.apps.planning.tools.roles import handle_of, is_free_text
from proctor.apps.planning.tools.tool_index import Floats

MOST_VALUES = 64
_WINDOW = 5
_DECAY = 0.8 ** np.arange(_WINDOW, dtype=np.float32)
_TYPES = ("string", "integer", "number", "boolean")
_ROLES = [
    word_set("from start source origin min minimum initial begin lower first head old departure base"),
    word_set("to end target destination max maximum final upper second new until recipient arrival"),
    word_set("location city place address country region state area where"),
    word_set("name title query keyword keywords search topic"),
    word_set("user person username assignee owner author member customer who player artist"),
    word_set("limit count num number top results quantity size many"),
    word_set("year years"),
    word_set("percent percentage"),
    word_set("decimal fraction probability rate"),
    word_set("unit units format type method mode"),
    word_set("path file filename directory folder url"),
]
_BEFORE = [
    word_set("from between since"),
    word_set("to into until"),
    word_set("in at near on"),
    word_set("called named titled about"),
    word_set("of is = : as"),
    word_set("for with by"),
    word_set("and or ,"),
    word_set("top last first next latest past"),
    word_set("not no without non exclude excluding don't off disable"),
]
_AGAIN = word_set("respectively each both another also same again second pairs instead")
_MEANINGS = {
    r"^#": "channel name",
    r"^@": "username",
    r"\S@": "email address",
    r"://": "url",
    r"^\S*(/|\w\.[a-z]{1,4}$)": "file path or repository",
    r"^\d+ \w+$": "quantity or duration",
    r"^\S*\d\S*$": "id",
    r"^([A-Z]\w* ?)+$": "name of a person, a place or a thing",
    r"\S+ \S+ \S+": "message text or title",
    r"": "name, type or category",
}
"""Each pattern of text has a description, whose likeness to a parameter's says how well such text suits
it."""
_JOINED = re.compile(r"""\W*(?:\w+\W+){0,2}?(?:and|or|then)\W+(?:\w+\W+){0,2}|[^\w,]*\w*,\W*""")
_REGION = re.compile(r", [A-Z][A-Za-z]+(?: [A-Z][a-z]+)*(?![\w,])")
_GOES_ON = re.compile(r"""[^\w,]*(?:\w+\W*)??(?:,(?: [^\s,]+){1,4})*,? (?:and|or) """)
"""After an item, this is the rest of a list up to its "and". The ", France" after "Paris" is not one."""


def shape_of(text: str) -> str:
    """Reduce text to its pattern of capitals, letters, digits and marks, so that ABC-12 is like XY-345."""
    return re.sub(r"[a-z]+", "a", re.sub(r"[A-Z]+", "A", re.sub(r"\d+", "0", text)))


def is_joined(request: str, first: Mention, second: Mention) -> bool:
    """Tell whether two mentions are next to each other in a list."""
    return 0 < second.start - first.end < 40 and bool(_JOINED.fullmatch(request, first.end, second.start))


def region_after(request: str, end: int) -> int | None:
    """Return where a name that qualifies the one before it ends, as "France" does in "Paris, France"."""
    match = _REGION.match(request, end)
    is_named = re.search(r"\b[A-Z][a-z]+$", request[max(0, end - 30) : end])
    is_third = re.search(r", (?:[A-Z]\w+ ?){1,3}$", request[max(0, end - 40) : end])
    return match.end() if match and is_named and not is_third and not _GOES_ON.match(request, end) else None


def _query_of(parameter: Field) -> Floats:
    return np.asarray(embeddings.encode_cached(parameter_texts(parameter))[1])


class ValueFeatures:
    """This holds the candidate `values` of one parameter, with the features that no earlier choice
    changes."""

    def __init__(
        self,
        reading: Reading,
        tool: Tool,
        parameter: Field,
        scope: range,
        cues: Callable[[Tool], dict[str, Floats]],
    ) -> None:
        self.reading = reading
        self.tool = tool
        self.parameter = parameter
        self.values = self._within_reach(scope)
        self.first = np.array([reading.word_at(each.start) for each in self.values], np.int64)
        self.last = np.array([reading.word_at(each.end - 1) for each in self.values], np.int64)
        self._starts = np.array([each.start for each in self.values])
        self._ends = np.array([each.end for each in self.values])
        self._texts = [str(each.value).lower() for each in self.values]
        self._is_number = np.array([each.kind == "number" and not each.derived for each in self.values])
        self._cues = cues
        self._of_parameter = self._parameter_features()

    @cached_property
    def query(self) -> Floats:
        return _query_of(self.parameter)

    @cached_property
    def _inside(self) -> Floats:
        """Return the share that each word has in each value. [values, words]."""
        places = np.arange(len(self.reading.words))
        inside = (places >= self.first[:, None]) & (places <= self.last[:, None])
        return np.asarray(inside / inside.sum(axis=1, keepdims=True), np.float32)

    @cached_property
    def _fixed(self) -> Floats:
        return np.hstack([self._cue_features(self._cues(self.tool)), self._own_features()]).astype(np.float32)

    def state(self, step: Step, steps: Sequence[Step]) -> list[float]:
        """Return the features that all of a decision's options share."""
        picked = step.picks.get(self.parameter.key, [])
        most = max((len(own) for key, own in step.picks.items() if key != self.parameter.key), default=0)
        waiting = [
            each for each in self.tool.parameters if each.key not in step.picks and each.type in _TYPES[1:3]
        ]
        free = self._is_number & ~self._overlap(step.mentions).astype(bool) if self.values else np.zeros(0)
        rivals = [
            each
            for each in self.tool.parameters
            if each.key not in step.picks and each.required and each.type == self.parameter.type
        ]
        last = picked[-1] if picked and isinstance(picked[-1], Mention) else None
        return [
            *self._of_parameter,
            bool(picked),
            min(4, len(picked)) / 2,
            bool(picked) and len(picked) < most,
            most > 1,
            most > 1 and len(picked) >= most,
            step.consumer is not None,
            steps[0] is not step,
            min(6, free.sum()) / 3,
            np.clip(free.sum() - sum(each.required for each in waiting), -3, 3) / 2,
            min(4, len(waiting)) / 2,
            self.reading.segments[step.segment].mood == "condition",
            min(3, len(rivals)) / 2,
            bool(picked and rivals),
            max((float(_query_of(each) @ self.query) for each in rivals), default=0),
            bool(last and _GOES_ON.match(self.reading.request, last.end)),
            min(3, free.sum() // (1 + sum(each.required for each in waiting))) / 2,
            bool(_AGAIN.intersection(self.reading.lowered)),
        ]

    def rows(self, step: Step, steps: Sequence[Step]) -> Floats:
        """Return a row for each value, given what has been picked so far."""
        reading = self.reading
        key = self.parameter.key
        picked = [each for each in step.picks.get(key, []) if isinstance(each, Mention)]
        siblings = [
            each
            for name, own in step.picks.items()
            if name != key
            for each in own
            if isinstance(each, Mention)
        ]
        others = [each for each in steps if each is not step]
        namesakes = [pick for each in others for pick in each.picks.get(key, []) if isinstance(pick, Mention)]
        segments = reading.segment_of[self.first]
        taken = self._overlap(siblings)
        previous = max(siblings, key=lambda each: each.start, default=None)
        is_later = self._starts > (picked[-1].start if picked else -1)
        free = self._is_number & (taken == 0) & is_later
        rank = free.cumsum() - free
        # Where each call's numbers are stated in turn, the next is as many places on as parameters wait.
        waiting = sum(
            each.required and each.type in _TYPES[1:3] and each.key not in step.picks
            for each in self.tool.parameters
        )
        leading = max((own for name, own in step.picks.items() if name != key), key=len, default=[])
        following = [each.start for each in leading[len(picked) + 1 :] if isinstance(each, Mention)]
        due = following[0] if following else len(reading.request)
        columns = [
            (segments >= step.scope.start) & (segments < step.scope.stop),
            segments == step.segment,
            segments < step.scope.start,
            taken,
            self._overlap([pick for each in others for pick in each.mentions]),
            self._overlap(step.consumer.mentions if step.consumer else []),
            [
                any(each.start == pick.start and each.value == pick.value for pick in namesakes)
                for each in self.values
            ],
            [text in {str(each.value).lower() for each in siblings} for text in self._texts],
            self._starts > (previous.start if previous else -1),
            [any(is_joined(reading.request, pick, each) for pick in siblings) for each in self.values],
            free & (rank == 0),
            free & (rank == 1),
            free & (rank == waiting),
            (self._starts > picked[-1].start) & (self._starts < due) if picked else self._starts < due,
            [bool(step.sought) and step.sought <= set(stems(text)) for text in self._texts],
            *self._likeness(picked[-1] if picked else None, siblings),
        ]
        return np.hstack([self._fixed, np.array(columns, np.float32).T])

    def _within_reach(self, scope: range) -> list[Mention]:
        """Keep the values in the step's own segments and the salient ones elsewhere, the nearest first."""
        reading = self.reading

        def remoteness(each: Mention) -> tuple[bool, bool, int]:
            is_far = reading.segment_at(each.start) not in scope
            return each.kind in ("phrase", "rest"), is_far, (each.end - each.start) * (each.kind == "phrase")

        found = values_for(reading, self.parameter)
        found = [
            each
            for each in found
            if each.kind in SALIENT or not all(remoteness(each)[:2]) or str(each.value).isalpha()
        ]
        kept = sorted(range(len(found)), key=lambda at: remoteness(found[at]))[:MOST_VALUES]
        return [found[at] for at in sorted(kept)]

    def _overlap(self, others: Sequence[Mention]) -> NDArray[np.float64]:
        found = np.zeros(len(self.values))
        for each in others:
            if each.kind != "boolean" and not (each.kind == "choice" and each.derived):
                found[(self._starts < each.end) & (each.start < self._ends)] = 1
        return found

    def _likeness(self, last: Mention | None, siblings: Sequence[Mention]) -> NDArray[np.float32]:
        """Compare each value with the one picked before it. Values that make several calls look alike."""
        if last is None:
            return np.zeros((10, len(self.values)), np.float32)
        reading = self.reading
        at = self.values.index(last)
        padded = np.array([*reading.stems, ""])
        meanings = self._inside @ reading.in_context
        between = [sum(last.start < pick.start < each.start for pick in siblings) for each in self.values]
        shape = shape_of(reading.request[last.start : last.end])
        found = [
            [each.kind == last.kind and each.derived == last.derived for each in self.values],
            [text == self._texts[at] for text in self._texts],
            [is_joined(reading.request, last, each) for each in self.values],
            [shape_of(reading.request[each.start : each.end]) == shape for each in self.values],
            padded[self.first - 1] == padded[self.first[at] - 1],
            padded[(self.first - 2).clip(-1)] == padded[max(-1, self.first[at] - 2)],
            padded[self.last + 1] == padded[self.last[at] + 1],
            meanings
            @ meanings[at]
            / np.linalg.norm(meanings, axis=1).clip(1e-6)
            / max(1e-6, float(np.linalg.norm(meanings[at]))),
            np.minimum(between, 2),
            np.log1p((self.first - self.last[at]).clip(0)) / 2,
        ]
        return np.array(found, np.float32)

    def _parameter_features(self) -> list[float]:
        parameter = self.parameter
        named = set(words(parameter.name))
        described = set(words(parameter.description))
        alike = [each for each in self.tool.parameters if each.type == parameter.type]
        return [
            *(parameter.type == name for name in _TYPES),
            *(bool(named & role) + 0.5 * bool(described & role - FUNCTION_WORDS) for role in _ROLES),
            parameter.required,
            parameter.is_list,
            parameter is PICK,
            bool(parameter.choices),
            parameter.default is not None or "default" in described,
            handle_of(parameter) == "id",
            handle_of(parameter) == "email",
            is_free_text(parameter),
            is_temporal(parameter),
            parameter.name.endswith(("1", "_a")),
            parameter.name.endswith(("2", "_b")),
            min(4, len(alike)) / 2,
            min(4, alike.index(parameter)) / 2 if parameter in alike else 0,
        ]

    def _cue_features(self, cues: dict[str, Floats]) -> Floats:
        """Measure how much the words in and around each value point to this parameter, and to its rivals."""
        reading = self.reading
        parameter = self.parameter
        stops = np.array(
            [word in (",", ".", "and", ";", "?") or word[-1].isdigit() for word in reading.lowered] + [True]
        )
        sides = []
        for places in (
            self.first[:, None] - 1 - np.arange(_WINDOW),
            self.last[:, None] + 1 + np.arange(_WINDOW),
        ):
            places = np.where((places < 0) | (places >= len(reading.words)), -1, places)
            sides.append((places, _DECAY * 0.35 ** (stops[places].cumsum(axis=1) - stops[places])))

        def around(cue: Floats) -> list[Floats]:
            return [(cue[:, places] * weights).max(axis=2) for places, weights in sides] + [
                cue[:, :-1] @ self._inside.T
            ]

        own = cues[parameter.key]
        is_numeric = parameter.type in _TYPES[1:3]
        rivals = [
            each
            for each in self.tool.parameters
            if each != parameter and (each.type in _TYPES[1:3]) == is_numeric
        ]
        mine = np.stack(around(own))
        scores = [np.stack(around(cues[each.key][:3].sum(axis=0, keepdims=True)))[:, 0] for each in rivals]
        total = np.stack(around(own[:3].sum(axis=0, keepdims=True)))[:, 0]
        strongest = np.max(scores, axis=0) if scores else 0 * total
        near = total[:2].sum(axis=0)
        margin = near - (np.max([each[:2].sum(axis=0) for each in scores], axis=0) if scores else 0)
        edges = [own[:, self.first - 1], own[:, self.last + 1], own[:3, self.first], own[:3, self.last]]
        return np.vstack(
            [*mine, *edges, total - strongest, margin, near - near.max(), total[2] - total[2].max()]
        ).T

    def _own_features(self) -> Floats:
        reading = self.reading
        parameter = self.parameter
        examples = [
            *examples_in(parameter),
            *re.findall(r"(?:such as|e\.g\.,?|like) (\S*\w)", parameter.description),
        ]
        shapes = set(map(shape_of, examples))
        default = str(json.loads(parameter.default or "null")).lower()
        named = set(stems(self.tool.name))
        about = set(stems(self.tool.description))
        lowered = [*reading.lowered, "."]
        content = np.append(reading.is_content, False)
        capital = np.array([word[0].isupper() for word in reading.words] + [False])
        enclosing = [each for each in reading.salient if each.kind != "number"]
        choices = embeddings.encode_cached(
            choice_texts([each.value for each in self.values if each.kind == "choice"])
        )
        likeness = iter((choices @ reading.alone.T).max(axis=1).tolist())
        suits = embeddings.encode_cached([*_MEANINGS.values(), "date or time"]) @ self.query
        rows = []
        for each, text, first, last in zip(self.values, self._texts, self.first, self.last, strict=True):
            before = first - 1 - (each.kind == "quoted" or lowered[first - 1] == "$")
            before -= lowered[before] in DETERMINERS
            holders = {
                own.kind
                for own in enclosing
                if own.start <= each.start
                and each.end <= own.end
                and own.end - own.start > each.end - each.start
            }
            meaning = next(at for at, pattern in enumerate(_MEANINGS) if re.search(pattern, str(each.value)))
            meaning = -1 if each.kind in ("date", "time", "moment") else meaning
            size = abs(each.value) if each.kind == "number" else 0
            rows.append([
                *(each.kind == kind for kind in KINDS),
                *(lowered[before] in group for group in _BEFORE),
                each.derived,
                4 * (suits[meaning] - suits.mean()) * isinstance(each.value, str),
                *(meaning == at for at in (0, 4, 5)),
                each.value is True,
                next(likeness) if each.kind == "choice" else 0,
                text == default,
                text in parameter.description.lower(),
                shape_of(str(each.value)) in shapes,
                bool(holders & {"quoted", "message"}),
                bool(holders & {"date", "time", "moment"}),
                bool(holders & {"name", "identifier"}),
                "numbers" in holders,
                1500 < size < 2100,
                lowered[last + 1] in ("%", "percent"),
                lowered[first - 1] == "$",
                text.isdigit(),
                reading.words[first].isupper(),
                lowered[first] in DETERMINERS,
                lowered[last + 1] in ("'", "\u2019"),
                lowered[last + 1] in (".", "?", ","),
                lowered[first] == reading.segments[reading.segment_of[first]].verb,
                bool(_BEFORE[-1].intersection(lowered[max(0, first - 4) : first])),
                np.log(last - first + 1),
                "," in text,
                bool(_GOES_ON.match(reading.request, each.end)),
                lowered[last + 1] == "," and capital[min(last + 2, len(lowered) - 1)],
                lowered[first - 1] in ("(", "["),
                0 < size < 1,
                bool(unit := unit_at(reading.request, each.start, each.end) if size else ""),
                bool(unit) and names_unit(unit, f"{parameter.name} {parameter.description}"),
            ])  # fmt: skip
        shares = np.array(
            [
                capital[:-1],
                content[:-1],
                [own in named for own in reading.stems],
                [own in about for own in reading.stems],
            ]
        )
        borders = [side[places] for side in (capital, content) for places in (self.first - 1, self.last + 1)]
        return np.hstack([np.array(rows, np.float32), self._inside @ shares.T, np.array(borders).T])


def cues_of(reading: Reading, tool: Tool) -> dict[str, Floats]:
    """Score each word as a cue for each of a tool's parameters. Each is [5, words + 1], ending in zeros.

    The scores are for a stem of the name, a stem of the description, the likeness of the word to the name,
    and its likeness to the description, alone and in context.
    """
    parameters = [*tool.parameters, PICK]
    vectors = embeddings.encode_cached([text for each in parameters for text in parameter_texts(each)])
    names = [{*stems(" ".join(each.path[-2:])), each.name.lower()} for each in parameters]
    descriptions = [set(stems(each.description)) for each in parameters]

    def shared(sets: list[set[str]]) -> Floats:
        has = np.array([[each in own for each in reading.stems] for own in sets], np.float32)
        return np.asarray(has / np.sqrt(has.sum(axis=0).clip(1)))

    alone = vectors @ reading.alone.T
    scores = [
        shared(names),
        0.7 * shared(descriptions),
        alone[::2],
        2 * alone[1::2],
        3 * vectors[1::2] @ reading.in_context.T,
    ]
    padded = np.pad(np.stack(scores, axis=1), ((0, 0), (0, 0), (0, 1)))
    return {each.key: own for each, own in zip(parameters, padded, strict=True)}
