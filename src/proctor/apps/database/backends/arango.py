"""The ArangoDB backend changes the server's own result cache, and restores it after every trial."""

import json
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import unquote, urlsplit

from arango.client import ArangoClient
from arango.exceptions import ArangoError, ArangoServerError
from arango.http import DefaultHTTPClient
from prometheus_client.parser import text_string_to_metric_families

from proctor import InputError
from proctor.apps.database.backends.arango_planner import ArangoPlanner
from proctor.apps.database.backends.interface import QueryFailed
from proctor.apps.database.knobs import Knob, Setting
from proctor.apps.database.query import Query, representatives
from proctor.apps.database.undo import UndoLog
from proctor.extend import without_secrets

_KNOBS = (
    Knob("timeout", 1, 30, "s"),
    Knob("threads", 4, 64, price=0.02),
    Knob("connections", 10, 100, price=0.02),
)
_GAUGES = {
    "memory_mb": ("arangodb_process_statistics_resident_set_size", 2**20),
    "cpu_percent": ("arangodb_server_statistics_user_percent", 1),
    "queue": ("arangodb_scheduler_queue_length", 1),
}
# Too much memory, a write conflict, and a query that was killed.
_TRANSIENT = (32, 1200, 1500)
_RESULTS = Knob("max_results", 128, 2**20, price=0.01)
# The server has the call turned off, or keeps it from this user.
_UNAVAILABLE = (401, 403, 404, 501)
_MOST_CHECKED = 1000
_GRACE = 5
_ADMIN_TIMEOUT = 60
_SMALLEST_CACHE = 128
_LARGEST_CACHE = 4096
_CACHE_SHARE = 0.25


class Arango:
    """`memory` is the server's, in kB. With `dry_run`, nothing is ever sent to the cache's settings."""

    def __init__(self, url: str, clients: int, memory: float | None = None, *, dry_run: bool) -> None:
        self.label = without_secrets(url)
        self._dry = dry_run
        self._host, self._login = _parts(url)
        self._client = self._connect(1, _ADMIN_TIMEOUT)
        self._own = self._trial = self._client.db(**self._login)
        self._options: dict[str, Any] = {}
        self._timed = 0.0, 0.0
        self._queries: Sequence[Query] = ()
        self.notes: list[str] = []
        with self._asking():
            self._has_metrics = _if_available(self._own.metrics) is not None
            samples = self._samples()
            roles = {each.labels.get("role", "SINGLE") for each in samples} or {_if_available(self._own.role)}
        self._undo = UndoLog(self._host)
        try:
            # A cluster has no result cache.
            self._cache = self._recovered() if roles <= {"SINGLE", None} else {}
        except BaseException:
            self.close()
            raise
        self.knobs: Sequence[Knob] = _KNOBS
        self.first: Setting = {"timeout": 30, "threads": min(64, max(4, clients)), "connections": 10}
        if self._cache:
            size = 0 if self._cache["mode"] == "off" else round(self._cache["max_results_size"] / 2**20)
            self.knobs = (_cache_knob(samples, memory), _RESULTS, *_KNOBS)
            self.first = {"cache": size, "max_results": self._cache["max_results"], **self.first}

    def prepare(self, queries: Sequence[Query] | None) -> list[Query]:
        """Of very many queries, a sample is kept, as each must be explained before it may be run."""
        if queries is None:
            raise InputError("pg_stat_statements is PostgreSQL's; give a file of AQL queries")
        self._queries = [
            each._replace(writes=self._is_write(each)) for each in representatives(queries, _MOST_CHECKED)
        ]
        return list(self._queries)

    @contextmanager
    def planner(self) -> Iterator[ArangoPlanner]:
        with self._asking():
            yield ArangoPlanner(self._own, self._queries)

    def check_query(self, query: Query) -> None:
        """Do nothing, because every query was explained when it was prepared."""

    @contextmanager
    def configured(self, setting: Setting) -> Iterator[int]:
        size = setting.get("cache", 0)
        timeout = setting["timeout"]
        results = setting.get("max_results", 0)
        changed = (size, results) != (self.first.get("cache", 0), self.first.get("max_results", 0))
        if changed and self._dry:
            raise InputError("a dry run cannot start from another cache size, as that changes the server")
        with closing(self._connect(int(setting["connections"]), timeout and timeout + _GRACE)) as client:
            self._trial = client.db(**self._login)
            # A limit of zero, which is the client's default for memory, would lift the server's own.
            self._options = {"max_runtime": timeout or None, "memory_limit": None, "cache": bool(size)}
            try:
                if changed and size:
                    self._undo.remember(self._cache)
                    # On demand, other clients' queries are not cached unless they ask.
                    mode = "on" if self._cache["mode"] == "on" else "demand"
                    self._set_cache(
                        {"mode": mode, "max_results_size": int(size) * 2**20, "max_results": int(results)}
                    )
                yield int(setting["threads"])
            finally:
                if changed and size:
                    self._restore(self._cache)

    def run(self, query: Query) -> None:
        try:
            cursor: Any = self._trial.aql.execute(
                query.text, bind_vars=json.loads(query.bindings), **self._options
            )
            for _ in cursor:
                pass
        except (ArangoError, OSError) as error:
            lasting = isinstance(error, ArangoServerError) and (error.http_code or 500) < 500
            transient = not lasting or getattr(error, "error_code", None) in _TRANSIENT
            raise QueryFailed(_cause(error), transient=transient) from None

    def interrupt(self) -> None:
        """Do nothing, because the queries end by their own `maxRuntime`."""

    def metrics(self) -> Mapping[str, float]:
        with self._asking():
            found = {each.name: each.value for each in self._samples()}
        before = self._timed
        self._timed = (
            found.get("arangodb_aql_query_time_sum", 0),
            found.get("arangodb_aql_query_time_count", 0),
        )
        spent, count = (max(0.0, now - then) for now, then in zip(self._timed, before, strict=True))
        gauges = {name: found.get(metric, 0) / unit for name, (metric, unit) in _GAUGES.items()}
        return {"query_ms": 1000 * spent / max(1, count), **gauges}

    def advice(self, changes: Setting) -> list[str]:
        ways = {
            "cache": "Set the query cache's maxResultsSize to {:g} MB, in mode demand, and pass cache=True.",
            "max_results": "Set the query cache's maxResults to {:.0f}.",
            "timeout": "Pass max_runtime={:g} with each query.",
            "threads": "Run {0:g} queries at a time. Untested, as it needs a restart: "
            "--server.maximal-threads of at least {0:g}.",
            "connections": "Give DefaultHTTPClient pool_maxsize={:g}.",
        }
        return [ways[name].format(value) for name, value in changes.items()]

    def close(self) -> None:
        self._client.close()
        self._undo.close()

    def _recovered(self) -> dict[str, Any]:
        if first := self._undo.pending():
            if self._dry:
                warnings.warn(
                    "a run that crashed left the cache changed; a real run puts it back", stacklevel=2
                )
            else:
                self._restore(first)
                warnings.warn("put back the cache settings that a crashed run had changed", stacklevel=2)
        with self._asking():
            found = _if_available(self._own.aql.cache.properties)
            first = (
                {name: found[name] for name in ("mode", "max_results_size", "max_results")} if found else {}
            )
            # Setting what is already set shows whether this user may.
            if first and (
                self._dry or _if_available(lambda: self._own.aql.cache.configure(mode=first["mode"]))
            ):
                return first
        self.notes.append("The result cache was not tuned, as this user may not set it.")
        return {}

    def _is_write(self, query: Query) -> bool:
        try:
            plan: Any = self._own.aql.explain(query.text, bind_vars=json.loads(query.bindings) or None)
        except (ArangoError, OSError) as error:
            raise InputError(query.failure(_cause(error))) from None
        return bool(plan.get("isModificationQuery", True))

    def _restore(self, first: Mapping[str, Any]) -> None:
        try:
            self._set_cache(first)
        except InputError as error:
            error.add_note(f"The next run puts the first settings back, from {self._undo.path}")
            raise
        self._undo.forget()

    def _set_cache(self, properties: Mapping[str, Any]) -> None:
        with self._asking():
            self._own.aql.cache.configure(**properties)

    def _samples(self) -> list[Any]:
        families = text_string_to_metric_families(str(self._own.metrics()) if self._has_metrics else "")
        return [sample for family in families for sample in family.samples]

    def _connect(self, connections: int, seconds: float) -> ArangoClient:
        http = DefaultHTTPClient(
            seconds or None, retry_attempts=0, pool_maxsize=connections, pool_timeout=3600
        )
        return ArangoClient(self._host, resolver_max_tries=1, http_client=http)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        try:
            yield
        except (ArangoError, OSError, ValueError) as error:
            raise InputError(f"{self.label}: {_cause(error)}") from None


def _if_available(ask: Callable[[], Any]) -> Any:
    try:
        return ask()
    except ArangoServerError as error:
        if error.http_code in _UNAVAILABLE:
            return None
        raise


def _cache_knob(samples: Sequence[Any], memory: float | None) -> Knob:
    """The cache may take a quarter of the server's unused memory, or 128 MB if that is unknown."""
    reported = [each.value for each in samples if each.name.endswith("physical_memory") and each.value > 0]
    total = min(reported, default=None) if memory is None else memory * 1024
    used = sum(each.value for each in samples if each.name == _GAUGES["memory_mb"][0])
    ceiling = _SMALLEST_CACHE if total is None else max(1, int(_CACHE_SHARE * (total - used) / 2**20))
    return Knob("cache", min(_SMALLEST_CACHE, ceiling), _LARGEST_CACHE, "MB", 0.08, ceiling)


def _parts(url: str) -> tuple[str, dict[str, Any]]:
    """Split an address into the server, and the database with its login."""
    try:
        parts = urlsplit(url)
        if not parts.hostname or "@" in parts.path + parts.query + parts.fragment:
            raise ValueError
        host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
        scheme, usual = ("https", 443) if parts.scheme == "https" else ("http", 8529)
        server = f"{scheme}://{host}:{parts.port or usual}"
    except ValueError:
        raise InputError(
            "write the address as http://USER:PASSWORD@HOST:8529/DATABASE, percent-encoded"
        ) from None
    name = parts.path.removeprefix("/_db").strip("/").partition("/")[0]
    password = unquote(parts.password or "") or os.environ.get("ARANGO_PASSWORD", "")
    return server, {
        "name": unquote(name) or "_system",
        "username": unquote(parts.username or "root"),
        "password": password,
    }


def _cause(error: Exception) -> str:
    return (
        f"{error.message:.200}"
        if isinstance(error, ArangoServerError)
        else "no answer from an ArangoDB server"
    )
