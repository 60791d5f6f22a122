"""This module defines a planted fault, and the ways in which a number gets mistyped."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from proctor.apps.lp.model.model import Edit, Model, Step
from proctor.apps.lp.model.rounding import digits_of
from proctor.apps.lp.model.sampling import pick

FaultKind: TypeAlias = Literal["sense", "stale", "bound", "coefficient", "missing", "rhs"]


@dataclass(frozen=True)
class Fault:
    """`step` plants the fault in a correct model and `undo` removes it. A stale row is simply dropped."""

    kind: FaultKind
    step: Step
    undo: Step

    @classmethod
    def of(cls, kind: FaultKind, model: Model, step: Step) -> "Fault":
        undo = [
            Edit("drop", edit.line) if kind == "stale" else edit._replace(new=value_at(model, edit))
            for edit in step
        ]
        return cls(kind, step, tuple(undo))

    @property
    def lines(self) -> set[int]:
        return {edit.line for edit in self.step}


def value_at(model: Model, place: Edit) -> float:
    """Return the value that an edit would overwrite."""
    if place.change == "coefficient":
        return model.coefficient(place.line, place.column)
    if place.change == "sense":
        return float(model.senses()[place.line])
    return float((model.upper if place.change == "upper" else model.lower)[place.line])


def slipped(rng: np.random.Generator, old: float) -> float:
    """Return the number with the wrong sign, or multiplied by a power of ten."""
    factor = pick(rng, (-1, 1e-3, 1e-2, 1e-1, 1e1, 1e2, 1e3), (3, 1, 1, 2, 2, 1, 1))
    return float(f"{old * factor:.12g}")


def scaled(old: float, factor: float, least_digits: int = 1) -> float:
    """Scale a number and keep its count of digits, so that roundness does not reveal the fault."""
    new = float(f"{old * factor:.{max(digits_of(old), least_digits)}g}")
    return float(round(new)) if old == round(old) and abs(new) > 1 else new


def mistyped(rng: np.random.Generator, old: float) -> float:
    """Return the number with its first two digits swapped, or the first wrong, doubled or left out."""
    mantissa, exponent = f"{abs(old):.11e}".split("e")
    digits = mantissa.replace(".", "")
    typed, shift = pick(rng, [
        (digits[1] + digits[0] + digits[2:], 0),
        (str(rng.integers(1, 10)) + digits[1:], 0),
        (digits[0] + digits, 1),
        (digits[1:], -1),
    ])  # fmt: skip
    return float(np.sign(old)) * float(f"{typed[0]}.{typed[1:]}e{int(exponent) + shift}")
