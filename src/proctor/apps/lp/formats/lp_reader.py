"""This module reads an LP file into a model, and notes where each row, bound and type is stated."""

import math
import re
from collections import defaultdict

import numpy as np
from scipy.sparse import csr_array

from proctor.apps.lp.formats.lp_syntax import Scanner, Span, Statement, Term
from proctor.apps.lp.formats.source_text import MAX_ROWS, Parsed, Unreadable, check_rows, unsupported
from proctor.apps.lp.model.model import Model
from proctor.apps.lp.model.nonlinear import Nonlinear, OrderedSet


class LpReader:
    """The reader keeps only where each statement starts. The few that get edited are parsed again."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.columns: dict[str, int] = {}
        self.scanner = Scanner(text, self.columns)
        self.row_starts: list[int] = []
        self.bound_starts: dict[int, list[int]] = defaultdict(list)
        self.types: dict[int, list[tuple[str, Span]]] = defaultdict(list)
        self.ends: dict[str, int] = {}
        """This maps each section to the position where its last statement ends."""
        self._labels: list[str | None] = []
        self._limits: list[tuple[float, float]] = []
        self._lengths: list[int] = []
        self._indices: list[int] = []
        self._values: list[float] = []
        self._bounds: dict[tuple[int, int], float] = {}
        self._refuse_too_many_rows()
        self._products: dict[tuple[int, int], float] = defaultdict(float)
        self._indicators: dict[int, tuple[int, int]] = {}
        self._sets: list[OrderedSet] = []
        self._semicontinuous: list[int] = []
        model = self._read()
        nonlinear = Nonlinear(
            dict(self._products), self._indicators, tuple(self._sets), tuple(self._semicontinuous)
        )
        self.parsed = Parsed(model, nonlinear)

    def _read(self) -> Model:
        scanner = self.scanner
        section = sense = scanner.section()
        if sense not in ("minimise", "maximise"):
            scanner.fail("'Minimize' or 'Maximize'")
        if re.match(r"\s*multi-objectives", scanner.text[scanner.place : scanner.place + 80], re.IGNORECASE):
            raise unsupported("several objectives", scanner.line())
        scanner.label()
        objective = scanner.expression(may_be_quadratic=True)
        costs = [(self._column(term.name), term.value) for term in objective if term.name]
        while (products := scanner.products()) is not None:
            for first, second, value in products:
                self._products[self._column(first), self._column(second)] += value
            more = scanner.expression(may_be_quadratic=True)
            objective += more
            costs += [(self._column(term.name), term.value) for term in more if term.name]
        self.ends["objective"] = scanner.place
        section = scanner.section() or scanner.fail("+, - or 'Subject To'")
        while section != "end":
            self.ends[section] = scanner.place
            if following := scanner.section():
                section = following
            elif section == "rows":
                self._row(scanner.statement())
            elif section == "bounds":
                self._bound(scanner.statement(bound=True))
            elif section in ("general", "binary"):
                name, span = scanner.word()
                self.types[self._column(name)].append((section, span))
            elif section == "semi":
                self._semicontinuous.append(self._column(scanner.word()[0]))
            elif section == "sos":
                label, order, members = scanner.ordered_set()
                self._sets.append(
                    OrderedSet(label or f"s{len(self._sets)}", order, tuple(map(self._column, members)))
                )
            else:
                content = "general constraints, piecewise-linear terms or scenarios"
                raise unsupported(
                    content if section == "other" else "several objectives",
                    scanner.line(scanner.word()[1][0]),
                )
        if scanner.text[scanner.place :].strip():
            scanner.fail("nothing after 'end'")
        return self._model(costs, constant_of(objective), maximise=sense == "maximise")

    def _column(self, name: str) -> int:
        if name[0] == "(" and name.count("(") != name.count(")"):
            cause = (
                f"has a bracket before '{name[1:]}', which solvers read as part of the name; multiply it out"
            )
            raise Unreadable(cause, self.scanner.line())
        return self.columns.setdefault(name, len(self.columns))

    def _row(self, row: Statement) -> None:
        terms = [term for term in row.terms if term.name]
        if row.condition:
            self._indicators[len(self.row_starts)] = self._column(row.condition[0]), row.condition[1]
        self.row_starts.append(row.start)
        self._labels.append(row.label)
        self._lengths.append(len(terms))
        self._indices += [self._column(term.name or "") for term in terms]
        self._values += [term.value for term in terms]
        constant = constant_of(row.terms)
        limits = [-math.inf, math.inf]
        for limit in row.limits:
            for side in sides_of(limit.relation):
                limits[side] = limit.value - constant
        self._limits.append((limits[0], limits[1]))

    def _bound(self, bound: Statement) -> None:
        if len(bound.terms) != 1 or bound.terms[0].value != 1 or not bound.terms[0].name:
            cause = "a bound takes one variable with no coefficient; move this line to the constraints"
            raise Unreadable(cause, self.scanner.line(bound.start))
        column = self._column(bound.terms[0].name)
        self.bound_starts[column].append(bound.start)
        if not bound.limits:
            self._bounds[0, column] = -math.inf
            self._bounds[1, column] = math.inf
        for limit in bound.limits:
            for side in sides_of(limit.relation):
                self._bounds[side, column] = limit.value

    def _model(self, costs: list[tuple[int, float]], offset: float, *, maximise: bool) -> Model:
        rows = len(self._labels)
        columns = len(self.columns)
        check_rows(rows)
        bounds = np.repeat([[0.0], [np.inf]], columns, axis=1)
        cost = np.zeros(columns)
        integer = np.zeros(columns, bool)
        for place, value in self._bounds.items():
            bounds[place] = value
        for column, value in costs:
            cost[column] += value
        for column, types in self.types.items():
            integer[column] = True
            if any(section == "binary" for section, _ in types):
                bounds[:, column] = max(bounds[0, column], 0), min(bounds[1, column], 1)
        starts = np.append(0, np.cumsum(self._lengths, dtype=int))
        matrix = csr_array((self._values, self._indices, starts), (rows, columns), float)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        lower, upper = np.hstack([np.reshape(self._limits, (rows, 2)).T, bounds])
        return Model(
            (*self._row_names(), *self.columns), lower, upper, matrix, cost, integer, offset, maximise
        )

    def _row_names(self) -> list[str]:
        """Return the rows' names. A row with no label is named after its line number."""
        names = []
        line = 1
        place = 0
        for label, start in zip(self._labels, self.row_starts, strict=True):
            if label is None:
                line = line + self.scanner.text.count("\n", place, start)
                place = start
            names.append(label or f"line{line}")
        return names

    def _refuse_too_many_rows(self) -> None:
        text = self.scanner.text
        if text.count("\n") > MAX_ROWS:
            bounds = re.search(r"\n[ \t]*[Bb](?i:ounds?)\s", text)
            check_rows(len(re.findall(r"[<>=].*", text[: bounds.start() if bounds else None])))


def constant_of(terms: list[Term]) -> float:
    return sum(term.value for term in terms if term.name is None)


def sides_of(relation: str) -> tuple[int, ...]:
    """Return the limits that a relation sets, where 0 is the lower and 1 is the upper."""
    return {">": (0,), "<": (1,), "=": (0, 1)}[relation]
