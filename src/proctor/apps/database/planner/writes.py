"""These functions find which tables a query writes, and how many rows."""

from collections.abc import Iterator
from contextlib import suppress

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from proctor.apps.database.indexes.model import PlannedQuery, Write
from proctor.apps.database.planner.catalog import Catalog, Relation
from proctor.apps.database.planner.parameters import with_values
from proctor.apps.database.planner.session import Node, Refused, Session, nodes
from proctor.apps.database.query import Query
from proctor.apps.database.sql_text import identifier, unquoted

_NAMED = """
SELECT nspname::text, relname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE pg_class.oid = to_regclass(%s)"""
_REFERENCING = """
SELECT format('SELECT FROM %%I.%%I WHERE ', nspname, relname) || (
    SELECT string_agg(format('%%I = $%%s', attname, place), ' AND ')
    FROM unnest(conkey) WITH ORDINALITY AS own (number, place)
    JOIN pg_attribute ON attrelid = conrelid AND attnum = number)
FROM pg_constraint JOIN pg_class ON pg_class.oid = conrelid
JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE contype = 'f' AND conparentid = 0 AND confrelid = to_regclass(%s)"""


def planned_writes(text: str, plan: Node, catalog: Catalog) -> Iterator[Write]:
    for node in nodes(plan):
        if node["Node Type"] == "ModifyTable" and (relation := catalog.relation(node)):
            rows = sum(each["Plan Rows"] for each in node["Plans"] if not each.get("Subplan Name"))
            operation = node["Operation"].lower()
            columns = _set_columns(_parsed(text), relation) if operation == "update" else None
            yield Write(relation.root, operation, max(1, rows), columns)


def unplanned_writes(text: str, session: Session, catalog: Catalog) -> Iterator[Write]:
    """Without a plan, a statement is taken to write one row, or as many as its VALUES list."""
    tree = _parsed(text)
    target = tree.this.find(exp.Table) if tree and isinstance(tree.this, exp.Expression) else None
    if tree and target:
        name = ".".join(identifier(_folded(part)) for part in target.parts[-2:])
        for schema, table in session.attempt(_NAMED, name) or ():
            if relation := catalog.relation({"Schema": schema, "Relation Name": table}):
                rows = len(values.expressions) if (values := tree.find(exp.Values)) else 1
                yield Write(relation.root, tree.key, rows, _set_columns(tree, relation))


def foreign_key_checks(planned: PlannedQuery, session: Session, catalog: Catalog) -> Iterator[Query]:
    """Yield the queries by which the server looks for references to deleted rows. No plan shows them."""
    for write in (each for each in planned.writes if each.operation == "delete"):
        for (text,) in session.attempt(_REFERENCING, write.table) or ():
            with suppress(Refused):
                middling = with_values(text, session, catalog).texts[1]
                yield Query(
                    middling, planned.query.weight * write.rows, planned.query.place, "select", guessed=True
                )


def _parsed(text: str) -> exp.Expr | None:
    with suppress(SqlglotError, RecursionError):
        return sqlglot.parse_one(text, "postgres")
    return None


def _set_columns(tree: exp.Expr | None, relation: Relation) -> frozenset[str] | None:
    names = {
        _folded(column.this)
        for update in (tree.find_all(exp.Update) if tree else ())
        for assignment in update.expressions
        if isinstance(assignment, exp.EQ)
        for column in assignment.left.find_all(exp.Column)
    }
    return frozenset(column for column in relation.types if unquoted(column) in names) or None


def _folded(name: exp.Expr) -> str:
    return name.name if name.args.get("quoted") else name.name.lower()
