"""This module defines what the call policy produces: steps, each of which stands for one call or several."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from proctor.apps.planning.language.mentions import Mention
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.json_schema import Field

PICK = Field(("$name",), "string", "The name or title of the one that is wanted")
"""A look-up that lists many things, and takes no query, is given this parameter to pick one of them by."""


@dataclass(eq=False)
class Step:
    """A step is a tool, with the values that were picked for each of its parameters, by their keys.

    Its values are expected in the segments of its `scope`. A look-up that the request only implies has the
    `consumer` that needs it, and the stems of the thing that is `sought`.
    """

    tool: Tool
    segment: int
    scope: range = range(0)
    picks: "dict[str, list[Mention | Source]]" = field(default_factory=dict)
    consumer: "Step | None" = None
    sought: frozenset[str] = frozenset()

    @property
    def mentions(self) -> list[Mention]:
        return [each for own in self.picks.values() for each in own if isinstance(each, Mention)]

    @property
    def sources(self) -> "list[Source]":
        return [each for own in self.picks.values() for each in own if isinstance(each, Source)]


@dataclass(frozen=True)
class Source:
    """A source is a part of a tool's result. With no `step`, that tool has yet to be added as a look-up.

    `result` is None if the tool has no output schema. The part is then the one that means `wanted`, or the
    whole result if that is empty.
    """

    step: Step | None
    tool: Tool
    result: Field | None
    wanted: str = ""


@dataclass
class Draft:
    """A draft holds the steps, each after those that it takes results from, and the segments with no tool."""

    steps: list[Step] = field(default_factory=list)
    unsupported: list[int] = field(default_factory=list)


def overlaps(mention: Mention, others: Sequence[Mention]) -> bool:
    return any(mention.start < each.end and each.start < mention.end for each in others)
