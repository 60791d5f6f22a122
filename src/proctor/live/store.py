"""The decision log, in SQLite or PostgreSQL.

Decisions are rows. All that changes a Decider (a reward, a new action, a new stage) is an event with a unique
key and the next number of one gapless sequence, so every process that reads them in order comes to the same
state.
"""

import json
import re
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from proctor.core.errors import InputError, without_secrets
from proctor.core.lazy import require
from proctor.live.features import parsed
from proctor.live.records import Outcome

FORMAT, TIMEOUT = 1, 5
_TABLES = """
CREATE TABLE IF NOT EXISTS {0}_decisions (number {serial} PRIMARY KEY, token TEXT NOT NULL, time {real} NOT
    NULL, context TEXT NOT NULL, offered TEXT, action TEXT NOT NULL, propensity {real} NOT NULL, arm TEXT NOT
    NULL, epoch INTEGER NOT NULL, cohort INTEGER, episode TEXT, proposed TEXT, fallback TEXT, step INTEGER NOT
    NULL);
CREATE INDEX IF NOT EXISTS {0}_episodes ON {0}_decisions (episode, step) WHERE episode IS NOT NULL;
CREATE TABLE IF NOT EXISTS {0}_events (seq {serial} PRIMARY KEY, time {real} NOT NULL, decision BIGINT UNIQUE,
    reward {real}, error INTEGER, done INTEGER, key TEXT, change TEXT);
CREATE UNIQUE INDEX IF NOT EXISTS {0}_keys ON {0}_events (key) WHERE key IS NOT NULL;
CREATE TABLE IF NOT EXISTS {0}_snapshot (format INTEGER NOT NULL, seq BIGINT NOT NULL, ledger TEXT, learner
{blob});
INSERT INTO {0}_snapshot (format, seq) SELECT {format}, 0 WHERE NOT EXISTS (SELECT 1 FROM {0}_snapshot)"""
_NEXT = "(SELECT COALESCE(MAX(seq), 0) + 1 FROM {0}_events)"
_OUTCOME = (
    "d.number, context, offered, action, propensity, arm, epoch, cohort, episode, step, reward, error, done"
)
_AT_ONCE = 2000


class StoreError(OSError):
    """The store could not be reached or written."""


class Event(NamedTuple):
    seq: int
    content: Outcome | dict[str, Any]


class Store:
    """`place` is a file, or a `postgresql://` address. Tables are prefixed by `name`, which can be None to
    open the only decider there. It is for one thread."""

    def __init__(self, place: str | Path, name: str | None, *, create: bool) -> None:
        if name is not None and not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
            raise InputError(
                f"the name {name!r:.60} should be up to 40 small letters, digits and underscores"
            )
        self.shared = bool(re.match(r"postgres(ql)?://", str(place)))
        if not self.shared and re.match(r"[\w+]+://", str(place)):
            raise InputError("a store is a file's path, or an address that starts with postgresql://")
        self.place = str(place) if self.shared else str(Path(place).expanduser().absolute())
        self.label = without_secrets(self.place) if self.shared else str(place)
        self.prefix, self.create = name and f"proctor_{name}", create
        self._connection: Any = None
        self._errors: type[Exception] = sqlite3.Error

    def close(self) -> None:
        """It opens again when it is next used."""
        connection, self._connection = self._connection, None
        if connection is not None:
            connection.close()

    def run(self, sql: str, *values: Any) -> list[Any]:
        try:
            connection = self._connection or self._connect()
            sql = sql.format(self.prefix)
            cursor = connection.execute(sql.replace("?", "%s") if self.shared else sql, values)
            return cursor.fetchall() if cursor.description else []
        except self._errors as error:
            self.close()
            # PostgreSQL quotes an address that it cannot read, password and all.
            cause = (
                str(error).splitlines()[0]
                if getattr(error, "sqlstate", "") is not None
                else type(error).__name__
            )
            raise StoreError(f"{self.label}: {cause}") from None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, which no other writer of events overlaps."""
        self.run("BEGIN" if self.shared else "BEGIN IMMEDIATE")
        try:
            if self.shared:
                self.run("SELECT pg_advisory_xact_lock(hashtext(?))", self.prefix)
            yield
            self.run("COMMIT")
        except BaseException:
            with suppress(StoreError):
                self.run("ROLLBACK") if self._connection else None
            raise

    def writing_once(self) -> AbstractContextManager[None]:
        """The same for one statement, which in SQLite is so already."""
        return self.writing() if self.shared else nullcontext()

    @contextmanager
    def numbering(self) -> Iterator[int]:
        """The number of the next decision, which is to be logged inside."""
        if self.shared:
            yield self.next_number()
        else:
            with self.writing():
                yield self.next_number()

    def next_number(self) -> int:
        shared = "SELECT nextval('{0}_decisions_number_seq')"
        alone = "SELECT COALESCE(MAX(number), 0) + 1 FROM {0}_decisions"
        return int(self.run(shared if self.shared else alone)[0][0])

    def log(self, number: int, token: str, *fields: Any) -> None:
        """`fields` are the table's, from the context to the fallback."""
        step = "(SELECT COALESCE(MAX(step), -1) + 1 FROM {0}_decisions WHERE episode = ?)"
        sql = f"INSERT INTO {{0}}_decisions VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,{step})"
        self.run(sql, number, token, time.time(), *fields, fields[-3])

    def reward(self, number: int, token: str, reward: float, error: bool, done: bool) -> bool:
        """Whether it is the first for a decision that is there. Call it while `writing`."""
        sql = f"""INSERT INTO {{0}}_events (seq, time, decision, reward, error, done) SELECT {_NEXT}, ?,
            number, ?, ?, ? FROM {{0}}_decisions WHERE number = ? AND token = ? ON CONFLICT DO NOTHING
            RETURNING seq"""
        return bool(self.run(sql, time.time(), reward, int(error), int(done), number, token))

    def change(self, key: str | None, change: dict[str, Any]) -> bool:
        """Whether it is the first with this key. Call it while `writing`."""
        sql = f"""INSERT INTO {{0}}_events (seq, time, key, change) SELECT {_NEXT}, ?, ?, ? WHERE true
            ON CONFLICT DO NOTHING RETURNING seq"""
        return bool(self.run(sql, time.time(), key, json.dumps(change)))

    def knows(self, number: int, token: str) -> bool:
        """Whether the decision is in the log, or is older than all that are."""
        if found := self.run("SELECT token FROM {0}_decisions WHERE number = ?", number):
            return bool(found[0][0] == token)
        return bool(number < (self.run("SELECT MIN(number) FROM {0}_decisions")[0][0] or 0))

    def events(self, after: int) -> Iterator[Event]:
        sql = f"""SELECT seq, change, {_OUTCOME} FROM {{0}}_events e LEFT JOIN {{0}}_decisions d ON d.number =
            e.decision WHERE seq > ? ORDER BY seq LIMIT {_AT_ONCE}"""
        while True:
            rows = self.run(sql, after)
            for after, change, *fields in rows:
                yield Event(after, json.loads(change) if change else _outcome(fields))
            if len(rows) < _AT_ONCE:
                return

    def unrewarded(self, after: int, before: float) -> list[tuple[int, str, bool]]:
        """The decisions after this number and before this time: number, token and whether they still wait."""
        sql = f"""SELECT number, token, seq IS NULL, d.time FROM {{0}}_decisions d LEFT JOIN {{0}}_events e
            ON d.number = e.decision WHERE number > ? ORDER BY number LIMIT {_AT_ONCE}"""
        return [row[:3] for row in self.run(sql, after) if row[3] < before]

    def snapshot(self) -> tuple[int, str | None, bytes | None]:
        return self.run("SELECT seq, ledger, learner FROM {0}_snapshot")[0]  # type: ignore[no-any-return]

    def keep(self, seq: int, ledger: str, learner: bytes) -> None:
        sql = "UPDATE {0}_snapshot SET seq = ?, ledger = ?, learner = ? WHERE seq < ? OR ledger IS NULL"
        self.run(sql, seq, ledger, learner, seq)

    def forget(self, before: float) -> None:
        """Drop the oldest decisions from before this time, up to the first whose reward no snapshot holds."""
        with self.writing():
            # The sum keeps the database from walking the index of all decisions.
            first = "SELECT MIN(decision + 0) FROM {0}_events WHERE seq >= (SELECT seq FROM {0}_snapshot)"
            rows = self.run(f"SELECT number, time FROM {{0}}_decisions ORDER BY number LIMIT {5 * _AT_ONCE}")
            if rows:
                # The last row stays, so that its number is never given again.
                end = next((number for number, made in rows if made >= before), rows[-1][0])
                end = min(end, self.run(first)[0][0] or end)
                self.run("DELETE FROM {0}_events WHERE decision < ?", end)
                self.run("DELETE FROM {0}_decisions WHERE number < ?", end)

    def _connect(self) -> Any:
        self._connection = self._postgres() if self.shared else self._sqlite()
        listed = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        try:
            tables = self.run(listed if self.shared else "SELECT name FROM sqlite_master")
            names = [
                found[1] for (table,) in tables if (found := re.fullmatch(r"(proctor_\w+)_snapshot", table))
            ]
            self.prefix = self.prefix or (names[0] if len(names) == 1 else None)
            if self.prefix not in names:
                self._create(names)
            elif (found := self.run("SELECT format FROM {0}_snapshot")[0][0]) > FORMAT:
                raise InputError(
                    f"{self.label}: has format {found}, and this Proctor reads up to {FORMAT}; upgrade it"
                )
        except InputError:
            self.close()
            raise
        return self._connection

    def _create(self, names: Sequence[str]) -> None:
        if not self.create:
            held = ", ".join(sorted(name.removeprefix("proctor_") for name in names))
            raise InputError(
                f"{self.label}: " + (f"name one of its deciders: {held}" if held else "holds no decider")
            )
        types = ("BIGSERIAL", "DOUBLE PRECISION", "BYTEA") if self.shared else ("INTEGER", "REAL", "BLOB")
        named = dict(zip(("serial", "real", "blob"), types, strict=True))
        with self.writing():
            for statement in _TABLES.format("{0}", format=FORMAT, **named).split(";"):
                self.run(statement)

    def _sqlite(self) -> sqlite3.Connection:
        path = Path(self.place)
        if not (self.create or path.exists()):
            raise InputError(f"{self.label}: no such file")
        path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(path, TIMEOUT, isolation_level=None, check_same_thread=False)
        try:
            # A commit then reaches the operating system, which outlives any process, and does not wait for
            # the disk.
            connection.execute("PRAGMA synchronous = NORMAL")
            # Each commit writes whole pages, and rows are small.
            connection.executescript("PRAGMA page_size = 1024; PRAGMA wal_autocheckpoint = 8000")
            if self.create and connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
                # Of processes that start together, SQLite lets one make the switch and refuses the rest at
                # once.
                with suppress(sqlite3.OperationalError):
                    connection.execute("PRAGMA journal_mode = WAL")
        except sqlite3.DatabaseError as error:
            connection.close()
            if error.sqlite_errorname == "SQLITE_NOTADB":
                raise InputError(f"{self.label}: is not a decision store; choose another name") from None
            raise
        return connection

    def _postgres(self) -> Any:
        require("postgres", "a store in PostgreSQL", "psycopg")
        import psycopg

        self._errors = psycopg.Error
        limits = {"connect_timeout": TIMEOUT, "tcp_user_timeout": 1000 * TIMEOUT}
        connection = psycopg.connect(psycopg.conninfo.make_conninfo(self.place, **limits), autocommit=True)
        connection.execute(
            f"SET statement_timeout = '{TIMEOUT}s'; SET idle_in_transaction_session_timeout = '30s'"
        )
        return connection


def _outcome(fields: Sequence[Any]) -> Outcome:
    number, context, offered, action, *middle, reward, error, done = fields
    read = parsed(context), offered and parsed(offered), json.loads(action)
    return Outcome(number, *read, *middle, reward, bool(error), bool(done))  # type: ignore[call-arg]
