"""This module defines a hypothesis: one change to the program behind a model, which may undo a mistake."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

from proctor.apps.lp.causes.patch import Patch

Kind: TypeAlias = Literal[
    "cell", "slice", "table", "sense", "sign", "extra term", "missing term", "missing member", "index",
    "domain", "big-M", "rule", "part of a rule", "shortage", "unknown",
]  # fmt: skip
KINDS: tuple[Kind, ...] = get_args(Kind)
DATA_KINDS = KINDS[:3]


@dataclass(frozen=True, eq=False)
class Hypothesis:
    kind: Kind
    place: Hashable
    """Hypotheses with one place differ only in the new value, and together make one cause."""
    text: str
    patch: Patch = field(default_factory=Patch)
    traits: Mapping[str, float] = field(default_factory=dict)
    """These are the measures of plausibility that only its proposer knows."""
    factor: float = 1.0
    rescaled: Callable[[float], "Hypothesis"] | None = None
    """Where the factor is only a guess at the least that is enough, this gives the hypothesis another."""


SHORTAGE = Hypothesis("shortage", "shortage", "The model asks for more than there is.")
UNKNOWN = Hypothesis("unknown", "unknown", "The cause is none of those proposed.")
