"""The PostgreSQL backend sets each knob for one transaction, so none reaches a pooler's other clients."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any

import psycopg
from psycopg.pq import DiagnosticField, ExecStatus

from proctor import InputError
from proctor.apps.database.backends.capacity import free_connections, memory_kb, safe_work_mem
from proctor.apps.database.backends.interface import QueryFailed
from proctor.apps.database.knobs import Knob, Setting
from proctor.apps.database.planner.catalog import Catalog
from proctor.apps.database.planner.preparation import from_statistics, prepare
from proctor.apps.database.planner.session import Refused, Session
from proctor.apps.database.planner.what_if import PostgresPlanner
from proctor.apps.database.query import Query
from proctor.apps.database.sql_text import identifier
from proctor.extend import database_address, without_secrets

_PARAMETERS = {
    "work_mem": "work_mem",
    "jit": "jit",
    "parallel_workers": "max_parallel_workers_per_gather",
    "timeout": "statement_timeout",
}
# SQLSTATE classes: connections, conflicts, resources, locks and cancellations.
_TRANSIENT = (b"08", b"40", b"53", b"55", b"57")
_HINTS = {
    b"25006": "; pass --allow-writes to run it many times",
    b"42601": "; if this is two queries, put a semicolon between them",
}
_LEAST_WORK_MEM = 64


class Postgres:
    """`memory` is the server's, in kB. If it is not given and cannot be read, `work_mem` is never raised."""

    def __init__(self, url: str, clients: int, memory: float | None = None, *, allow_writes: bool) -> None:
        self.label = without_secrets(url)
        self._url = database_address(url) or url
        self._writes = allow_writes
        self._clients = clients
        # The first connection also asks the tuner's own questions, between trials.
        self._pool = [self._connect()]
        self._idle = SimpleQueue[psycopg.Connection[Any]]()
        self._settings = b""
        try:
            # A pooler makes up the process number that it gives its clients.
            self._pooled = self._ask("SELECT pg_backend_pid()")[0][0] != self._own.info.backend_pid
            listed = dict(self._ask("SELECT name, setting FROM pg_settings"))
            most = min(clients, free_connections(self._ask, pooled=self._pooled))
            self._memory = memory_kb(self._ask) if memory is None else memory
        except BaseException:
            self.close()
            raise
        ceiling = int(listed["work_mem"]) if self._memory is None else safe_work_mem(listed, self._memory)
        self.knobs: Sequence[Knob] = [
            Knob("work_mem", _LEAST_WORK_MEM, 128 * 1024, "kB", 0.08, max(_LEAST_WORK_MEM, ceiling)),
            Knob("jit", 0, 1, "switch"),
            Knob("parallel_workers", 0, min(8, int(listed["max_parallel_workers"])), price=0.02),
            Knob("timeout", 1, 30, "s"),
            Knob("pool_size", 1, most, price=0.02),
        ]
        self.first: Setting = {
            "work_mem": int(listed["work_mem"]),
            "jit": int(listed["jit"] == "on"),
            "parallel_workers": int(listed["max_parallel_workers_per_gather"]),
            "timeout": int(listed["statement_timeout"]) / 1000,
            "pool_size": most,
        }
        self._counts = [0, 0, 0]
        self._missed = 0.0
        self._spilled = 0
        self._shared_buffers = int(listed["shared_buffers"]) * int(listed["block_size"]) // 2**20
        self.notes: list[str] = []
        self._session = Session(self._own, self.label)
        self._catalog = Catalog(self._session)
        self._samples: Sequence[Query] = ()

    @property
    def _own(self) -> psycopg.Connection[Any]:
        if self._pool[0].closed:
            self._pool[0] = self._connect()
        return self._pool[0]

    def prepare(self, queries: Sequence[Query] | None) -> list[Query]:
        with self._planning():
            queries = from_statistics(self._session) if queries is None else queries
            prepared = prepare(queries, self._session, self._catalog)
        self._samples = prepared.samples
        self.notes += prepared.notes
        return prepared.queries

    @contextmanager
    def planner(self) -> Iterator[PostgresPlanner]:
        with self._planning():
            yield PostgresPlanner(self._session, self._catalog, self._samples)

    def check_query(self, query: Query) -> None:
        try:
            with _transaction(self._own, f"BEGIN READ ONLY; {self._usual_settings()}".encode(), b"ROLLBACK"):
                _check(self._own.pgconn.prepare(b"", query.text.encode()))
        except QueryFailed as error:
            raise InputError(query.failure(error)) from None

    @contextmanager
    def configured(self, setting: Setting) -> Iterator[int]:
        size = min(self._clients, int(setting["pool_size"]))
        self._pool = [self._own, *(each for each in self._pool[1:] if not each.closed)]
        while len(self._pool) < size:
            self._pool.append(self._connect())
        self._idle = SimpleQueue()
        for connection in self._pool[:size]:
            self._idle.put(connection)
        self._settings = " ".join([self._usual_settings(), *self._commands(setting, "SET LOCAL")]).encode()
        yield size
        # Since version 15 a connection holds its statistics back for up to a second.
        for connection in self._pool[:size] if self._own.info.server_version >= 150_000 else ():
            with suppress(OSError):
                self._ask("SELECT pg_stat_force_next_flush()", on=connection)

    def run(self, query: Query) -> None:
        """Run a query by the extended protocol, whose one statement cannot leave its transaction."""
        connection = self._idle.get()
        try:
            # Values that the tuner chose are never written, not even by a function.
            writes = self._writes and not query.guessed
            begin = (b"BEGIN; " if writes else b"BEGIN READ ONLY; ") + self._settings
            with _transaction(connection, begin, b"COMMIT" if writes else b"ROLLBACK"):
                _check(connection.pgconn.exec_params(query.text.encode(), None))
        finally:
            self._idle.put(connection)

    def interrupt(self) -> None:
        for connection in self._pool:
            with suppress(psycopg.Error):
                connection.cancel_safe(timeout=5)

    def metrics(self) -> Mapping[str, float]:
        sql = (
            "SELECT temp_bytes, blks_read, blks_hit FROM pg_stat_database WHERE datname = current_database()"
        )
        before = self._counts
        self._counts = self._ask(sql)[0]
        spilled, read, hit = (max(0, now - then) for now, then in zip(self._counts, before, strict=True))
        self._spilled = spilled
        self._missed = read / max(1, read + hit)
        return {"spilled_mb": spilled / 2**20, "cache_misses": self._missed}

    def advice(self, changes: Setting) -> list[str]:
        role, database = map(identifier, self._ask("SELECT session_user::text, current_database()::text")[0])
        lines = self._commands(changes, f"ALTER ROLE {role} IN DATABASE {database} SET")
        if lines:
            lines.append(
                "They hold for new connections. If your application has another role, name that one."
            )
        if "pool_size" in changes:
            lines.append(f"Give the application's pool {changes['pool_size']:g} connections.")
        if self._memory is None and self._spilled:
            lines.append("Queries spilled to disk. Give the server's --memory to try a larger work_mem.")
        if self._missed > 0.1:
            lines.append(
                f"Untested, as it needs a restart: {self._missed:.0%} of reads missed shared_buffers. "
                f"With memory to spare, try ALTER SYSTEM SET shared_buffers = '{2 * self._shared_buffers}MB';"
            )
        return lines

    def close(self) -> None:
        for connection in self._pool:
            connection.close()

    @contextmanager
    def _planning(self) -> Iterator[None]:
        try:
            yield
        except Refused as error:
            raise InputError(f"{self.label}: {error}") from None

    def _usual_settings(self) -> str:
        return " ".join(f"SET LOCAL {each};" for each in self._session.settings)

    def _commands(self, setting: Setting, verb: str) -> list[str]:
        commands = []
        for knob in self.knobs:
            if knob.name in setting and knob.name in _PARAMETERS:
                value = setting[knob.name]
                spelled = knob.shown(value) if value or knob.name == "jit" else "0"
                commands.append(f"{verb} {_PARAMETERS[knob.name]} = '{spelled}';")
        return commands

    def _connect(self) -> psycopg.Connection[Any]:
        try:
            address = psycopg.conninfo.make_conninfo(self._url, connect_timeout=10, client_encoding="UTF8")
            return psycopg.connect(address, autocommit=True, prepare_threshold=None)
        except psycopg.Error as error:
            # The client quotes what it cannot read, and a stray @ or / puts a password's tail in the host.
            plain = isinstance(error, psycopg.OperationalError) and _well_formed(self._url)
            hint = (
                "percent-encode the password" if "://" in self._url else "put the password in single quotes"
            )
            cause = str(error).splitlines()[0] if plain else f"cannot connect; {hint}"
            raise InputError(f"{self.label}: {cause}") from None

    def _ask(self, sql: str, *values: Any, on: psycopg.Connection[Any] | None = None) -> list[Any]:
        try:
            return (on or self._own).execute(sql.encode(), values or None).fetchall()
        except psycopg.Error as error:
            raise OSError(f"{self.label}: {str(error).splitlines()[0]}") from None


@contextmanager
def _transaction(connection: psycopg.Connection[Any], begin: bytes, end: bytes) -> Iterator[None]:
    """Open a transaction, and end it even if `begin` is refused. A COMMIT after an error rolls back."""
    try:
        try:
            _check(connection.pgconn.exec_(begin))
            yield
        finally:
            ended = None if connection.closed else connection.pgconn.exec_(end)
        if ended is not None:
            _check(ended)
    except psycopg.Error:
        raise QueryFailed("the connection was lost", transient=True) from None


def _well_formed(url: str) -> bool:
    user = url.partition("://")[2].rpartition("@")[0]
    return not {"@", "/", "?"} & set(user)


def _check(result: Any) -> None:
    if result.status in (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK):
        return
    state = result.error_field(DiagnosticField.SQLSTATE) or b"08"
    cause = (result.error_field(DiagnosticField.MESSAGE_PRIMARY) or b"the connection was lost").decode()
    hint = _HINTS.get(state, "")
    raise QueryFailed(f"{cause:.200}{hint}", transient=state.startswith(_TRANSIENT))
