"""This module doubts hypotheses that fit a model's numbers, but that no modeller would take seriously.

The programs of training have too few such look-alikes for the ranker to have learned them.
"""

import numpy as np

from proctor.apps.lp.causes.hypothesis import Hypothesis
from proctor.apps.lp.structure.terms import Formulas

_DOUBT = 0.02


def credibility(hypothesis: Hypothesis, formulas: Formulas) -> float:
    """Return the factor by which a hypothesis's probability is multiplied."""
    patch = hypothesis.patch
    traits = hypothesis.traits
    match hypothesis.kind:
        case "big-M":
            # A sum of many binaries, such as setup times, is no big-M.
            is_doubtful = len(np.unique(patch.rows)) < len(patch.rows)
        case "domain":
            is_doubtful = bool(traits.get("binary") and traits.get("relaxes")) and _switches(
                patch.lines[0], formulas
            )
        case "missing member":
            # Where half of a sum is absent and is used elsewhere, the rule is for a subset, such as one
            # region.
            is_doubtful = traits["zeros"] >= 0.5 and not traits["unused"] and not traits["blank"]
        case "cell":
            is_doubtful = bool(traits.get("blank")) and _is_fixed_alone(patch.lines, formulas)
        case _:
            is_doubtful = False
    return _DOUBT if is_doubtful else 1.0


def _switches(line: int, formulas: Formulas) -> bool:
    """Tell whether a binary column's family turns a quantity on and off."""
    families = formulas.indexing.families
    own = families[formulas.indexing.family_of[line]]
    terms = (term for family in families for term in formulas.terms(family) if term.columns is own)
    return any(
        term.is_switch and np.abs(formulas.model.matrix.data[term.entries]).min() > 1 for term in terms
    )


def _is_fixed_alone(lines: np.ndarray, formulas: Formulas) -> bool:
    """Tell whether a zero bound is the one exception to a bound that a whole family shares."""
    model = formulas.model
    family = formulas.indexing.families[formulas.indexing.family_of[lines[0]]]
    return not family.is_row and len(np.unique(model.upper[family.lines])) == 2 and len(lines) == 1
