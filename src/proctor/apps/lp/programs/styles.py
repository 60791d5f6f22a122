"""This module names and arranges a compiled program as Pyomo, PuLP, gurobipy, linopy or PyPSA would."""

import re
from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.sparse import csr_array

from proctor.apps.lp.model.model import Indices, Model
from proctor.apps.lp.model.sampling import pick
from proctor.apps.lp.programs.language import Program

Speller = Callable[[str, tuple[str, ...], int], str]
"""A speller is given a line's family, its labels and its running number."""


def _pyomo(family: str, labels: tuple[str, ...], number: int) -> str:
    return f"{family}({re.sub(r'[ :-]', '_', '_'.join(labels))})" if labels else family


def _pulp(family: str, labels: tuple[str, ...], number: int) -> str:
    return re.sub(r"[ -]", "_", "_".join([family, *labels]))


def _gurobi(family: str, labels: tuple[str, ...], number: int) -> str:
    return f"{family}[{','.join(labels)}]" if labels else family


def _linopy(family: str, labels: tuple[str, ...], number: int) -> str:
    return f"{family}({','.join(labels).replace(' ', '')})#{number}"


def _numbered(prefix: str) -> Speller:
    return lambda family, labels, number: f"{prefix}{number}"


_STYLES: dict[str, tuple[Speller, Speller, float]] = {
    "pyomo": (_pyomo, _pyomo, 5),
    "pyomo list": (lambda family, labels, number: f"limits({number + 1})", _pyomo, 0.5),
    "pulp": (_pulp, _pulp, 3),
    "pulp unnamed": (_numbered("_C"), _pulp, 1),
    "gurobipy": (_gurobi, _gurobi, 4),
    "gurobipy unnamed": (_numbered("R"), _gurobi, 0.7),
    "linopy": (_linopy, _linopy, 1.5),
    "linopy unnamed": (_numbered("c"), _numbered("x"), 0.7),
    "pypsa": (_linopy, _linopy, 1.5),
}
"""Each style has a speller for rows, one for columns, and a weight."""


def styled(
    program: Program, models: list[Model], used: Indices, rng: np.random.Generator
) -> tuple[str, list[Model]]:
    """Write the `used` lines of some versions of one program in a random style, and return its name too."""
    style = pick(rng, list(_STYLES), [weight for _, _, weight in _STYLES.values()])
    heads = program.heads
    is_terse = rng.random() < 0.3
    families = [
        f"eq{chr(97 + place)}" if is_terse else each.head.name for place, each in enumerate(program.rules)
    ]
    families += [each.head.name for each in program.variables]
    lines = [
        (place, labels)
        for place, head in enumerate(heads)
        for labels in product(*(program.sets[letter] for letter in head.letters))
    ]
    lines = [lines[line] for line in used.tolist()]
    rows = int((used < models[0].rows).sum())
    names = tuple(
        _STYLES[style][:2][line >= rows](families[place], labels, line - rows * (line >= rows))
        for line, (place, labels) in enumerate(lines)
    )
    # People seldom write a rule so that all its terms are negative.
    is_mixed = [len({term.number > 0 for term in rule.terms if term.variable}) > 1 for rule in program.rules]
    is_negated = rng.random(len(is_mixed)) < np.where(is_mixed, 0.4, 0.08)
    signs = np.where(is_negated, -1.0, 1.0)[[place for place, _ in lines[:rows]]]
    written = []
    for model in models:
        named = replace(model, names=("",) * len(model.lower)).select(used[:rows], used[rows:] - model.rows)
        written.append(_negated(replace(named, names=names), signs))
    if style == "pypsa":
        written = _bounds_as_rows(written)
    return style, written


def _negated(model: Model, signs: np.ndarray) -> Model:
    """Multiply rows by these signs, as moving every term to the other side does."""
    matrix = model.matrix.copy()
    matrix.data *= signs[model.entry_rows()]
    is_negated = np.append(signs < 0, np.zeros(model.columns, bool))
    lower = np.where(is_negated, -model.upper, model.lower) + 0.0
    upper = np.where(is_negated, -model.lower, model.upper) + 0.0
    return replace(model, matrix=matrix, lower=lower, upper=upper)


def _bounds_as_rows(models: list[Model]) -> list[Model]:
    """State the bounds of continuous columns as rows, as PyPSA does."""
    first = models[0]
    rows = first.rows
    is_continuous = ~np.any([model.integer for model in models], axis=0)
    below = np.flatnonzero(is_continuous & np.isfinite(first.lower[rows:]))
    above = np.flatnonzero(is_continuous & np.isfinite(first.upper[rows:]))
    columns = np.append(below, above)
    names = [first.names[rows + column].replace("(", "-fix-lower(", 1) for column in below]
    names += [first.names[rows + column].replace("(", "-fix-upper(", 1) for column in above]
    matrix = csr_array(
        (np.ones(len(columns)), columns, np.arange(len(columns) + 1)), (len(columns), first.columns)
    )
    is_freed = np.append(np.zeros(rows, bool), is_continuous)
    return [
        replace(
            model,
            lower=np.where(is_freed, -np.inf, model.lower),
            upper=np.where(is_freed, np.inf, model.upper),
        ).with_rows(
            names,
            matrix,
            np.append(model.lower[rows + below], np.full(len(above), -np.inf)),
            np.append(np.full(len(below), np.inf), model.upper[rows + above]),
        )
        for model in models
    ]
