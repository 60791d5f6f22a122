"""This module proposes mistakes in the formulas of the families that a conflict involves."""

from collections.abc import Iterator

import numpy as np

from proctor.apps.lp.causes.certificates import Certificates
from proctor.apps.lp.causes.hypothesis import Hypothesis
from proctor.apps.lp.causes.missing_terms import MissingTerms
from proctor.apps.lp.causes.rule_hypotheses import RuleHypotheses
from proctor.apps.lp.causes.term_hypotheses import TermHypotheses
from proctor.apps.lp.structure.terms import Formulas

_MOST_FAMILIES = 12
_MOST_TERMS = 16


def formula_hypotheses(formulas: Formulas, certificates: Certificates) -> Iterator[Hypothesis]:
    indexing = formulas.indexing
    whole = RuleHypotheses(formulas, certificates)
    present = TermHypotheses(formulas, certificates)
    missing = MissingTerms(formulas, certificates)
    numbers = np.unique(indexing.family_of[certificates.involved])
    numbers = numbers[np.argsort(~certificates.suffices[numbers], kind="stable")]
    for number in numbers[:_MOST_FAMILIES].tolist():
        family = indexing.families[number]
        if not family.is_row:
            yield from whole.domains(family)
            continue
        yield from whole.senses(family)
        yield from whole.rules(family)
        for term in formulas.terms(family)[:_MOST_TERMS]:
            yield from present.of(term)
            yield from missing.members(term)
        yield from missing.terms(family)
    if certificates.is_integer:
        yield from whole.relaxations()
