"""A session asks PostgreSQL questions, each in a transaction that is rolled back."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeAlias

import psycopg

from proctor.apps.database.sql_text import TAG

Node: TypeAlias = dict[str, Any]
"""A node of a plan, as EXPLAIN gives it in JSON."""
TIMEOUT = 5
"""No question and no timed query may take more seconds than this."""
CANCELLED = "57014"
READ_ONLY = "25006"
FORBIDDEN = "42501"
SERIAL = ("max_parallel_workers_per_gather = 0", "jit = off")
"""Under these settings a plan's cost is all of its work."""


class Refused(Exception):
    """The server refused a statement. `state` is its SQLSTATE, and `position` a place in its text."""

    def __init__(self, error: psycopg.Error) -> None:
        super().__init__(f"{error.diag.message_primary:.200}")
        self.state = error.sqlstate
        self.position = int(error.diag.statement_position or 0)


class Session:
    def __init__(self, connection: psycopg.Connection[Any], label: str) -> None:
        self.connection = connection
        self._label = label
        self.search_path = ""

    @property
    def settings(self) -> list[str]:
        """Return what every transaction sets. PgBouncer would pass on a name that was given on connecting."""
        return [
            "application_name = 'proctor'",
            *([f"search_path = {self.search_path}"] if self.search_path else []),
        ]

    @contextmanager
    def transaction(
        self, settings: Sequence[str] = (), *, mode: str = "READ ONLY", undo: str = ""
    ) -> Iterator[None]:
        """`undo` clears what a rollback would leave on the connection, before a pooler can pass it on."""
        local = [*self.settings, f"statement_timeout = '{TIMEOUT}s'", *settings]
        try:
            self.script(
                "; ".join([f"BEGIN {mode}", *(f"SET LOCAL {each}" for each in local), "SAVEPOINT proctor"])
            )
            yield
        finally:
            if undo:
                with suppress(Refused, OSError):
                    self.script(f"ROLLBACK TO proctor; {undo}")
            with suppress(Refused, OSError):
                self.script("ROLLBACK")

    def script(self, sql: str) -> None:
        """Run statements of the tuner's own, which hold none of a workload's text."""
        with self._translated():
            self.connection.execute(sql.encode())

    def rows(self, sql: str, *values: Any) -> list[Any]:
        """Run one statement. Binary results take the extended protocol, which refuses a second one."""
        with self._translated():
            cursor = self.connection.execute(f"{TAG} {sql}".encode(), values or None, binary=True)
            return cursor.fetchall() if cursor.description else []

    def attempt(self, sql: str, *values: Any) -> list[Any] | None:
        """Return a statement's rows, or None if the server refuses it."""
        try:
            with self.transaction(SERIAL):
                return self.rows(sql, *values)
        except Refused:
            return None

    def explain(self, sql: str, options: str = "VERBOSE") -> Node:
        # The tag also marks the inner statement, which pg_stat_statements may list by itself.
        return dict(self.rows(f"EXPLAIN ({options}, FORMAT JSON) {sql}")[0][0][0])

    def plan(self, sql: str, *settings: str) -> Node:
        with self.transaction([*SERIAL, *settings]):
            return dict(self.explain(sql)["Plan"])

    def estimated_rows(self, sql: str) -> float | None:
        try:
            return float(self.plan(sql)["Plan Rows"])
        except Refused:
            return None

    def extension_schema(self, name: str) -> str | None:
        """Return the quoted schema of an extension that is installed in this database."""
        found = self.rows(
            "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = %s", name
        )
        return found[0][0] if found else None

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except psycopg.Error as error:
            if error.sqlstate is None or self.connection.closed:
                raise OSError(f"{self._label}: {str(error).splitlines()[0]}") from None
            raise Refused(error) from None


def nodes(plan: Node) -> Iterator[Node]:
    yield plan
    for child in plan.get("Plans", ()):
        yield from nodes(child)
