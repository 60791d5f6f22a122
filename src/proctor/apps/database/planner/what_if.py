"""The planner says what a query would cost with indexes that do not exist, by HypoPG where it is
installed."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from proctor import InputError
from proctor.apps.database.indexes.advisor import Timing
from proctor.apps.database.indexes.estimate import read_cost
from proctor.apps.database.indexes.model import Index, Indexes, Key, PlannedQuery
from proctor.apps.database.planner import confirmation, definitions
from proctor.apps.database.planner.accesses import accesses
from proctor.apps.database.planner.catalog import Catalog
from proctor.apps.database.planner.predicates import PredicateReader
from proctor.apps.database.planner.session import READ_ONLY, SERIAL, Node, Refused, Session, nodes
from proctor.apps.database.planner.writes import foreign_key_checks, planned_writes, unplanned_writes
from proctor.apps.database.query import Query
from proctor.apps.database.sql_text import literal

_MOST_QUERIES = 300
_TIMING_SECONDS = 60
_MOST_NAMED = 10
# A B-tree refuses an entry of more than a third of a page, and the sample may have missed the longest.
_LONGEST_ENTRY = 2000
_UNINDEXED = ("enable_indexscan = off", "enable_indexonlyscan = off")


class PostgresPlanner:
    """Making a planner plans the queries, and times those that only read."""

    def __init__(self, session: Session, catalog: Catalog, queries: Sequence[Query]) -> None:
        self._session = session
        self._catalog = catalog
        self._reader = PredicateReader(session, catalog)
        self._trigram_schema = session.extension_schema("pg_trgm")
        self._hypopg = session.extension_schema("hypopg")
        if self._hypopg and session.attempt(f"SELECT {self._hypopg}.hypopg_reset()::text") is None:
            self._hypopg = None
        self.costed_by = "HypoPG" if self._hypopg else "Proctor's own estimate"
        self.notes = (
            [] if self._hypopg else ["For the planner's own costs, install HypoPG: CREATE EXTENSION hypopg;"]
        )
        self._deadline = time.monotonic() + _TIMING_SECONDS
        plans = {query: self._plan(query) for query in _merged(queries)}
        ranked = sorted(plans, key=lambda query: -query.weight * (plans[query] or {}).get("Total Cost", 0))
        self.planned = [
            self._planned(query, plans[query], is_costly=rank < _MOST_QUERIES)
            for rank, query in enumerate(ranked)
        ]
        checks = [query for each in self.planned for query in foreign_key_checks(each, session, catalog)]
        self.planned += [self._planned(query, self._plan(query), is_costly=True) for query in _merged(checks)]
        if stale := catalog.unanalysed[:_MOST_NAMED]:
            self.notes.append(
                f"Run ANALYZE {', '.join(stale)}; and ask again. Without statistics, costs are guesses."
            )

    def existing(self, table: str) -> Sequence[Index]:
        return self._catalog.existing(table)

    def table_size(self, table: str) -> float:
        return 8192 * sum(leaf.pages for leaf in self._catalog.tables[table].leaves)

    def index_size(self, index: Index) -> float | None:
        """Repeated values are stored once, so the real index is often smaller."""
        table = self._catalog.tables[index.table]
        keys = [*index.keys, *(Key(column, (column,)) for column in index.included)]
        plain = [replace(key, direction="", operator_class="") for key in keys]
        facts = [each for key in plain if (each := self._catalog.facts(index.table, key))]
        if len(facts) < len(keys):
            return None
        width = sum(each.width for each in facts)
        if index.method == "btree" and sum(each.longest for each in facts) > _LONGEST_ENTRY:
            return None
        entry = {"gin": 8 + 3 * width, "hash": 32}.get(index.method, (12 + 8 * math.ceil(width / 8)) / 0.9)
        # Padding can hide a key's bytes, and of two such indexes the one with fewer keys is to win.
        return len(keys) + sum(8192 + entry * leaf.rows for leaf in table.leaves)

    def cost(self, planned: PlannedQuery, indexes: Indexes) -> float:
        """HypoPG knows only B-trees well, and has no statistics on expressions. The rest are estimated."""
        if not self._hypopg:
            return read_cost(planned, indexes)
        estimated = [
            each for each in indexes if each.method != "btree" or any(key.is_expression for key in each.keys)
        ]
        trees = sorted(each for each in indexes if each.method == "btree")
        cost = self._hypothetical(planned, trees) if trees else planned.cost
        return min(cost, read_cost(planned, estimated))

    def statements(self, index: Index) -> list[str]:
        return definitions.statements(index, self._catalog.tables[index.table], self._trigram_schema)

    def time_built(self, indexes: Indexes) -> Mapping[Query, Timing]:
        reads = [each.query for each in self.planned if each.seconds is not None]
        try:
            return confirmation.time_built(self._session, indexes, reads)
        except (Refused, confirmation.NotUsable) as error:
            self.notes.append(f"The indexes were not confirmed by building them: {error}.")
            return {}

    def _plan(self, query: Query) -> Node | None:
        try:
            return self._session.plan(query.text)
        except Refused as error:
            if not (query.captured or query.guessed):
                raise InputError(query.failure(error)) from None
            return None

    def _planned(self, query: Query, plan: Node | None, *, is_costly: bool) -> PlannedQuery:
        if plan is None:
            writes = unplanned_writes(query.text, self._session, self._catalog) if query.writes else ()
            return PlannedQuery(query, 0.0, (), list(writes))
        found = list(accesses(plan, self._catalog, self._reader)) if is_costly else []
        if found and any(node["Node Type"].startswith("Index") for node in nodes(plan)):
            # An index that is read for its order hides that order, which a better one could give too.
            other = accesses(self._session.plan(query.text, *_UNINDEXED), self._catalog, self._reader)
            found += [replace(access, cost=0.0) for access in other]
        writes = planned_writes(query.text, plan, self._catalog)
        return PlannedQuery(
            query, plan["Total Cost"], found, list(writes), self._seconds(query) if found else None
        )

    def _seconds(self, query: Query) -> float | None:
        if query.writes or time.monotonic() > self._deadline:
            return None
        try:
            with self._session.transaction(SERIAL):
                return confirmation.timed(self._session, query.text, 2)[0]
        except Refused as error:
            if error.state != READ_ONLY and not (query.captured or query.guessed):
                raise InputError(query.failure(error)) from None
            return None

    def _hypothetical(self, planned: PlannedQuery, indexes: Sequence[Index]) -> float:
        commands = ", ".join(
            literal(f"CREATE INDEX {definitions.definition(index, leaf.name)}")
            for index in indexes
            for leaf in self._catalog.tables[index.table].leaves
        )
        try:
            with self._session.transaction(SERIAL, undo=f"SELECT {self._hypopg}.hypopg_reset()"):
                self._session.rows(
                    f"SELECT count(*) FROM unnest(ARRAY[{commands}]) AS own, "
                    f"{self._hypopg}.hypopg_create_index(own)"
                )
                return float(self._session.explain(planned.query.text, "COSTS")["Plan"]["Total Cost"])
        except Refused as error:
            if (
                note := f"HypoPG refused an index, which was estimated in its place: {error}."
            ) not in self.notes:
                self.notes.append(note)
            return read_cost(planned, indexes)


def _merged(queries: Sequence[Query]) -> list[Query]:
    merged: dict[str, Query] = {}
    for query in queries:
        known = merged.get(query.text)
        merged[query.text] = known._replace(weight=known.weight + query.weight) if known else query
    return list(merged.values())
