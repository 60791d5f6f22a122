"""This module makes the mistakes that people make in a program: in a formula, or in a table of data.

Each function returns the program with one mistake, or None if the program has no place for it. Whether the
model is then infeasible is for the caller to check.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from proctor.apps.lp.model.faults import mistyped, slipped
from proctor.apps.lp.model.model import Floats
from proctor.apps.lp.model.rounding import digits_of, significant
from proctor.apps.lp.model.sampling import pick
from proctor.apps.lp.programs.language import Factor, Index, Program, Rule, Term, Variable

Rng = np.random.Generator
Mistake = Callable[[Program, Rng], Program | None]
_UNITS = (1000, 1000, 1000, 100, 100, 1e6, 10, 60, 60, 24, 7, 12)
_CONVERSIONS = (2.20462, 1.60934, 3.78541, 3.6, 4.184, 2.54, 3.28084, 2.47105, 42, 52, 365, 3600)
_NEW_RULES = ("policy", "extra_limit", "side_rule", "cap", "target", "fairness", "new_rule")


def wrong_sense(program: Program, rng: Rng) -> Program | None:
    rule = pick(rng, program.rules)
    if rule.sense == "==":
        return None
    flipped = "<=" if rule.sense == ">=" else ">="
    return _with_rule(program, rule, rule._replace(sense=pick(rng, (flipped, "=="))))


def wrong_sign(program: Program, rng: Rng) -> Program | None:
    rule, term = _any_term(program, rng)
    return _with_term(program, rule, term, term._replace(number=-term.number))


def missing_term(program: Program, rng: Rng) -> Program | None:
    rule, term = _any_term(program, rng)
    has_another = any(other.variable for other in rule.terms if other is not term)
    return _with_term(program, rule, term) if term.variable and has_another else None


def extra_term(program: Program, rng: Rng) -> Program | None:
    rule = pick(rng, program.rules)
    head = pick(rng, program.variables).head
    is_new = all(term.variable != head for term in rule.terms)
    if not is_new or not set(rule.head.letters) <= set(head.letters):
        return None
    terms = (*rule.terms, Term(pick(rng, (-1.0, 1.0)), (), head))
    return _with_rule(program, rule, rule._replace(terms=terms))


def missing_member(program: Program, rng: Rng) -> Program | None:
    """A sum leaves out one member of its set, most often the last."""
    rule, term = _any_term(program, rng)
    summed = [
        each for each in (term.variable.letters if term.variable else "") if each not in rule.head.letters
    ]
    if not summed:
        return None
    letter = pick(rng, summed)
    kept = np.ones(len(program.sets[letter]))
    kept[pick(rng, (0, -1, -1, int(rng.integers(len(kept)))))] = 0
    program = replace(program, tables={**program.tables, "kept_members": kept})
    tables = (*term.tables, Factor("kept_members", (Index(letter),)))
    return _with_term(program, rule, term, term._replace(tables=tables))


def extra_member(program: Program, rng: Rng) -> Program | None:
    """A rule loses the condition that limits where it holds."""
    rule = pick(rng, program.rules)
    return _with_rule(program, rule, rule._replace(condition=Term(1.0))) if rule.condition.tables else None


def index_off(program: Program, rng: Rng) -> Program | None:
    def moved(offsets: tuple[int, ...]) -> tuple[int, ...]:
        step = pick(rng, (-1, 1, -2 * offsets[0] or 1))
        return (offsets[0] + step,) if len(offsets) == 1 else offsets

    return _with_offsets(program, rng, moved)


def window_off(program: Program, rng: Rng) -> Program | None:
    def resized(offsets: tuple[int, ...]) -> tuple[int, ...]:
        longer = (*offsets, offsets[-1] - 1)
        return pick(rng, (longer, offsets[:-1], offsets[1:])) if len(offsets) > 1 else offsets

    return _with_offsets(program, rng, resized)


def wrong_domain(program: Program, rng: Rng) -> Program | None:
    old: Variable = pick(rng, program.variables)
    if old.lower.number < 0:
        new = old._replace(lower=Term(0.0))
    elif old.upper == Term(1.0):
        new = old._replace(integer=True)
    else:
        binary = old._replace(integer=True, lower=Term(0.0), upper=Term(1.0))
        new = pick(rng, (binary, old._replace(integer=True)), (1 + 3 * old.integer, 1))
    return replace(program, variables=tuple(new if each is old else each for each in program.variables))


def small_big_m(program: Program, rng: Rng) -> Program | None:
    if "big_m" not in program.tables:
        return None
    smaller = program.tables["big_m"] / pick(rng, (10, 10, 20, 100, 100, 200, 1000))
    return replace(program, tables={**program.tables, "big_m": np.maximum(smaller, 1.0)})


def new_rule(program: Program, rng: Rng) -> Program | None:
    """A new rule caps a variable, asks for some of it, or ties it to another."""
    variable = pick(rng, program.variables).head
    head = Factor(pick(rng, _NEW_RULES), tuple(index for index in variable.indices if rng.random() < 0.6))
    partners = [each.head for each in program.variables if set(head.letters) <= set(each.head.letters)]
    if (partner := pick(rng, partners)) != variable and rng.random() < 0.4:
        other = Term(-pick(rng, (0.1, 0.2, 0.25, 0.5, 1.0, 2.0)), (), partner)
    else:
        typical = float(np.mean(program.tables[pick(rng, program.data)])) * 2 ** rng.uniform(-2, 2)
        other = Term(-pick(rng, (float(f"{typical:.1g}"), 0.0, 1.0, 2.0), (6, 1, 1, 1)))
    rule = Rule(head, (Term(1.0, (), variable), other), pick(rng, ("<=", ">=", "=="), (3, 2, 1)))
    return replace(program, rules=(*program.rules, rule))


def slip(program: Program, rng: Rng) -> Program | None:
    name, values = _any_table(program, rng)
    cell = rng.integers(values.size)
    if not (old := float(values.flat[cell])):
        return None
    values.flat[cell] = pick(rng, (slipped, mistyped), (2, 1))(rng, old)
    return _with_table(program, name, values)


def blank(program: Program, rng: Rng) -> Program | None:
    name, values = _any_table(program, rng)
    values.flat[rng.integers(values.size)] = 0.0
    return _with_table(program, name, values) if values.size > 2 else None


def exchanged(program: Program, rng: Rng) -> Program | None:
    """Two cells of a table have changed places, or the same cell of two tables has."""
    name, values = _any_table(program, rng)
    other_name, others = (name, values) if rng.random() < 0.6 else _any_table(program, rng)
    if others.shape != values.shape or values.size < 2:
        return None
    cell = rng.integers(values.size)
    other = rng.integers(values.size) if other_name == name else cell
    values.flat[cell], others.flat[other] = others.flat[other], values.flat[cell]
    return _with_table(_with_table(program, name, values), other_name, others)


def wrong_unit(factors: tuple[float, ...], is_whole: bool, program: Program, rng: Rng) -> Program | None:
    """A whole table is in another unit, or else one row or column of it is."""
    name, values = _any_table(program, rng)
    part: list[Any] = [slice(None)] * values.ndim
    if not is_whole:
        if values.size < 3:
            return None
        axis = rng.integers(values.ndim)
        part[axis] = rng.integers(values.shape[axis])
    values[tuple(part)] *= float(pick(rng, factors)) ** pick(rng, (-1, 1))
    # Short numbers stand for a conversion that was forgotten, and long ones for one that was made.
    return _with_table(program, name, significant(values, pick(rng, (3, 6, 12))))


def too_tight(program: Program, rng: Rng) -> Program | None:
    name, _ = _any_table(program, rng)
    return scaled_table(program, name, rng.uniform(1.8, 5) ** pick(rng, (-1, 1)))


def scaled_table(program: Program, name: str, factors: Any) -> Program | None:
    """Multiply a table, and round it as it was rounded before, so that its digits give nothing away."""
    old = program.tables[name]
    new = significant(np.asarray(old * factors), max(2, *map(digits_of, np.ravel(old).tolist())))
    is_whole = (old == np.round(old)).all()
    return _with_table(program, name, np.maximum(new.round(), old > 0) if is_whole else new)


def _any_term(program: Program, rng: Rng) -> tuple[Rule, Term]:
    rule = pick(rng, program.rules)
    return rule, pick(rng, rule.terms)


def _any_table(program: Program, rng: Rng) -> tuple[str, Floats]:
    name = pick(rng, program.data)
    return name, np.array(program.tables[name])


def _with_rule(program: Program, old: Rule, new: Rule) -> Program:
    return replace(program, rules=tuple(new if rule is old else rule for rule in program.rules))


def _with_term(program: Program, rule: Rule, old: Term, *new: Term) -> Program:
    terms = (*(term for term in rule.terms if term is not old), *new)
    return _with_rule(program, rule, rule._replace(terms=terms))


def _with_table(program: Program | None, name: str, values: Floats) -> Program | None:
    """Return the program with a new table, or None if a rule would then divide by zero."""
    if program is None:
        return None
    factors = (table for rule in program.rules for term in rule.terms for table in term.tables)
    if not np.all(values) and any(table.name == name and table.power < 0 for table in factors):
        return None
    return replace(program, tables={**program.tables, name: np.asarray(values)})


def _with_offsets(
    program: Program, rng: Rng, change: Callable[[tuple[int, ...]], tuple[int, ...]]
) -> Program | None:
    rule, term = _any_term(program, rng)
    if term.variable is None or "t" not in rule.head.letters:
        return None
    indices = tuple(
        index._replace(offsets=change(index.offsets)) if index.letter == "t" else index
        for index in term.variable.indices
    )
    if indices == term.variable.indices:
        return None
    return _with_term(program, rule, term, term._replace(variable=term.variable._replace(indices=indices)))


MISTAKES: dict[str, Mistake] = {
    "sense": wrong_sense,
    "sign": wrong_sign,
    "missing term": missing_term,
    "extra term": extra_term,
    "missing member": missing_member,
    "extra member": extra_member,
    "index": index_off,
    "window": window_off,
    "domain": wrong_domain,
    "big-M": small_big_m,
    "new rule": new_rule,
    "slip": slip,
    "blank": blank,
    "exchanged": exchanged,
    "table unit": partial(wrong_unit, _UNITS, True),
    "slice unit": partial(wrong_unit, _UNITS, False),
    "conversion": partial(wrong_unit, _CONVERSIONS, True),
    "too tight": too_tight,
}
