"""The index advisor's questions are answered for ArangoDB from `explain`, and from a sample of documents.

Plans are asked for with the optimizer's rules off, which leaves every loop, filter and sort as it was
written.
"""

import json
import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeAlias

from arango.database import StandardDatabase

from proctor.apps.database.indexes.advisor import Timing
from proctor.apps.database.indexes.estimate import ROW_COST, read_cost
from proctor.apps.database.indexes.model import Access, Index, Indexes, Key, PlannedQuery, Predicate, Write
from proctor.apps.database.query import Query, representatives

Json: TypeAlias = dict[str, Any]
_MOST_QUERIES = 300
_SAMPLE = "FOR document IN @@collection LIMIT 2000 RETURN document"
_DOCUMENTS_A_PAGE = 20
_SORTED_TYPES = ("primary", "edge", "persistent", "hash", "skiplist")
_RANGES = {
    "compare <": operator.lt,
    "compare <=": operator.le,
    "compare >": operator.gt,
    "compare >=": operator.ge,
}
_WRITES = {"InsertNode": "insert", "RemoveNode": "delete"} | dict.fromkeys(
    ["UpdateNode", "ReplaceNode", "UpsertNode"], "update"
)


@dataclass
class _Loop:
    """A loop over a collection runs `times`. It may use the `outer` variables in its conditions."""

    collection: str
    times: float
    outer: frozenset[int]
    conditions: list[Json] = field(default_factory=list)
    order: tuple[Key, ...] = ()
    limit: float = math.inf


class ArangoPlanner:
    """ArangoDB has no hypothetical indexes, so the costs are those of Proctor's own model."""

    costed_by = "Proctor's own estimate"

    def __init__(self, database: StandardDatabase, queries: Sequence[Query]) -> None:
        self._database: Any = database
        self.notes: list[str] = []
        self._count = cache(lambda name: max(1, self._database.collection(name).count()))
        self._sample = cache(
            lambda name: list(
                self._database.aql.execute(_SAMPLE, bind_vars={"@collection": name}, memory_limit=None)
            )
        )
        self._indexes = cache(lambda name: self._database.collection(name).indexes())
        self.planned = list(map(self._planned, representatives(queries, _MOST_QUERIES)))

    def existing(self, table: str) -> Sequence[Index]:
        usable = (each for each in self._indexes(table) if each["type"] in _SORTED_TYPES)
        lists = (
            fields
            for each in usable
            for fields in (
                [[name] for name in each["fields"]] if each["type"] == "edge" else [each["fields"]]
            )
        )
        return [Index(table, tuple(map(_key, fields))) for fields in [*lists, ["_id"]]]

    def table_size(self, table: str) -> float:
        return self._count(table) * _mean_length(self._sample(table))

    def index_size(self, index: Index) -> float | None:
        widths = (_mean_length(self._values(index.table, key)) for key in index.keys)
        return self._count(index.table) * (24 + sum(widths))

    def cost(self, planned: PlannedQuery, indexes: Indexes) -> float:
        existing = {index for access in planned.accesses for index in self.existing(access.table)}
        unindexed = replace(planned, cost=sum({each.scan: each.cost for each in planned.accesses}.values()))
        return read_cost(unindexed, existing | indexes)

    def statements(self, index: Index) -> list[str]:
        options = {"type": "persistent", "fields": [key.text for key in index.keys], "inBackground": True}
        return [f"db._collection({json.dumps(index.table)}).ensureIndex({json.dumps(options)});"]

    def time_built(self, indexes: Indexes) -> Mapping[Query, Timing]:
        self.notes.append("No index was built: ArangoDB cannot roll one back, so it could be left behind.")
        return {}

    def _planned(self, query: Query) -> PlannedQuery:
        plan = self._database.aql.explain(
            query.text, opt_rules=["-all"], bind_vars=json.loads(query.bindings) or None
        )
        loops: dict[int, _Loop] = {}
        writes: list[Write] = []
        self._walk(plan["nodes"], 1.0, {}, loops, writes)
        accesses = [each for variable, loop in loops.items() for each in self._accesses(variable, loop)]
        planned = PlannedQuery(query, 0.0, accesses, writes)
        return replace(planned, cost=self.cost(planned, frozenset()))

    def _walk(
        self,
        nodes: Sequence[Json],
        rows: float,
        known: dict[int, Json | None],
        loops: dict[int, _Loop],
        writes: list[Write],
    ) -> None:
        """Follow the nodes in order. `known` has each variable so far, with its expression if it has one."""
        entered = []
        sorted_loop = None
        # Filters after a limit or a grouping cannot be moved into a loop before it.
        open_loops: list[int] = []
        for node in nodes:
            kind = node["type"]
            variable = node.get("outVariable", {}).get("id")
            if kind == "EnumerateCollectionNode":
                loops[variable] = _Loop(node["collection"], rows, frozenset(known))
                open_loops.append(variable)
                rows *= self._count(node["collection"])
            elif kind == "FilterNode":
                parts = list(_joined_by(_expanded(_reference(node["inVariable"]), known), "and"))
                for own in open_loops:
                    loops[own].conditions += parts
                    rows *= math.prod(each.selectivity for each in self._predicates(own, loops[own], parts))
            elif kind == "SortNode" and len(open_loops) == 1:
                sorted_loop = loops[open_loops[0]]
                sorted_loop.order = _order(node["elements"], open_loops[0], known)
            elif kind in ("LimitNode", "CollectNode"):
                limit = node.get("offset", 0) + node.get("limit", math.inf)
                rows = min(rows, limit)
                if sorted_loop and open_loops:
                    sorted_loop.limit = limit
                open_loops = []
            elif kind == "SubqueryStartNode":
                entered.append((rows, open_loops))
                open_loops = []
            elif kind == "SubqueryEndNode" and entered:
                rows, open_loops = entered.pop()
            elif kind == "SubqueryNode":
                self._walk(node["subquery"]["nodes"], rows, dict(known), loops, writes)
            elif kind in _WRITES:
                writes.append(Write(node["collection"], _WRITES[kind], max(1.0, rows)))
            if variable is not None:
                known[variable] = _expanded(node["expression"], known) if kind == "CalculationNode" else None

    def _accesses(self, variable: int, loop: _Loop) -> Iterator[Access]:
        rows = self._count(loop.collection)
        pages = max(1.0, rows / _DOCUMENTS_A_PAGE)
        times = max(1.0, loop.times)
        predicates = tuple(self._predicates(variable, loop, loop.conditions))
        alternatives = []
        for condition in loop.conditions:
            arms = [
                list(self._predicates(variable, loop, list(_joined_by(arm, "and"))))
                for arm in _joined_by(condition, "or")
            ]
            if len(arms) > 1 and all(arms):
                alternatives.append(tuple(min(arm, key=lambda each: each.selectivity) for arm in arms))
        cost = times * (pages + rows * ROW_COST)
        access = Access(
            loop.collection, variable, rows, pages, cost, predicates, tuple(alternatives), loops=times
        )
        yield access
        if loop.order:
            passing = max(1.0, rows * math.prod(each.selectivity for each in predicates))
            yield replace(access, order=loop.order, wanted=min(1.0, loop.limit / passing))

    def _predicates(self, variable: int, loop: _Loop, conditions: Sequence[Json]) -> Iterator[Predicate]:
        ranges = defaultdict[Key, list[tuple[Any, Json, bool]]](list)
        for condition in (each for each in conditions if each["type"].startswith("compare ")):
            kind = condition["type"]
            for flipped, (subject, operand) in enumerate(
                [condition["subNodes"], condition["subNodes"][::-1]]
            ):
                path = _path(subject, variable)
                if not path or not set(_variables(operand)) <= loop.outer:
                    continue
                if kind in _RANGES:
                    ranges[_key(path)].append((_RANGES[kind], operand, bool(flipped)))
                elif kind == "compare ==" or (kind == "compare in" and not flipped):
                    yield Predicate(
                        _key(path), "equal", self._equal_share(loop.collection, _key(path), operand)
                    )
                elif kind == "compare in":
                    yield Predicate(_key(f"{path}[*]"), "equal", 0.01)
        for key, ends in ranges.items():
            yield Predicate(key, "range", self._range_share(loop.collection, key, ends))

    def _equal_share(self, collection: str, key: Key, operand: Json) -> float:
        values = self._values(collection, key)
        wanted = operand.get("subNodes", []) if operand["type"] == "array" else [operand]
        distinct = len(set(map(repr, values)))
        if distinct == len(values):
            return float(len(wanted) / self._count(collection))
        if all(each["type"] == "value" for each in wanted):
            return max(0.5, sum(values.count(each.get("value")) for each in wanted)) / len(values)
        return len(wanted) / distinct

    def _range_share(self, collection: str, key: Key, ends: Sequence[tuple[Any, Json, bool]]) -> float:
        values = self._values(collection, key)
        count = max(1, len(values))
        unknown = 0
        for compare, operand, flipped in ends:
            bound = operand.get("value")
            if isinstance(bound, str | int | float):
                alike = (
                    each
                    for each in values
                    if isinstance(each, str if isinstance(bound, str) else int | float)
                )
                values = [
                    each for each in alike if (compare(bound, each) if flipped else compare(each, bound))
                ]
            else:
                unknown += 1
        return float(max(0.5, len(values)) / count / 10**unknown)

    def _values(self, collection: str, key: Key) -> list[Any]:
        values = self._sample(collection)
        for name in key.text.removesuffix("[*]").split("."):
            values = [each.get(name) if isinstance(each, dict) else None for each in values]
        return values


def _key(path: str) -> Key:
    return Key(path, (path,))


def _mean_length(values: Sequence[Any]) -> float:
    return len(json.dumps(values)) / max(1, len(values))


def _reference(variable: Json) -> Json:
    return {"type": "reference", "id": variable["id"]}


def _expanded(expression: Json, known: Mapping[int, Json | None]) -> Json:
    """Put each variable that stands for an expression in terms of that expression."""
    if expression["type"] == "reference":
        return known.get(expression["id"]) or expression
    return {**expression, "subNodes": [_expanded(each, known) for each in expression.get("subNodes", ())]}


def _joined_by(expression: Json, word: str) -> Iterator[Json]:
    if expression["type"] in (f"logical {word}", f"n-ary {word}"):
        for part in expression["subNodes"]:
            yield from _joined_by(part, word)
    else:
        yield expression


def _variables(expression: Json) -> Iterator[int]:
    if expression["type"] == "reference":
        yield expression["id"]
    for part in expression.get("subNodes", ()):
        yield from _variables(part)


def _path(expression: Json, variable: int) -> str | None:
    """Return the attribute of the variable that an expression is. No index can name one that has a dot."""
    names: list[str] = []
    while expression["type"] == "attribute access" and "." not in expression["name"]:
        names.insert(0, expression["name"])
        expression = expression["subNodes"][0]
    return ".".join(names) if expression["type"] == "reference" and expression["id"] == variable else None


def _order(elements: Sequence[Json], variable: int, known: Mapping[int, Json | None]) -> tuple[Key, ...]:
    """A persistent index gives an order only if all of its attributes run the same way."""
    paths = [_path(_expanded(_reference(each["inVariable"]), known), variable) for each in elements]
    is_usable = all(paths) and len({each["ascending"] for each in elements}) == 1
    return tuple(_key(path) for path in paths if path) if is_usable else ()
