"""This module rewrites a program in ways that keep its meaning, as different modellers would state it."""

from dataclasses import replace

import numpy as np

from proctor.apps.lp.model.sampling import pick
from proctor.apps.lp.programs.language import Factor, Program, Rule, Term, Variable

_INFINITY = Term(np.inf)


def restated(program: Program, rng: np.random.Generator) -> Program:
    for _ in range(pick(rng, (0, 1, 2, 3), (3, 4, 2, 1))):
        program = pick(rng, (_with_a_total, _with_a_slack, _with_a_bound_as_a_rule), (3, 1, 3))(program, rng)
    return program


def _with_a_total(program: Program, rng: np.random.Generator) -> Program:
    """Define a variable as one term of a rule, and use it there."""
    rule = pick(rng, program.rules)
    term = pick(rng, rule.terms)
    if term.variable is None or (not term.tables and term.variable.letters == rule.head.letters):
        return program
    head = Factor(
        f"{pick(rng, ('total', 'used', 'level', 'amount'))}{'_' + rule.head.name}", rule.head.indices
    )
    if any(each.head.name == head.name for each in program.variables):
        return program
    is_signed = any((program.tables[table.name] < 0).any() for table in term.tables)
    is_signed |= (
        next(each for each in program.variables if each.head.name == term.variable.name).lower.number < 0
    )
    variable = Variable(head, Term(-np.inf if is_signed else 0.0), _INFINITY, False, rule.condition)
    defining = (term._replace(number=abs(term.number)), Term(-1.0, (), head))
    name = pick(rng, ("define_", "calc_", "eq_", "sum_")) + head.name
    terms = (
        *(other for other in rule.terms if other is not term),
        Term(float(np.sign(term.number)), (), head),
    )
    rules = [each._replace(terms=terms) if each is rule else each for each in program.rules]
    rules.append(Rule(head._replace(name=name), defining, "==", rule.condition))
    return replace(program, variables=(*program.variables, variable), rules=tuple(rules))


def _with_a_slack(program: Program, rng: np.random.Generator) -> Program:
    rule = pick(rng, program.rules)
    if rule.sense == "==":
        return program
    head = rule.head._replace(name=f"{'spare' if rule.sense == '<=' else 'surplus'}_{rule.head.name}")
    variable = Variable(head, Term(0.0), _INFINITY, False, rule.condition)
    equality = rule._replace(
        terms=(*rule.terms, Term(1.0 if rule.sense == "<=" else -1.0, (), head)), sense="=="
    )
    rules = tuple(equality if each is rule else each for each in program.rules)
    return replace(program, variables=(*program.variables, variable), rules=rules)


def _with_a_bound_as_a_rule(program: Program, rng: np.random.Generator) -> Program:
    old = pick(rng, program.variables)
    is_upper = rng.random() < 0.6
    bound = old.upper if is_upper else old.lower
    if not bound.tables:
        return program
    new = (
        old._replace(upper=_INFINITY)
        if is_upper
        else old._replace(lower=Term(-np.inf if bound.number < 0 else 0.0))
    )
    name = old.head.name + pick(rng, ("_max", "_limit", "_cap") if is_upper else ("_min", "_floor"))
    terms = (Term(1.0, (), old.head), bound._replace(number=-bound.number))
    rule = Rule(old.head._replace(name=name), terms, "<=" if is_upper else ">=", old.condition)
    variables = tuple(new if each is old else each for each in program.variables)
    return replace(program, variables=variables, rules=(*program.rules, rule))
