"""A workload is checked against the server before it is used, one query of each shape."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from proctor import InputError
from proctor.apps.database import sql_text
from proctor.apps.database.captured import recorded
from proctor.apps.database.planner.catalog import Catalog
from proctor.apps.database.planner.parameters import with_values
from proctor.apps.database.planner.session import FORBIDDEN, Refused, Session, nodes
from proctor.apps.database.query import Query, representatives

WRITING = ("insert", "update", "delete", "merge")
_PLANNABLE = ("select", "with", "values", "table", *WRITING)
_MOST_SHAPES = 1000
_SAMPLES = 3
_MOST_NAMED = 5
_STATISTICS = """
SELECT query, sum(calls)::float8, queryid FROM {}.pg_stat_statements AS own
WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database())
  AND coalesce(to_jsonb(own) ->> 'toplevel', 'true') = 'true'
GROUP BY query, queryid
ORDER BY sum(coalesce(to_jsonb(own) ->> 'total_exec_time', to_jsonb(own) ->> 'total_time')::float8) DESC"""
_HINTS = {
    "42601": "; if this is two queries, put a semicolon between them",
    "42P01": "; put a name with capitals in double quotes, and for another schema add SET search_path",
}


@dataclass
class Prepared:
    """`queries` can be run. `samples` stand for them before the index advisor, with a few of each shape."""

    queries: list[Query] = field(default_factory=list)
    samples: list[Query] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def from_statistics(session: Session) -> list[Query]:
    """Return this database's queries in `pg_stat_statements`, the most time-consuming first."""
    if not (schema := session.extension_schema("pg_stat_statements")):
        raise InputError("pg_stat_statements is not installed in this database; run CREATE EXTENSION for it")
    try:
        rows = session.rows(_STATISTICS.format(schema))
    except Refused as error:
        raise InputError(f"pg_stat_statements: {error}") from None
    if hidden := sum(calls for _, calls, number in rows if number is None):
        warnings.warn(
            f"{hidden:,.0f} calls by other roles are hidden; grant pg_read_all_stats to see them",
            stacklevel=2,
        )
    return recorded(
        (text, calls, f"pg_stat_statements, query {number} ({' '.join(text.split()):.60})")
        for text, calls, number in rows
        if text
    )


def prepare(queries: Sequence[Query], session: Session, catalog: Catalog) -> Prepared:
    """A query that fails is an error if the user wrote it, and is left out with a note if it was recorded."""
    session.search_path = queries[0].search_path if queries else ""
    shapes = defaultdict[str, list[Query]](list)
    for query in queries:
        shapes[sql_text.shape(query.text)].append(query)
    ranked = list(shapes.values())
    if len(ranked) > _MOST_SHAPES:
        ranked.sort(key=lambda alike: -sum(each.weight for each in alike))
    prepared = Prepared()
    skipped = []
    hiding: list[str] = []
    for alike in ranked[:_MOST_SHAPES]:
        try:
            checked = _checked(alike, session, catalog, hiding)
        except Refused as error:
            failure = alike[0].failure(f"{error}{_HINTS.get(error.state or '', '')}")
            if not alike[0].captured:
                raise InputError(failure) from None
            skipped.append(f"Left out {failure}")
            continue
        prepared.queries += checked
        prepared.samples += representatives([each for each in checked if each.verb in _PLANNABLE], _SAMPLES)
    prepared.notes += skipped[:_MOST_NAMED]
    if left_out := max(0, len(skipped) - _MOST_NAMED) + len(ranked[_MOST_SHAPES:]):
        prepared.notes.append(f"Left out {left_out:,} more shapes of query.")
    prepared.notes += hiding[:_MOST_NAMED]
    if guessed := {each.place for each in prepared.queries if each.guessed}:
        prepared.notes.append(
            f"Values were taken from the tables for the parameters of {len(guessed):,} of the queries."
        )
    if not prepared.queries:
        raise InputError("; ".join(["the workload has no query on this database's tables", *skipped[:1]]))
    return prepared


def _checked(alike: Sequence[Query], session: Session, catalog: Catalog, notes: list[str]) -> list[Query]:
    """Return the queries of one shape, each with values and with whether it writes."""
    first = alike[0]
    if first.verb not in _PLANNABLE:
        return [each._replace(writes=first.verb == "call") for each in alike]
    queries = [each for each in alike if not sql_text.parameters(each.text)]
    try:
        if open_ones := [each for each in alike if sql_text.parameters(each.text)]:
            texts, hides_a_key = with_values(open_ones[0].text, session, catalog)
            if hides_a_key:
                notes.append(first.failure("an index on an expression may help, if you give its values"))
            weight = sum(each.weight for each in open_ones) / len(texts)
            queries += [open_ones[0]._replace(text=text, weight=weight, guessed=True) for text in texts]
        plan = list(nodes(session.plan(queries[0].text)))
    except Refused as error:
        # A role that only reads cannot plan a write, whose cost to indexes still counts.
        if first.verb in WRITING and (error.state == FORBIDDEN or first.captured):
            return [each._replace(writes=True, guessed=True) for each in alike]
        raise
    if first.captured and not any(catalog.relation(node) for node in plan):
        return []
    writes = any(node["Node Type"] in ("ModifyTable", "LockRows") for node in plan)
    return [each._replace(writes=writes) for each in queries]
