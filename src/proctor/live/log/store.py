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

from proctor.core.errors import InputError
from proctor.core.lazy import require
from proctor.core.secrets import database_address, is_key_value_address, without_secrets
from proctor.live.log.group_commit import GroupCommit
from proctor.live.values.features import parsed
from proctor.live.values.records import LoggedReward

FORMAT = 3
CATALOGUE_LIFE = 10_000
"""A catalogue of offers serves decisions up to this many after the one that stored it."""
TIMEOUT = 5
DEFAULT_NAME = "decider"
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
INSERT INTO {0}_snapshot (format, seq) SELECT 1, 0 WHERE NOT EXISTS (SELECT 1 FROM {0}_snapshot)"""
_TO_FORMAT_2 = """
ALTER TABLE {0}_events ADD COLUMN estimated INTEGER;
ALTER TABLE {0}_events ADD COLUMN lag BIGINT;
CREATE INDEX {0}_fallbacks ON {0}_decisions (number) WHERE fallback IS NOT NULL;
UPDATE {0}_snapshot SET format = 2"""
_TO_FORMAT_3 = """
ALTER TABLE {0}_decisions ADD COLUMN exploring INTEGER;
ALTER TABLE {0}_decisions ADD COLUMN candidate TEXT;
ALTER TABLE {0}_decisions ADD COLUMN place INTEGER;
ALTER TABLE {0}_decisions ADD COLUMN ranking BIGINT;
CREATE TABLE {0}_catalogues (number BIGINT PRIMARY KEY, content BYTEA NOT NULL);
UPDATE {0}_snapshot SET format = 3"""
_MIGRATIONS = (_TO_FORMAT_2, _TO_FORMAT_3)
# Behind a pooler the next transaction on this connection is another client's, so nothing is set for longer.
_LIMITS = (
    f"SET LOCAL statement_timeout = '{TIMEOUT}s'; SET LOCAL idle_in_transaction_session_timeout = '30s'; "
)
_LOCK = """SELECT pg_advisory_xact_lock(hashtext(?)),
    set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), true)"""
_NEXT = "(SELECT COALESCE(MAX(seq), 0) + 1 FROM {0}_events)"
_OUTCOME = """d.number, context, offered, action, propensity, arm, epoch, cohort, episode, step, reward,
    error, done, e.time - d.time"""
_AT_ONCE = 2000


class StoreError(OSError):
    """The store could not be reached or written."""


class NoDecider(InputError):
    """There is no such file, or it holds no decider of this name."""


class Row(NamedTuple):
    """A decision as it is logged. The context, the offer, the actions and the candidate are JSON."""

    context: str
    offered: str | None
    action: str
    propensity: float
    arm: str
    epoch: int
    cohort: int | None = None
    episode: str | None = None
    proposed: str | None = None
    fallback: str | None = None
    exploring: int = 0
    candidate: str | None = None
    place: int | None = None
    ranking: int | None = None


_LOG = f"""INSERT INTO {{0}}_decisions (number, token, time, {", ".join(Row._fields)}, step)
    VALUES (?, ?, ?, {"?, " * len(Row._fields)}
    (SELECT COALESCE(MAX(step), -1) + 1 FROM {{0}}_decisions WHERE episode = ?))"""


class Event(NamedTuple):
    seq: int
    content: LoggedReward | dict[str, Any]


class Store:
    """The tables of one decider, in a file or at a PostgreSQL address. It is for one thread.

    A `name` of None opens the only decider there. A store of an older format is migrated if it is opened
    `for_decider`, and is otherwise read as it is.
    """

    def __init__(
        self, place: str | Path, name: str | None, *, create: bool, for_decider: bool = False
    ) -> None:
        if name is not None and not re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name):
            raise InputError(
                f"the name {name!r:.60} should be up to 40 small letters, digits and underscores"
            )
        address = database_address(place)
        if address and not (is_key_value_address(address) or re.match(r"postgres(ql)?://", address)):
            raise InputError("a store is a file's path, or an address that starts with postgresql://")
        self.shared = address is not None
        self.place = address or str(Path(place).expanduser().absolute())
        self.label = without_secrets(self.place) if self.shared else str(place)
        self.disk = None if self.shared else GroupCommit(Path(self.place))
        self.create = create
        self.prefix = f"proctor_{name or DEFAULT_NAME}" if name or create else None
        self._for_decider = for_decider or create
        self._format = FORMAT
        self._connection: Any = None
        self._errors: type[Exception] = sqlite3.Error

    @property
    def name(self) -> str:
        return (self.prefix or DEFAULT_NAME).removeprefix("proctor_")

    def wait_for_disk(self) -> None:
        """Return once all events would survive a power cut. Any thread may call it."""
        if self.disk:
            self.disk.wait()

    def close(self) -> None:
        """Disconnect. The store opens again when it is next used."""
        connection = self._connection
        self._connection = None
        if connection is not None:
            connection.close()

    def run(self, sql: str, *values: Any) -> list[Any]:
        try:
            connection = self._connection or self._connect()
            sql = sql.format(self.prefix)
            if self.shared:
                limits = "" if connection.info.transaction_status else _LIMITS
                cursor = connection.execute(limits + sql.replace("?", "%s"), values)
                while cursor.nextset():
                    pass
            else:
                cursor = connection.execute(sql, values)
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
        """Hold one transaction, which no other writer of events overlaps."""
        self.run("BEGIN" if self.shared else "BEGIN IMMEDIATE")
        try:
            if self.shared:
                self.run(_LOCK, self.prefix)
            yield
            self.run("COMMIT")
        except BaseException:
            with suppress(StoreError):
                self.run("ROLLBACK") if self._connection else None
            raise

    def writing_once(self) -> AbstractContextManager[None]:
        """Do the same for a single statement, which in SQLite needs nothing more."""
        return self.writing() if self.shared else nullcontext()

    @contextmanager
    def numbering(self) -> Iterator[int]:
        """Yield the number of the next decision, which must be logged inside this context."""
        if self.shared:
            yield self.next_number()
        else:
            with self.writing():
                yield self.next_number()

    def next_number(self) -> int:
        shared = "SELECT nextval('{0}_decisions_number_seq')"
        alone = "SELECT COALESCE(MAX(number), 0) + 1 FROM {0}_decisions"
        return int(self.run(shared if self.shared else alone)[0][0])

    def log(self, number: int, token: str, row: Row) -> None:
        self.run(_LOG, number, token, time.time(), *row, row.episode)

    def newest(self) -> int:
        """Return the number of the last decision, or 0."""
        return int(self.run("SELECT COALESCE(MAX(number), 0) FROM {0}_decisions")[0][0])

    def copied_tokens(self) -> list[str]:
        """Return the tokens of the decisions that warm starts have copied, in order."""
        return [
            token
            for (token,) in self.run("SELECT token FROM {0}_decisions WHERE arm = 'log' ORDER BY number")
        ]

    def fallbacks(self) -> int:
        return int(self.run("SELECT COUNT(*) FROM {0}_decisions WHERE fallback IS NOT NULL")[0][0])

    def reward(
        self, number: int, token: str, reward: float, error: bool, done: bool, estimated: bool = False
    ) -> bool:
        """Store a reward while `writing`, and say whether it is the first for a decision that is there."""
        lag = "CASE WHEN arm <> 'log' THEN (SELECT MAX(number) FROM {0}_decisions) - number END"
        sql = f"""INSERT INTO {{0}}_events (seq, time, decision, reward, error, done, estimated, lag)
            SELECT {_NEXT}, ?, number, ?, ?, ?, ?, {lag} FROM {{0}}_decisions WHERE number = ? AND token = ?
            ON CONFLICT DO NOTHING RETURNING seq"""
        flags = int(error), int(done), int(estimated)
        return bool(self.run(sql, time.time(), reward, *flags, number, token))

    def change(self, key: str | None, change: dict[str, Any]) -> bool:
        """Store an event while `writing`, and say whether it is the first with this key."""
        sql = f"""INSERT INTO {{0}}_events (seq, time, key, change) SELECT {_NEXT}, ?, ?, ? WHERE true
            ON CONFLICT DO NOTHING RETURNING seq"""
        return bool(self.run(sql, time.time(), key, json.dumps(change)))

    def knows(self, number: int, token: str) -> bool:
        """Say whether the decision is in the log, or is older than all that are."""
        if found := self.run("SELECT token FROM {0}_decisions WHERE number = ?", number):
            return bool(found[0][0] == token)
        return bool(number < (self.run("SELECT MIN(number) FROM {0}_decisions")[0][0] or 0))

    def events(self, after: int) -> Iterator[Event]:
        sql = f"""SELECT seq, change, {self._outcome_columns()} FROM {{0}}_events e
            LEFT JOIN {{0}}_decisions d ON d.number = e.decision WHERE seq > ?
            ORDER BY seq LIMIT {_AT_ONCE}"""
        while True:
            rows = self.run(sql, after)
            for after, change, *fields in rows:
                yield Event(after, json.loads(change) if change else _outcome(fields))
            if len(rows) < _AT_ONCE:
                return

    def outcomes(self, after: int, last: int, seq: int) -> Iterator[LoggedReward]:
        """Yield these decisions in order, each with its reward if that came before the event `seq`.

        The rest are `silent`. Rewards with no lag were used when they came, and are left out.
        """
        sql = f"""SELECT {self._outcome_columns()}, seq FROM {{0}}_decisions d LEFT JOIN {{0}}_events e
            ON e.decision = d.number AND seq < ? WHERE number > ? AND number <= ?
            ORDER BY number LIMIT {_AT_ONCE}"""
        while True:
            rows = self.run(sql, seq, after, last)
            for *fields, rewarded_at in rows:
                outcome = _outcome(fields)
                after = outcome.number
                if rewarded_at is None or outcome.lag is not None:
                    yield outcome
            if len(rows) < _AT_ONCE:
                return

    def history(self, after: int, most: int) -> list[Any]:
        """Return the next decisions that were made here: number, time, arm, action and any real reward."""
        is_real = "COALESCE(estimated, 0) = 0" if self._format > 1 else "true"
        sql = f"""SELECT number, d.time, arm, action, reward FROM {{0}}_decisions d LEFT JOIN {{0}}_events e
            ON e.decision = d.number AND {is_real} WHERE number > ? AND arm <> 'log'
            ORDER BY number LIMIT ?"""
        return self.run(sql, after, most)

    def last_settled(self, after: int, lag: float, since: float) -> int:
        """Return the end of the run of decisions, from `after` on, of which none still waits for a reward.

        A decision waits if it was made after the time `since`, and fewer than `lag` have been made after it.
        """
        newest = self.newest()
        waits = "number > ? AND time >= ? AND NOT EXISTS (SELECT 1 FROM {0}_events WHERE decision = number)"
        values = [int(max(after, newest - lag)), max(since, 0.0)]
        if self.shared:
            # PostgreSQL gives out a number before its row is written, so a fresh gap may yet be filled.
            waits += """ OR number > ? AND time > ?
                AND NOT EXISTS (SELECT 1 FROM {0}_decisions p WHERE p.number = d.number - 1)"""
            values += [after + 1, time.time() - 2 * TIMEOUT]
        sql = f"SELECT number FROM {{0}}_decisions d WHERE number > ? AND ({waits}) ORDER BY number LIMIT 1"
        waiting = self.run(sql, after, *values)
        if not waiting or waiting[0][0] > newest:
            return max(after, newest)
        before = self.run("SELECT MAX(number) FROM {0}_decisions WHERE number < ?", waiting[0][0])[0][0]
        return max(after, int(before or 0))

    def snapshot(self) -> tuple[int, str | None, bytes | None]:
        return self.run("SELECT seq, ledger, learner FROM {0}_snapshot")[0]  # type: ignore[no-any-return]

    def keep(self, seq: int, state: str, learner: bytes) -> None:
        sql = "UPDATE {0}_snapshot SET seq = ?, ledger = ?, learner = ? WHERE seq < ? OR ledger IS NULL"
        self.run(sql, seq, state, learner, seq)

    def forget(self, before: float, joined: int) -> None:
        """Drop the oldest decisions from before this time, as far as the snapshot holds their outcomes."""
        with self.writing():
            # The sum keeps the database from walking the index of all decisions.
            first = "SELECT MIN(decision + 0) FROM {0}_events WHERE seq >= (SELECT seq FROM {0}_snapshot)"
            rows = self.run(f"SELECT number, time FROM {{0}}_decisions ORDER BY number LIMIT {5 * _AT_ONCE}")
            if rows:
                # The last row stays, so that its number is never given again.
                end = next((number for number, made in rows if made >= before), rows[-1][0])
                end = min(end, joined + 1, self.run(first)[0][0] or end)
                # A process that is behind then meets a gap, and loads the snapshot in place of joining.
                kept = self.run("SELECT seq FROM {0}_snapshot")[0][0]
                self.change(f"join kept {kept}", {})
                self.run("DELETE FROM {0}_events WHERE key LIKE ? AND seq <= ?", "join %", kept)
                self.run("DELETE FROM {0}_events WHERE decision < ?", end)
                self.run("DELETE FROM {0}_decisions WHERE number < ?", end)
                self.run("DELETE FROM {0}_catalogues WHERE number < ?", end - CATALOGUE_LIFE)

    def _connect(self) -> Any:
        self._connection = self._postgres() if self.shared else self._sqlite()
        listed = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
        try:
            tables = self.run(listed if self.shared else "SELECT name FROM sqlite_master")
            names = [
                found[1] for (table,) in tables if (found := re.fullmatch(r"(proctor_\w+)_snapshot", table))
            ]
            if self.prefix is None and len(names) == 1:
                self.prefix = names[0]
            elif self.prefix is None and self._for_decider and (not names or "proctor_decider" in names):
                self.prefix = f"proctor_{DEFAULT_NAME}"
            if self.prefix not in names:
                self._create(names)
            self._check_format()
        except InputError:
            self.close()
            raise
        return self._connection

    def _check_format(self) -> None:
        stored = "SELECT format FROM {0}_snapshot"
        self._format = self.run(stored)[0][0]
        if self._format > FORMAT:
            raise InputError(
                f"{self.label}: has format {self._format}, and this Proctor reads up to {FORMAT}; upgrade it"
            )
        if self._format < FORMAT and self._for_decider:
            with self.writing():
                if self.shared:
                    self.run("SET LOCAL statement_timeout = 0")
                for migration in _MIGRATIONS[self.run(stored)[0][0] - 1 :]:
                    for statement in migration.split(";"):
                        self.run(statement)
            self._format = FORMAT

    def _outcome_columns(self) -> str:
        if self._connection is None:
            self.run("SELECT 1")
        second = "estimated, lag" if self._format > 1 else "0, NULL"
        third = "exploring, candidate, place, ranking" if self._format > 2 else "0, NULL, NULL, NULL"
        return f"{_OUTCOME}, {second}, {third}"

    def _create(self, names: Sequence[str]) -> None:
        if not self.create:
            held = ", ".join(sorted(name.removeprefix("proctor_") for name in names))
            raise (InputError if names and self.prefix is None else NoDecider)(
                f"{self.label}: " + (f"name one of its deciders: {held}" if held else "holds no decider")
            )
        types = ("BIGSERIAL", "DOUBLE PRECISION", "BYTEA") if self.shared else ("INTEGER", "REAL", "BLOB")
        named = dict(zip(("serial", "real", "blob"), types, strict=True))
        with self.writing():
            for statement in _TABLES.format("{0}", **named).split(";"):
                self.run(statement)

    def _sqlite(self) -> sqlite3.Connection:
        path = Path(self.place)
        if not (self.create or path.exists()):
            raise NoDecider(f"{self.label}: no such file")
        path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(path, TIMEOUT, isolation_level=None, check_same_thread=False)
        try:
            # A commit then reaches the operating system, which outlives any process. `GroupCommit` waits for
            # the disk where that is needed.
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
        address = psycopg.conninfo.make_conninfo(self.place, **limits)
        # A client cursor sends the limits and the statement together, and prepares nothing on the server.
        return psycopg.connect(address, autocommit=True, cursor_factory=psycopg.ClientCursor)


def _outcome(fields: Sequence[Any]) -> LoggedReward:
    number, context, offered, action, propensity, arm, epoch, cohort, episode, step, *rest = fields
    reward, error, done, delay, estimated, lag, exploring, candidate, place, ranking = rest
    silent = reward is None
    return LoggedReward(
        number,
        parsed(context),
        offered and parsed(offered),
        json.loads(action),
        propensity,
        arm,
        epoch,
        cohort,
        episode,
        step,
        reward=0.0 if silent else reward,
        error=bool(error),
        done=silent or bool(done),
        estimated=bool(estimated),
        lag=lag,
        delay=delay or 0.0,
        silent=silent,
        exploring=bool(exploring),
        candidate=candidate,
        place=place,
        ranking=ranking,
    )
