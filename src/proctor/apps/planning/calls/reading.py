"""This module works out, once for a request, everything that does not depend on the policy's choices."""

import datetime
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from proctor.apps.planning.language import embeddings
from proctor.apps.planning.language.clauses import gist_of, spaced, stem, words
from proctor.apps.planning.language.mentions import SALIENT, mentions
from proctor.apps.planning.language.segments import segments
from proctor.apps.planning.language.words import FUNCTION_WORDS, word_spans
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.json_schema import Field
from proctor.apps.planning.tools.tool_index import BLEND, ToolIndex

_LONGEST_DESCRIPTION = 120
_MOST_TOOL_WORDS = 40


class Reading:
    """A reading holds a request's segments, words, mentions and embeddings, and how well each tool matches.

    With `keep`, the request's embeddings go into the disk cache, as training wants.
    """

    def __init__(
        self, tool_index: ToolIndex, request: str, today: datetime.date, *, keep: bool = False
    ) -> None:
        self.tool_index = tool_index
        self.request = request
        self.keep = keep
        self.today = today
        self.segments = segments(request, tool_index.leading_verbs)
        self.mentions = mentions(request, self.segments, today)
        self.salient = [each for each in self.mentions if each.kind in SALIENT and not each.derived]
        spans = word_spans(request)
        self.starts = np.array([start for start, _ in spans])
        self.words = [request[start:end] for start, end in spans]
        self.lowered = [word.lower() for word in self.words]
        self.stems = list(map(stem, self.lowered))
        self.is_content = np.array([word.isalpha() and word not in FUNCTION_WORDS for word in self.lowered])
        self.segment_of = np.zeros(len(spans), np.int64)
        """This is the place in `segments` of each word."""
        for at, segment in enumerate(self.segments):
            self.segment_of[(self.starts >= segment.start) & (self.starts < segment.end)] = at
        self.gists = [gist_of(segment.text) for segment in self.segments]

    def word_at(self, character: int) -> int:
        return max(0, int(self.starts.searchsorted(character, side="right")) - 1)

    def segment_at(self, character: int) -> int:
        return int(self.segment_of[self.word_at(character)])

    @property
    def texts(self) -> list[str]:
        """Return the texts whose embeddings the reading needs."""
        return [
            *self.gists,
            *(word for word, content in zip(self.lowered, self.is_content, strict=True) if content),
        ]

    @cached_property
    def _vectors(self) -> embeddings.Vectors:
        return (embeddings.encode_cached if self.keep else embeddings.encode)(self.texts)

    @cached_property
    def alone(self) -> embeddings.Vectors:
        """Return the embedding of each content word on its own, and zeros for the rest. [words, width]."""
        found = np.zeros((len(self.words), embeddings.WIDTH), np.float32)
        found[self.is_content] = self._vectors[len(self.gists) :]
        return found

    @cached_property
    def in_context(self) -> embeddings.Vectors:
        return embeddings.in_context([self.request], keep=self.keep)[0]

    @cached_property
    def similarities(self) -> embeddings.Vectors:
        """Score each segment, and last the whole request, against each tool. [segments + 1, tools, 5]."""
        texts = [*self.gists, " ".join(self.gists)]
        if self.tool_index.vectors is None:
            return self.tool_index.similarities(texts, None)
        parts = self._vectors[: len(self.gists)]
        whole = np.sqrt([len(gist) for gist in self.gists], dtype=np.float32) @ parts
        return self.tool_index.similarities(texts, np.vstack([parts, whole / np.linalg.norm(whole)]))

    @cached_property
    def fit(self) -> embeddings.Vectors:
        """Return one score for each segment and tool, in which the whole request has a small part."""
        blended = self.similarities @ BLEND
        return np.asarray(0.85 * blended[:-1] + 0.15 * blended[-1])


def parameter_texts(parameter: Field) -> tuple[str, str]:
    """Return a parameter's name in words, and that name with the start of its description."""
    name = spaced(" ".join(parameter.path[-2:])).lower()
    return name, f"{name}: {parameter.description[:_LONGEST_DESCRIPTION]}"


def name_words(tool: Tool) -> list[str]:
    return _content(tool.name) or [tool.name]


def tool_words(tool: Tool) -> list[str]:
    """Return the words of a tool's name, and then those of its description, parameters and choices."""
    others = [f"{each.name} {' '.join(map(str, each.choices[:6]))}" for each in tool.parameters]
    text = " ".join([tool.description[:_LONGEST_DESCRIPTION], *tool.skills, *others])
    return [*name_words(tool), *_content(text)[:_MOST_TOOL_WORDS]]


def choice_texts(choices: Sequence[object]) -> list[str]:
    return [spaced(str(each)).lower() or str(each) for each in choices]


def _content(text: str) -> list[str]:
    return list(dict.fromkeys(word for word in words(text) if word not in FUNCTION_WORDS))
