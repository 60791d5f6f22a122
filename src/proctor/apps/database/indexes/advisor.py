"""The advisor costs a workload under sets of candidate indexes, and has a selector choose among them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from statistics import median
from typing import Protocol, TypeAlias

from proctor.apps.database.indexes.advice import AdvisedIndex, IndexAdvice, megabytes
from proctor.apps.database.indexes.candidates import candidates, merged
from proctor.apps.database.indexes.estimate import write_cost
from proctor.apps.database.indexes.model import Index, Indexes, PlannedQuery
from proctor.apps.database.indexes.selection import LEAST_SAVING, Problem
from proctor.apps.database.query import Query

Selector: TypeAlias = Callable[[Problem[Index]], Indexes]
_USUAL_SECONDS_A_COST = 5e-6
_ROUND_TRIP = 1e-4
_FEWEST_PAGES = 4
_MOST_CANDIDATES = 100
_BEST_A_QUERY = 3
_LEAST_SPEEDUP = 1.1
_BUDGET_SHARE = 2


@dataclass(frozen=True)
class Timing:
    """These are a query's seconds without and with the built indexes, and those that its plan then used."""

    before: float
    after: float
    used: Indexes


class Unbuildable(Exception):
    """The table holds a value that this index cannot."""

    def __init__(self, index: Index, cause: str) -> None:
        super().__init__(cause)
        self.index = index


class Planner(Protocol):
    """A planner answers the advisor's questions about one server."""

    costed_by: str
    notes: list[str]
    planned: list[PlannedQuery]

    def existing(self, table: str) -> Sequence[Index]: ...

    def table_size(self, table: str) -> float: ...

    def index_size(self, index: Index) -> float | None:
        """Return the estimated bytes, or None if such an index cannot be built."""

    def cost(self, planned: PlannedQuery, indexes: Indexes) -> float:
        """Return the query's cost as if the indexes existed, without their upkeep."""

    def statements(self, index: Index) -> list[str]: ...

    def time_built(self, indexes: Indexes) -> Mapping[Query, Timing]:
        """Build the indexes, time the queries that read, and leave none of the indexes behind."""


class Advisor:
    """Times are in seconds: each query's measured time, scaled by how its cost changes."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._planned = planner.planned
        rates = [each.seconds / each.cost for each in self._planned if each.seconds and each.cost > 100]
        self._rate = median(rates) if rates else _USUAL_SECONDS_A_COST
        self._leading = list(map(_leading_keys, self._planned))
        self._size = cache(planner.index_size)
        self._read_cost = cache(lambda at, indexes: planner.cost(self._planned[at], indexes))
        self._upkeep = cache(self._seconds_of_upkeep)
        self.seconds = cache(self._workload_seconds)
        self.candidates = self._promising()

    def problem(self, budget: float | None) -> Problem[Index]:
        """By default the budget is twice the size of the tables that the workload reads."""
        if budget is None:
            tables = {access.table for each in self._planned for access in each.accesses}
            budget = _BUDGET_SHARE * sum(map(self._planner.table_size, tables))
        return Problem(self.candidates, self.seconds, lambda index: self._size(index) or 0.0, budget)

    def advise(self, select: Selector, budget: float | None, *, build: bool) -> IndexAdvice:
        problem = self.problem(budget)
        chosen = select(problem)
        notes = self._too_large(problem, chosen)
        timings: Mapping[Query, Timing] = {}
        while build and chosen:
            try:
                timings = self._planner.time_built(chosen)
                refuted = self._refuted(chosen, timings)
                verdict = "Built, and no faster"
            except Unbuildable as error:
                refuted = frozenset([error.index])
                verdict = f"Cannot be built ({error})"
            if not refuted:
                break
            notes += [f"{verdict}: {self._planner.statements(each)[-1]}" for each in sorted(refuted)]
            chosen -= refuted
            timings = {}
        ranked = sorted(chosen, key=lambda index: (-self.seconds(chosen - {index}), index))
        return IndexAdvice(
            [self._described(index, chosen, timings) for index in ranked],
            self._planner.costed_by,
            round(problem.budget),
            self.seconds(chosen) / self.seconds(frozenset()) if chosen else 1.0,
            1 / _speedup(timings) if timings else None,
            [*notes, *self._planner.notes],
        )

    def _query_seconds(self, at: int, indexes: Indexes) -> float:
        planned = self._planned[at]
        relevant = frozenset(each for each in indexes if (each.table, each.keys[0].text) in self._leading[at])
        share = min(1.0, self._read_cost(at, relevant) / max(planned.cost, 1e-9)) if relevant else 1.0
        seconds = planned.cost * self._rate if planned.seconds is None else planned.seconds
        return planned.query.weight * (_ROUND_TRIP + share * seconds)

    def _seconds_of_upkeep(self, index: Index) -> float:
        existing = len(self._planner.existing(index.table))
        return self._rate * sum(
            each.query.weight * write_cost(write, index, existing)
            for each in self._planned
            for write in each.writes
        )

    def _workload_seconds(self, indexes: Indexes) -> float:
        reads = sum(self._query_seconds(at, indexes) for at in range(len(self._planned)))
        return reads + sum(map(self._upkeep, sorted(indexes)))

    def _promising(self) -> list[Indexes]:
        """Keep each query's best candidates, by saving and by saving for each byte, and its simple ones."""
        kept: dict[Indexes, float] = {}
        for at in range(len(self._planned)):
            savings = self._savings(at)
            sizes = {each: sum(self._size(index) or 0 for index in each) for each in savings}
            best = sorted(savings, key=savings.__getitem__)[-_BEST_A_QUERY:]
            best += sorted(savings, key=lambda each: savings[each] / sizes[each])[-_BEST_A_QUERY:]
            best += [each for each in savings if all(len(index.columns) == 1 for index in each)]
            for candidate in dict.fromkeys(best):
                kept[candidate] = kept.get(candidate, 0) + savings[candidate]
        best = sorted(kept, key=lambda each: -kept[each])[:_MOST_CANDIDATES]
        return list(dict.fromkeys([*best, *islice(merged(best), _MOST_CANDIDATES // 4)]))

    def _savings(self, at: int) -> dict[Indexes, float]:
        """Return what each useful candidate saves a query. Included columns must earn their own room."""
        planned = self._planned[at]
        now = self._query_seconds(at, frozenset())
        least = max(LEAST_SAVING * now, planned.query.weight * _ROUND_TRIP)
        large = (access for access in planned.accesses if access.pages >= _FEWEST_PAGES)
        proposed = {frozenset(filter(self._is_new, each)) for access in large for each in candidates(access)}
        savings = {}
        for candidate in sorted(filter(None, proposed), key=sorted):
            if all(map(self._size, candidate)):
                seconds = self._query_seconds(at, candidate)
                plain = frozenset(replace(index, included=()) for index in candidate)
                if (now if plain == candidate else self._query_seconds(at, plain)) - seconds >= least:
                    savings[candidate] = now - seconds
        return savings

    def _is_new(self, index: Index) -> bool:
        return not any(
            each.method == index.method
            and _spelled(each)[: len(index.keys)] == _spelled(index)
            and set(index.included) <= each.columns
            for each in self._planner.existing(index.table)
        )

    def _too_large(self, problem: Problem[Index], chosen: Indexes) -> list[str]:
        options = replace(problem, budget=float("inf")).options(chosen)
        best = max(options, key=lambda option: option.saving, default=None)
        if best is None or (share := best.saving / self.seconds(chosen)) < 0.2:
            return []
        lines = " ".join(
            self._planner.statements(each)[-1] for each in sorted(self.candidates[best.place] - chosen)
        )
        return [f"Over the budget, at {megabytes(best.size)}, though it would save {share:.0%}: {lines}"]

    def _helped(self, index: Index, chosen: Indexes) -> dict[int, tuple[float, float]]:
        """Return the seconds of each query that the index speeds up, without it and with it."""
        pairs = {
            at: (self._query_seconds(at, chosen - {index}), self._query_seconds(at, chosen))
            for at in range(len(self._planned))
        }
        return {at: (without, within) for at, (without, within) in pairs.items() if without > within}

    def _refuted(self, chosen: Indexes, timings: Mapping[Query, Timing]) -> Indexes:
        """An index that is meant for a query that could not be timed, such as a write, is not refuted."""
        return frozenset(
            index
            for index in (chosen if timings else ())
            if all(self._planned[at].query in timings for at in self._helped(index, chosen))
            and _speedup(_using(index, timings)) < _LEAST_SPEEDUP
        )

    def _described(self, index: Index, chosen: Indexes, timings: Mapping[Query, Timing]) -> AdvisedIndex:
        helped = self._helped(index, chosen)
        ranked = sorted(helped, key=lambda at: helped[at][1] - helped[at][0])
        without, within = map(sum, zip(*helped.values(), strict=True))
        using = _using(index, timings)
        return AdvisedIndex(
            index.table,
            [key.text for key in index.keys],
            self._planner.statements(index),
            round(self._size(index) or 0),
            list(dict.fromkeys(self._planned[at].query.place for at in ranked)),
            without / within,
            self._upkeep(index) / self.seconds(frozenset()),
            _speedup(using) if using else None,
        )


def _leading_keys(planned: PlannedQuery) -> set[tuple[str, str]]:
    """Return the tables and first keys of the indexes that could matter to a query."""
    keys = set[tuple[str, str]]()
    for access in planned.accesses:
        predicates = [*access.predicates, *(arm for arms in access.alternatives for arm in arms)]
        keys |= {(access.table, key.text) for key in (*access.order[:1], *(each.key for each in predicates))}
    return keys


def _spelled(index: Index) -> list[tuple[str, str, str]]:
    return [(key.text, key.direction, key.operator_class) for key in index.keys]


def _using(index: Index, timings: Mapping[Query, Timing]) -> dict[Query, Timing]:
    return {query: timing for query, timing in timings.items() if index in timing.used}


def _speedup(timings: Mapping[Query, Timing]) -> float:
    before = sum(query.weight * (timing.before + _ROUND_TRIP) for query, timing in timings.items())
    after = sum(query.weight * (timing.after + _ROUND_TRIP) for query, timing in timings.items())
    return before / after if timings else 1.0
