"""These functions write the SQL that builds an index."""

from proctor.apps.database.indexes.model import Index, Key
from proctor.apps.database.planner.catalog import Table
from proctor.apps.database.planner.predicates import TRIGRAMS


def definition(index: Index, relation: str, trigram_schema: str | None = None) -> str:
    """Return what follows the index's name in CREATE INDEX. Every name is as the server quoted it."""

    def spelled(key: Key) -> str:
        is_qualified = key.operator_class == TRIGRAMS and trigram_schema
        operator_class = f"{trigram_schema}.{TRIGRAMS}" if is_qualified else key.operator_class
        text = f"({key.text})" if key.is_expression else key.text
        return " ".join(filter(None, [text, operator_class, key.direction]))

    method = "" if index.method == "btree" else f" USING {index.method}"
    included = f" INCLUDE ({', '.join(index.included)})" if index.included else ""
    return f"ON {relation}{method} ({', '.join(map(spelled, index.keys))}){included}"


def needs_trigrams(index: Index) -> bool:
    return any(key.operator_class == TRIGRAMS for key in index.keys)


def statements(index: Index, table: Table, trigram_schema: str | None) -> list[str]:
    """A partitioned table cannot be indexed concurrently, but it adopts the indexes of its partitions."""
    lines = (
        ["CREATE EXTENSION IF NOT EXISTS pg_trgm;"] if needs_trigrams(index) and not trigram_schema else []
    )
    lines += [
        f"CREATE INDEX CONCURRENTLY {definition(index, leaf.name, trigram_schema)};" for leaf in table.leaves
    ]
    if table.leaves[0].name != table.name:
        lines.append(f"CREATE INDEX {definition(index, table.name, trigram_schema)};")
    return lines
