"""These functions find which tables a query writes, and how many rows."""

from collections.abc import Iterator
from contextlib import suppress

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from proctor.apps.database.indexes.model import Write
from proctor.apps.database.planner.catalog import Catalog, Relation
from proctor.apps.database.planner.session import Node, Session, nodes
from proctor.apps.database.sql_text import identifier, unquoted

_NAMED = """
SELECT nspname::text, relname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE pg_class.oid = to_regclass(%s)"""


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
        for schema, table in session.rows(_NAMED, name):
            if relation := catalog.relation({"Schema": schema, "Relation Name": table}):
                rows = len(values.expressions) if (values := tree.find(exp.Values)) else 1
                yield Write(relation.root, tree.key, rows, _set_columns(tree, relation))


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
