"""The catalogue tells of tables and their indexes, and a sample of rows tells what a key is like."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from proctor.apps.database.indexes.model import Index, Key
from proctor.apps.database.planner.expressions import bare, references, unqualified
from proctor.apps.database.planner.session import Node, Refused, Session
from proctor.apps.database.sql_text import NAME, literal

SAMPLE_ROWS = 10_000
_PAGE_BYTES = 8192
_UNBOUNDED = ("text", "character varying", "bytea")
_MOST_PAGES_READ = 2**17
_TABLE = """
SELECT own.oid::int8, pg_relation_size(own.oid), own.reltuples::float8, own.relpages,
       format('%%I.%%I', space.nspname, root.relname),
       format('%%I.%%I', %s::text, own.relname)
FROM pg_class own JOIN pg_class root ON root.oid = coalesce(pg_partition_root(own.oid), own.oid)
JOIN pg_namespace space ON space.oid = root.relnamespace
WHERE own.relkind IN ('r', 'm', 'p') AND own.relname = %s AND own.relpersistence <> 't'
  AND own.relnamespace = (
    SELECT oid FROM pg_namespace WHERE nspname = %s AND nspname !~ '^pg_|^information_schema$')"""
_COLUMNS = """
SELECT quote_ident(attname), format_type(atttypid, atttypmod),
       ARRAY[atttypid, typbasetype] && ARRAY['varchar'::regtype, 'text'::regtype]::oid[]
FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
WHERE attrelid = %s::int8::oid AND attnum > 0 AND NOT attisdropped"""
_LEAVES = """
SELECT nspname::text, relname::text FROM pg_partition_tree(%s::int8::oid)
JOIN pg_class ON pg_class.oid = relid JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE relkind = 'r' ORDER BY 1, 2"""
_ROOT = """
SELECT nspname::text, relname::text FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE pg_class.oid = coalesce(pg_partition_root(%s::int8::oid), %s::int8::oid)"""
_INDEXES = """
SELECT indexrelid::int8, amname::text, pg_get_indexdef(indexrelid, place + 1, false), place < indnkeyatts,
       coalesce(indoption[place], 0)::int,
       (SELECT opcname::text FROM pg_opclass WHERE oid = indclass[place] AND NOT opcdefault)
FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid JOIN pg_am ON pg_am.oid = relam,
     generate_series(0, indnatts - 1) AS place
WHERE indrelid = %s::int8::oid AND indisvalid AND indpred IS NULL ORDER BY 1, place"""


@dataclass(frozen=True)
class Relation:
    """A relation is a table or a partition. `root` names the table, on which an index is advised."""

    oid: int
    name: str
    root: str
    rows: float
    pages: float
    types: Mapping[str, str]
    textual: frozenset[str]

    @property
    def sample(self) -> str:
        """Return a FROM clause that gives about `SAMPLE_ROWS` rows, the same ones every time."""
        return (
            f"{self.name} TABLESAMPLE SYSTEM ({min(100.0, 100 * SAMPLE_ROWS / self.rows):.9f}) REPEATABLE (0)"
        )


@dataclass(frozen=True)
class Table:
    """`leaves` hold the rows: the table itself, or its partitions."""

    name: str
    schema: str
    plain_name: str
    leaves: Sequence[Relation]

    @property
    def largest(self) -> Relation:
        return max(self.leaves, key=lambda leaf: leaf.rows)


@dataclass(frozen=True)
class KeyFacts:
    """`width` is the mean in bytes, and `longest` the most."""

    type_name: str
    width: float
    longest: float


class Catalog:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.tables: dict[str, Table] = {}
        self.unanalysed: list[str] = []
        self._relation = cache(self._read_relation)
        self.existing = cache(self._read_indexes)
        self.facts = cache(self._read_facts)
        self.share_passing = cache(self._read_share)

    def relation(self, node: Node) -> Relation | None:
        """Return what a node of a plan scans or writes, if that is a user's table."""
        if "Relation Name" not in node or not (
            found := self._relation(node["Schema"], node["Relation Name"])
        ):
            return None
        if found.root not in self.tables:
            schema, name = self._session.rows(_ROOT, found.oid, found.oid)[0]
            root = self._relation(schema, name)
            assert root
            leaves = [self._relation(*each) for each in self._session.rows(_LEAVES, root.oid)]
            self.tables[found.root] = Table(found.root, schema, name, [*filter(None, leaves)] or [found])
        return found

    def key(self, relation: Relation, expression: str) -> Key | None:
        """Return the key that an expression of a plan is, or None if it reads more than the table's
        columns."""
        columns = tuple(dict.fromkeys(column for _, column in references(expression)))
        if not columns or not set(columns) <= relation.types.keys():
            return None
        text = _without_relabelling(unqualified(bare(expression)), relation)
        return Key(text, columns, text not in relation.types)

    def _read_relation(self, schema: str, name: str) -> Relation | None:
        found = self._session.rows(_TABLE, schema, name, schema)
        if not found:
            return None
        oid, size, counted, counted_pages, root, quoted = found[0]
        pages = max(1.0, size / _PAGE_BYTES)
        if counted > 0 and counted_pages:
            rows = counted / counted_pages * pages
        else:
            self.unanalysed += [quoted] * (pages > 10)
            rows = self._session.estimated_rows(f"SELECT FROM {quoted}") or 60 * pages
        columns = self._session.rows(_COLUMNS, oid)
        types = {column: kind for column, kind, _ in columns}
        textual = frozenset(column for column, _, is_text in columns if is_text)
        return Relation(oid, quoted, root, max(1.0, rows), pages, types, textual)

    def _read_indexes(self, table: str) -> list[Index]:
        """A partitioned table is taken to have the indexes that all of its partitions have."""
        if table not in self.tables:
            return []
        return sorted(set.intersection(*map(self._indexes_of, self.tables[table].leaves)))

    def _indexes_of(self, leaf: Relation) -> set[Index]:
        found: dict[int, Index] = {}
        for oid, method, spelled, is_key, options, operator_class in (
            self._session.attempt(_INDEXES, leaf.oid) or ()
        ):
            index = found.get(oid, Index(leaf.root, (), method=method))
            text = bare(spelled)
            if is_key:
                direction = {1: "DESC NULLS LAST", 2: "NULLS FIRST", 3: "DESC"}.get(options, "")
                key = Key(text, (text,), text not in leaf.types, direction, operator_class or "")
                found[oid] = replace(index, keys=(*index.keys, key))
            else:
                found[oid] = replace(index, included=(*index.included, text))
        return set(found.values())

    def _read_facts(self, table: str, key: Key) -> KeyFacts | None:
        """Return None for an expression that is not immutable, which no index can hold."""
        leaf = self.tables[table].largest
        value = f"({key.text})"
        measured = self._session.attempt(
            f"SELECT min(pg_typeof({value})::text), avg(pg_column_size({value}))::float8, "
            f"max(octet_length({value}::text)) FROM {leaf.sample}"
        )
        if measured and measured[0][0]:
            type_name, width, longest = measured[0]
            if type_name in _UNBOUNDED and leaf.rows > SAMPLE_ROWS and leaf.pages < _MOST_PAGES_READ:
                # One long value, which a sample would miss, is enough for a B-tree's build to fail.
                whole = self._session.attempt(f"SELECT max(octet_length({value})) FROM {table}")
                longest = whole[0][0] if whole else longest
            return KeyFacts(type_name, width or 1, longest or 0) if self._is_immutable(leaf, key) else None
        return None if key.is_expression else KeyFacts(re.sub(r"\(.*?\)", "", leaf.types[key.text]), 12, 0)

    def _is_immutable(self, leaf: Relation, key: Key) -> bool:
        """Given constants in place of the columns, the planner works out only immutable expressions."""
        if not key.is_expression:
            return True
        as_text = ", ".join(f"{column}::text" for column in key.columns)
        found = self._session.attempt(
            f"SELECT {as_text} FROM {leaf.name} WHERE ({key.text}) IS NOT NULL LIMIT 1"
        )
        if not found:
            return False
        constants = ", ".join(
            f"{'NULL' if value is None else literal(value)}::{leaf.types[column]} AS {column}"
            for column, value in zip(key.columns, found[0], strict=True)
        )
        try:
            plan = self._session.plan(f"SELECT ({key.text}) IS NULL FROM (SELECT {constants}) AS own")
        except Refused:
            return False
        return bool(plan["Output"] == ["false"])

    def _read_share(self, name: str, sample: str, condition: str) -> float | None:
        """Count in the sample. The planner's estimate is better only where the sample has hardly a match."""
        counted = self._session.attempt(f"SELECT count(*) FILTER (WHERE {condition}), count(*) FROM {sample}")
        matches, rows = counted[0] if counted else (0, 0)
        if matches >= 5:
            return float(matches / rows)
        passing = self._session.estimated_rows(f"SELECT FROM {name} WHERE {condition}")
        every = self._session.estimated_rows(f"SELECT FROM {name}")
        if passing is None or not every:
            return None
        # Whole pages are sampled, so a short range of a column that the table is ordered by may be missed.
        return min(passing / every, 0.02 if rows else 1)


def _without_relabelling(text: str, relation: Relation) -> str:
    """The server compares varchar as text, and an index on the column itself serves that."""
    found = re.fullmatch(rf"\(({NAME})\)::(?:text|bpchar)", text)
    return found[1] if found and found[1] in relation.textual else text
