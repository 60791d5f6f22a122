"""Indexes are confirmed by building them in a transaction that is never committed.

However the tuner ends, even by SIGKILL, the server then rolls the transaction back.
"""

import math
import time
from collections.abc import Mapping, Sequence

from proctor.apps.database.indexes.advisor import Timing, Unbuildable
from proctor.apps.database.indexes.model import Index, Indexes
from proctor.apps.database.planner.definitions import definition, needs_trigrams
from proctor.apps.database.planner.session import CANCELLED, TIMEOUT, Node, Refused, Session, nodes
from proctor.apps.database.query import Query

_RUNS = 3
_FAULTS_OF_THE_DATA = ("22", "54")
"""These are the classes of SQLSTATE for a value that an expression or an index cannot take."""
_ENOUGH_SECONDS = 0.2
_BUILDING = ("statement_timeout = 0", "lock_timeout = '3s'")
_BUILT = """
SELECT relname::text, indcheckxmin FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
WHERE age(pg_class.xmin) <= 0"""


class NotUsable(Exception):
    """The transaction that built an index may not use it, as rows were updated while it was built."""


def timed(session: Session, text: str, runs: int = _RUNS) -> tuple[float, Node | None]:
    """Return a query's least time in an open transaction, and its plan unless it ran out of time."""
    began = time.perf_counter()
    seconds = math.inf
    for _ in range(runs):
        session.script("SAVEPOINT timed")
        try:
            found = session.explain(text, "ANALYZE, TIMING OFF")
        except Refused as error:
            if error.state != CANCELLED:
                raise
            session.script("ROLLBACK TO timed")
            return max(TIMEOUT, time.perf_counter() - began), None
        session.script("ROLLBACK TO timed")
        seconds = min(seconds, found["Execution Time"] / 1000)
        if time.perf_counter() - began > _ENOUGH_SECONDS * runs:
            break
    return seconds, found["Plan"]


def time_built(session: Session, indexes: Indexes, queries: Sequence[Query]) -> Mapping[Query, Timing]:
    """Time the queries without the indexes, with them, and without them again. Writers wait meanwhile."""
    first = _unindexed(session, queries)
    with session.transaction(_BUILDING, mode="READ WRITE"):
        names = _build(session, indexes)
        session.script(f"SET TRANSACTION READ ONLY; SET LOCAL statement_timeout = '{TIMEOUT}s'")
        built = {query: timed(session, query.text) for query in queries}
    again = _unindexed(session, [query for query in queries if first[query] < TIMEOUT])
    timings = {}
    for query, (seconds, plan) in built.items():
        used = frozenset(
            names[name] for node in nodes(plan or {}) if (name := node.get("Index Name")) in names
        )
        timings[query] = Timing(
            min(first[query], again.get(query, math.inf)), seconds, used if plan else indexes
        )
    return timings


def _unindexed(session: Session, queries: Sequence[Query]) -> dict[Query, float]:
    seconds = {}
    for query in queries:
        with session.transaction():
            seconds[query] = timed(session, query.text)[0]
    return seconds


def _build(session: Session, indexes: Indexes) -> dict[str, Index]:
    """Return the index that each new name stands for, which on a partitioned table is one a partition."""
    if any(map(needs_trigrams, indexes)):
        session.rows("CREATE EXTENSION IF NOT EXISTS pg_trgm")
    schema = session.extension_schema("pg_trgm")
    known = {name for name, _ in session.rows(_BUILT)}
    names: dict[str, Index] = {}
    for index in sorted(indexes):
        try:
            session.rows(f"CREATE INDEX {definition(index, index.table, schema)}")
        except Refused as error:
            if (error.state or "").startswith(_FAULTS_OF_THE_DATA):
                raise Unbuildable(index, str(error)) from None
            raise
        for name, must_wait in session.rows(_BUILT):
            if name not in known and name not in names:
                if must_wait:
                    raise NotUsable("rows were updated meanwhile; try again on a quiet table")
                names[name] = index
    return names
