"""These functions work out how many connections and how much memory a PostgreSQL server can spare."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

Execute: TypeAlias = Callable[..., list[Any]]
"""This function runs SQL with its parameters, and returns the rows."""
_SPARE_CONNECTIONS = 5
_OPERATIONS_A_QUERY = 2
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_LIMITS = """
SELECT current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int,
       (SELECT sum(numbackends) FROM pg_stat_database), %s
UNION ALL SELECT rolconnlimit, (SELECT count(*) FROM pg_stat_activity WHERE usename = rolname), 1
  FROM pg_roles WHERE rolname = session_user AND rolconnlimit >= 0 AND NOT rolsuper
UNION ALL SELECT datconnlimit, (SELECT count(*) FROM pg_stat_activity WHERE datid = own.oid), 1
  FROM pg_database AS own WHERE datname = current_database() AND datconnlimit >= 0"""


def free_connections(ask: Execute, *, pooled: bool) -> int:
    """Return how many connections the tuner may hold, within the server's, role's and database's limits.

    Some are left for others. Behind a pooler, those that are open are mostly the pooler's, which it shares.
    """
    limits = ask(_LIMITS, _SPARE_CONNECTIONS)
    return max(1, min(int(limit - spare - (0 if pooled else taken - 1)) for limit, taken, spare in limits))


def memory_kb(ask: Execute) -> int | None:
    """Return the memory of the server's machine or container, or None if the role may not read it."""
    if not ask("SELECT current_setting('is_superuser') = 'on'")[0][0]:
        return None
    read = "SELECT coalesce(pg_read_file(%s, 0, 200, true), '')"
    with suppress(OSError):
        if total := re.search(r"MemTotal:\s*(\d+) kB", ask(read, "/proc/meminfo")[0][0]):
            limits = [ask(read, path)[0][0].strip() for path in _CONTAINER_LIMITS]
            return min([int(total[1]), *(int(limit) // 1024 for limit in limits if limit.isdecimal())])
    return None


def safe_work_mem(settings: Mapping[str, str], memory: float) -> int:
    """Return the largest `work_mem` at which every process can build two hash tables at once.

    `settings` is the server's `pg_settings`. `memory` and the result are in kB.
    """
    shared = int(settings["shared_buffers"]) * int(settings["block_size"]) / 1024
    processes = int(settings["max_connections"]) + int(settings["max_parallel_workers"])
    each = _OPERATIONS_A_QUERY * float(settings.get("hash_mem_multiplier", 1))
    return int((memory - shared) / (processes * each))
