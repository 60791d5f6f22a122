"""These records describe indexes, and the ways in which a workload reads and writes tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from proctor.apps.database.query import Query

Comparison: TypeAlias = Literal["equal", "range", "prefix", "substring", "contains"]


@dataclass(frozen=True, order=True)
class Key:
    """A key is a column or an expression, as the server spells it. `columns` are those that it reads."""

    text: str
    columns: tuple[str, ...]
    is_expression: bool = False
    direction: str = ""
    operator_class: str = ""


@dataclass(frozen=True, order=True)
class Index:
    """An index also stores the `included` columns, so that a query need not visit the table."""

    table: str
    keys: tuple[Key, ...]
    included: tuple[str, ...] = ()
    method: str = "btree"

    @property
    def columns(self) -> set[str]:
        return {*self.included, *(column for key in self.keys for column in key.columns)}


Indexes: TypeAlias = frozenset[Index]


@dataclass(frozen=True)
class Predicate:
    """A predicate lets the share `selectivity` of a table's rows pass. An index by `method` can serve it."""

    key: Key
    comparison: Comparison
    selectivity: float
    method: str = "btree"


@dataclass(frozen=True)
class Access:
    """An access is one way in which an index could take the place of a scan in a query's plan.

    The scan, numbered `scan`, has the `cost` that would be saved, and reads the share `read` of the `rows`.
    The index would be probed `loops` times. Under a limit, only the share `wanted` of its matches is
    fetched, provided that it gives any `order`. Each of `alternatives` is a list of predicates that are
    joined by OR. `needed` are all the columns that the query reads.
    """

    table: str
    scan: int
    rows: float
    pages: float
    cost: float
    predicates: tuple[Predicate, ...]
    alternatives: tuple[tuple[Predicate, ...], ...] = ()
    read: float = 1.0
    loops: float = 1.0
    order: tuple[Key, ...] = ()
    wanted: float = 1.0
    needed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Write:
    """A statement writes `rows` of a table. An update sets the `columns`, or any of them if that is None."""

    table: str
    operation: str
    rows: float
    columns: frozenset[str] | None = None


@dataclass(frozen=True)
class PlannedQuery:
    """`cost` is in the planner's units. `seconds` is how long the query took, if it was run to its end."""

    query: Query
    cost: float
    accesses: Sequence[Access]
    writes: Sequence[Write] = ()
    seconds: float | None = None
