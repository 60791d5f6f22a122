"""This module defines a small modelling language, in which a mistake is one change to a rule or a table.

A program has one statement a line. Factors stand side by side, and an index that the rule's head lacks is
summed over. `t-1` is an offset, and `t-0:2` is the window of the offsets 0, -1 and -2.

    make[i,t]
    stock[i,t] in 0 .. room[i]
    open[i,t] binary
    balance[i,t]: stock[i,t-1] + make[i,t] - stock[i,t] == demand[i,t]
    ramp[i,t] if later[t]: make[i,t] - make[i,t-1] <= step[i]
    minimise: price[i] make[i,t] + 0.1 stock[i,t]
"""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from proctor.apps.lp.model.model import Flags, Floats, Indices, Model

_FACTOR = re.compile(r"(/?)([a-z_]\w*)(?:\[(.*)\])?")
_INDEX = re.compile(r"(\w)(?:([-+])(\d+)(?::(\d+))?)?")
_DECLARATION = re.compile(r"(\S+)(?: (binary|integer|free))?(?: in (.+) \.\. (.+?))?(?: if (.+))?")


class Index(NamedTuple):
    letter: str
    offsets: tuple[int, ...] = (0,)


class Factor(NamedTuple):
    """A factor is a table or a variable at some indices. A table that divides has a `power` of -1."""

    name: str
    indices: tuple[Index, ...] = ()
    power: int = 1

    @property
    def letters(self) -> str:
        return "".join(index.letter for index in self.indices)


class Term(NamedTuple):
    number: float
    tables: tuple[Factor, ...] = ()
    variable: Factor | None = None


class Variable(NamedTuple):
    head: Factor
    lower: Term
    upper: Term
    integer: bool
    condition: Term


class Rule(NamedTuple):
    """A rule compares the sum of its terms with zero, wherever its `condition` is not zero."""

    head: Factor
    terms: tuple[Term, ...]
    sense: str
    condition: Term = Term(1.0)


@dataclass(frozen=True)
class Program:
    sets: Mapping[str, Sequence[str]]
    """This maps each index letter to its labels."""
    tables: Mapping[str, Floats]
    data: Sequence[str]
    """These tables hold numbers that people enter. The others hold the model's structure as 0 and 1."""
    variables: tuple[Variable, ...]
    rules: tuple[Rule, ...]
    objective: tuple[Term, ...]
    maximise: bool
    cyclic: Collection[str] = ()
    """An offset on one of these letters wraps round the end of its set."""

    @property
    def heads(self) -> list[Factor]:
        """These are the heads of the rules and then of the variables, in the order of the model's lines."""
        return [*(rule.head for rule in self.rules), *(variable.head for variable in self.variables)]

    def shape(self, letters: str) -> tuple[int, ...]:
        return tuple(len(self.sets[letter]) for letter in letters)


class Compiled(NamedTuple):
    """The model has a line for every index of every head. `used` flags those that a modelling tool writes."""

    model: Model
    used: Flags


def parse(text: str) -> dict[str, Any]:
    """Return the `variables`, `rules`, `objective` and `maximise` of a program's text."""
    variables: dict[str, Variable] = {}
    rules = []
    parts: dict[str, Any] = {}
    for line in filter(None, map(str.strip, text.splitlines())):
        head, colon, body = line.partition(": ")
        if not colon:
            variable = _variable(line)
            variables[variable.head.name] = variable
        elif head in ("minimise", "maximise"):
            parts = {"objective": _terms(body, variables, 1), "maximise": head == "maximise"}
        else:
            left, sense, right = re.split(r" ([<>=]=) ", body)
            head, _, condition = head.partition(" if ")
            terms = _terms(left, variables, 1) + _terms(right, variables, -1)
            rules.append(Rule(factor_of(head), terms, sense, _term(condition or "1")))
    return {"variables": tuple(variables.values()), "rules": tuple(rules), **parts}


def factor_of(text: str) -> Factor:
    match = _FACTOR.fullmatch(text)
    assert match, text
    indices = tuple(map(_index, match[3].split(","))) if match[3] else ()
    return Factor(match[2], indices, -1 if match[1] else 1)


def _index(text: str) -> Index:
    match = _INDEX.fullmatch(text)
    assert match, text
    letter, sign, first, last = match.groups()
    steps = range(int(first or 0), int(last or first or 0) + 1)
    return Index(letter, tuple(-step if sign == "-" else step for step in steps))


def _variable(line: str) -> Variable:
    match = _DECLARATION.fullmatch(line)
    assert match, line
    head, domain, lower, upper, condition = match.groups()
    lower = lower or ("-1e999" if domain == "free" else "0")
    upper = upper or ("1" if domain == "binary" else "1e999")
    integer = domain in ("binary", "integer")
    return Variable(factor_of(head), _term(lower), _term(upper), integer, _term(condition or "1"))


def _terms(text: str, variables: Collection[str], sign: int) -> tuple[Term, ...]:
    pieces = text.replace(" - ", " + -").split(" + ")
    terms = (_term(piece, variables) for piece in pieces)
    return tuple(term._replace(number=sign * term.number) for term in terms if term.number)


def _term(text: str, variables: Collection[str] = ()) -> Term:
    words = text.removeprefix("-").split()
    number = math.prod(float(word) for word in words if word[0].isdigit())
    factors = [factor_of(word) for word in words if not word[0].isdigit()]
    tables = tuple(factor for factor in factors if factor.name not in variables)
    variable = next((factor for factor in factors if factor.name in variables), None)
    return Term(-number if text.startswith("-") else number, tables, variable)


def compile_program(program: Program) -> Compiled:
    """Expand a program into a model without names."""
    compiler = _Compiler(program)
    entries = []
    lower = []
    upper = []
    holds = []
    start = 0
    for rule in program.rules:
        letters = rule.head.letters
        holds.append(compiler.constant(rule.condition, letters) != 0)
        rhs = np.zeros(len(holds[-1]))
        for term in rule.terms:
            if term.variable is None:
                rhs -= compiler.constant(term, letters)
            else:
                rows, columns, values = compiler.entries(term, letters)
                entries.append(((start + rows), columns, values * holds[-1][rows]))
        lower.append(np.where(holds[-1] & (rule.sense != "<="), rhs, -np.inf))
        upper.append(np.where(holds[-1] & (rule.sense != ">="), rhs, np.inf))
        start += len(rhs)
    rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
    matrix = csr_array((values, (rows, columns)), (start, len(compiler.exists)))
    matrix.eliminate_zeros()
    cost = np.zeros(len(compiler.exists))
    for term in program.objective:
        cost += np.bincount(*compiler.entries(term, "")[1:], minlength=len(cost))
    variables = program.variables
    lower += [compiler.constant(each.lower, each.head.letters) for each in variables]
    upper += [compiler.constant(each.upper, each.head.letters) for each in variables]
    integer = np.repeat([each.integer for each in variables], [len(own) for own in lower[-len(variables) :]])
    limits = np.concatenate(lower) + 0.0, np.concatenate(upper) + 0.0
    model = Model((), *limits, matrix, cost, integer, maximise=program.maximise)
    is_mentioned = (np.bincount(matrix.indices, minlength=len(cost)) > 0) | (cost != 0)
    return Compiled(model, np.append(np.diff(matrix.indptr) > 0, is_mentioned))


class _Compiler:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.columns: dict[str, Indices] = {}
        start = 0
        for variable in program.variables:
            shape = program.shape(variable.head.letters)
            self.columns[variable.head.name] = start + np.arange(math.prod(shape)).reshape(shape)
            start += math.prod(shape)
        conditions = [self.constant(each.condition, each.head.letters) for each in program.variables]
        self.exists = np.concatenate(conditions) != 0

    def constant(self, term: Term, letters: str) -> Floats:
        """Return the value of a term without a variable, at each index of a head."""
        grid = self._grid(term, letters)
        values = np.broadcast_to(self._product(term, grid), self.program.shape("".join(grid)))
        total: Floats = values.reshape(math.prod(self.program.shape(letters)), -1).sum(axis=1)
        return total

    def entries(self, term: Term, letters: str) -> tuple[Indices, Indices, Floats]:
        """Return the rows, the columns and the coefficients that a term gives to the rule with this head."""
        assert term.variable is not None
        grid = self._grid(term, letters)
        shape = self.program.shape(letters)
        rows = np.arange(math.prod(shape)).reshape(shape + (1,) * (len(grid) - len(shape)))
        values = self._product(term, grid)
        found = []
        width = max((len(index.offsets) for index in term.variable.indices), default=1)
        for step in range(width):
            places, inside = self._places(term.variable, grid, step)
            columns = self.columns[term.variable.name][places]
            arrays = np.broadcast_arrays(rows, columns, values * inside * self.exists[columns])
            found.append([array[arrays[2] != 0] for array in arrays])
        all_rows, all_columns, all_values = map(np.concatenate, zip(*found, strict=True))
        return all_rows, all_columns, all_values

    def _grid(self, term: Term, letters: str) -> dict[str, Any]:
        """Give an axis to each letter of the head, and then to each letter that is summed over."""
        factors = (*term.tables, *filter(None, [term.variable]))
        every = "".join(dict.fromkeys(letters + "".join(factor.letters for factor in factors)))
        return dict(zip(every, np.indices(self.program.shape(every), sparse=True), strict=True))

    def _product(self, term: Term, grid: Mapping[str, Any]) -> Any:
        values: Any = np.float64(term.number)
        for table in term.tables:
            places, inside = self._places(table, grid, 0)
            values = values * self.program.tables[table.name][places] ** table.power * inside
        return values

    def _places(self, factor: Factor, grid: Mapping[str, Any], step: int) -> tuple[tuple[Any, ...], Any]:
        """Return a factor's index arrays, and where they lie inside their sets."""
        places = []
        inside: Any = True
        for letter, offsets in factor.indices:
            size = len(self.program.sets[letter])
            moved = grid[letter] + offsets[min(step, len(offsets) - 1)]
            if any(offsets) and letter not in self.program.cyclic:
                inside = inside & (moved >= 0) & (moved < size)
            places.append(moved % size)
        return tuple(places), inside
