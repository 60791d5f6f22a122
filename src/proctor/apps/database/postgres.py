"""PostgreSQL. Every setting belongs to the tuner's own connections, so the server is never changed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from typing import Any

import psycopg
from psycopg.pq import DiagnosticField, ExecStatus

from proctor.apps.database.knobs import Knob, Setting
from proctor.apps.database.server import QueryFailed
from proctor.apps.database.workload import Query
from proctor.core.errors import InputError, without_secrets

_PARAMETERS = {
    "work_mem": "work_mem",
    "jit": "jit",
    "parallel_workers": "max_parallel_workers_per_gather",
    "timeout": "statement_timeout",
}
_READING = ("select", "with", "values", "table", "explain", "show")
# SQLSTATE classes: connections, conflicts, resources, locks and cancellations.
_PASSING = (b"08", b"40", b"53", b"55", b"57")
_READ_ONLY, _SPARE_CONNECTIONS = b"25006", 5


class Postgres:
    def __init__(self, url: str, clients: int, *, allow_writes: bool) -> None:
        self.label, self._url, self._writes = without_secrets(url), url, allow_writes
        self._clients = clients
        self._own, self._pool = self._connect(), list[psycopg.Connection[Any]]()
        self._idle = SimpleQueue[psycopg.Connection[Any]]()
        listed = dict(self._ask("SELECT name, setting FROM pg_settings"))
        taken = self._ask("SELECT sum(numbackends) FROM pg_stat_database")[0][0]
        most = max(1, min(clients, int(listed["max_connections"]) - taken - _SPARE_CONNECTIONS))
        self.knobs: Sequence[Knob] = [
            Knob("work_mem", 64, 128 * 1024, "kB", 0.08),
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
        self._counts, self._missed = [0, 0, 0], 0.0

    def admit(self, query: Query) -> None:
        if query.verb not in _READING and not self._writes:
            raise InputError(f"{query.place}: this query writes; pass --allow-writes to run it many times")
        try:
            _check(self._own.pgconn.prepare(b"", query.text.encode()))
        except QueryFailed as error:
            raise InputError(f"{query.place}: {error}") from None

    @contextmanager
    def configured(self, setting: Setting) -> Iterator[int]:
        size = min(self._clients, int(setting["pool_size"]))
        self._pool = [each for each in self._pool if not each.closed]
        while len(self._pool) < size:
            self._pool.append(self._connect())
        self._idle = SimpleQueue()
        for connection in self._pool[:size]:
            for name, value in self._spelled(setting).items():
                self._ask("SELECT set_config(%s, %s, false)", name, value, on=connection)
            self._idle.put(connection)
        yield size
        # Since version 15 a connection holds its statistics back for up to a second.
        for connection in self._pool[:size] if self._own.info.server_version >= 150_000 else ():
            with suppress(OSError):
                self._ask("SELECT pg_stat_force_next_flush()", on=connection)

    def run(self, query: Query) -> None:
        """The extended protocol takes one statement only, so a query cannot leave its transaction."""
        connection = self._idle.get()
        try:
            _check(connection.pgconn.exec_(b"BEGIN" if self._writes else b"BEGIN READ ONLY"))
            try:
                _check(connection.pgconn.exec_params(query.text.encode(), None))
            finally:
                ended = connection.pgconn.exec_(b"COMMIT" if self._writes else b"ROLLBACK")
            _check(ended)
        except psycopg.Error:
            raise QueryFailed("the connection was lost", passing=True) from None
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
        before, self._counts = self._counts, self._ask(sql)[0]
        spilled, read, hit = (max(0, now - then) for now, then in zip(self._counts, before, strict=True))
        self._missed = read / max(1, read + hit)
        return {"spilled_mb": spilled / 2**20, "cache_misses": self._missed}

    def advice(self, changes: Setting) -> list[str]:
        lines = [f"SET {name} = '{value}';" for name, value in self._spelled(changes).items()]
        if "pool_size" in changes:
            lines.append(f"Give the application's pool {changes['pool_size']:g} connections.")
        if self._missed > 0.1:
            lines.append(
                f"Untested, as it needs a restart: {self._missed:.0%} of reads missed shared_buffers, "
                "so more of it may help."
            )
        return lines

    def close(self) -> None:
        for connection in (self._own, *self._pool):
            connection.close()

    def _spelled(self, setting: Setting) -> dict[str, str]:
        return {
            _PARAMETERS[knob.name]: knob.shown(setting[knob.name])
            if setting[knob.name] or knob.name == "jit"
            else "0"
            for knob in self.knobs
            if knob.name in setting and knob.name in _PARAMETERS
        }

    def _connect(self) -> psycopg.Connection[Any]:
        try:
            options: dict[str, Any] = {
                "connect_timeout": 10,
                "application_name": "proctor",
                "client_encoding": "UTF8",
            }
            address = psycopg.conninfo.make_conninfo(self._url, **options)
            return psycopg.connect(address, autocommit=True, prepare_threshold=None)
        except psycopg.Error as error:
            # The client quotes what it cannot read, and a stray @ or / puts a password's tail in the host.
            plain = isinstance(error, psycopg.OperationalError) and _well_formed(self._url)
            cause = str(error).splitlines()[0] if plain else "cannot connect; percent-encode the password"
            raise InputError(f"{self.label}: {cause}") from None

    def _ask(self, sql: str, *values: Any, on: psycopg.Connection[Any] | None = None) -> list[Any]:
        try:
            return (on or self._own).execute(sql.encode(), values or None).fetchall()
        except psycopg.Error as error:
            raise OSError(f"{self.label}: {str(error).splitlines()[0]}") from None


def _well_formed(url: str) -> bool:
    user = url.partition("://")[2].rpartition("@")[0]
    return not {"@", "/", "?"} & set(user)


def _check(result: Any) -> None:
    if result.status in (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK):
        return
    state = result.error_field(DiagnosticField.SQLSTATE) or b"08"
    cause = (result.error_field(DiagnosticField.MESSAGE_PRIMARY) or b"the connection was lost").decode()
    cure = "; pass --allow-writes to run it many times" * (state == _READ_ONLY)
    raise QueryFailed(f"{cause:.200}{cure}", passing=state.startswith(_PASSING))
