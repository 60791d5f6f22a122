"""A whole tuning: measure the start, search, and confirm on the server."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import ClassVar

from proctor import InputError
from proctor.apps.database.ablation import FEWEST_ROUNDS, needed
from proctor.apps.database.backends.interface import Server
from proctor.apps.database.knobs import Knob, named, narrowed
from proctor.apps.database.report import Tuning, is_gain
from proctor.apps.database.statements import AQL, Dialect
from proctor.apps.database.trials import Bench
from proctor.apps.database.workload import SQL, read_workload
from proctor.extend import progress, require

MAX_CLIENTS = 1000
MIN_TRIALS = 20
MAX_TRIALS = 1000
_FEWEST_PAIRS = 4
_MOST_PAIRS = 8
_MEMORY = Knob("memory", 0, 16 * 2**20, "kB")


class Optimizer(ABC):
    """`clients` callers run the `workload`, for about `seconds` a trial.

    `start` gives the knobs whose present values the server cannot tell, or should not be taken from it, and
    `bounds` narrows them. `memory`, such as "16GB", is that of the server's machine.
    """

    dialect: ClassVar[Dialect]

    def __init__(
        self,
        url: str,
        workload: str | Path,
        *,
        clients: int = 8,
        seconds: float = 2.0,
        start: Mapping[str, float | str] | None = None,
        bounds: Mapping[str, tuple[float | str, float | str]] | None = None,
        memory: str | None = None,
        allow_writes: bool = False,
        seed: int = 0,
    ) -> None:
        if not (1 <= clients <= MAX_CLIENTS and 0 < seconds <= 3600):
            raise InputError(
                f"clients must be from 1 to {MAX_CLIENTS:,}, and seconds above 0 and up to 3,600"
            )
        self._url = url.strip()
        self._queries = read_workload(Path(workload), self.dialect)
        self._clients = clients
        self._seconds = seconds
        self._seed = seed
        self._writes = allow_writes
        self._start = start or {}
        self._bounds = bounds or {}
        if memory is not None and not str(memory).strip().lower().endswith("b"):
            raise InputError("memory needs a unit, as in 16GB")
        self._memory = None if memory is None else _MEMORY.parsed(memory)

    def measure(self) -> Tuning:
        """The starting settings' latency and throughput. It changes nothing, and so runs no writes."""
        with self._bench(dry_run=True) as bench:
            server = bench.server
            return Tuning(server.label, server.knobs, bench.start, None, bench.trials, [], bench.trials, [])

    def tune(self, trials: int = 100) -> Tuning:
        """`trials` counts all of them, those that measure the start and confirm the result too."""
        from proctor.apps.database.ppo_search import Search

        if not MIN_TRIALS <= trials <= MAX_TRIALS:
            raise InputError(f"trials must be from {MIN_TRIALS} to {MAX_TRIALS:,}")
        pairs = min(_MOST_PAIRS, max(_FEWEST_PAIRS, trials // 8))
        for_ablation = trials // 4 if trials // 4 >= 3 * FEWEST_ROUNDS else 0
        with self._bench(dry_run=False) as bench, progress("trials", trials, bench.spent) as advance:
            start = bench.start
            server = bench.server
            search = Search(bench)
            searched = trials - 2 * pairs - for_ablation
            found = search.run(searched, lambda each: advance(1, f"p95 {1000 * each.p95:,.0f} ms"))
            advance(0, "confirming")
            # No more changes are put forward than there are trials to test one by one.
            changes = search.changes(found, max(1, for_ablation // FEWEST_ROUNDS - 1))
            changes = needed(bench, changes, for_ablation)
            best = {**start, **changes}
            pairs = min(_MOST_PAIRS, (trials - bench.spent) // 2)
            before, after = bench.interleaved([start, best], pairs) if changes else (bench.references, [])
            advance(trials - searched, "")
            advice = server.advice(changes if is_gain(after, before) else {})
            return Tuning(server.label, server.knobs, start, best, before, after, bench.trials, advice)

    @abstractmethod
    def _open(self, *, dry_run: bool) -> Server: ...

    @contextmanager
    def _bench(self, *, dry_run: bool) -> Iterator[Bench]:
        with closing(self._open(dry_run=dry_run)) as server:
            start = dict(server.first)
            for name, given in self._start.items():
                knob = named(server.knobs, name)
                start[knob.name] = value = knob.parsed(given)
                if not value and knob.low and knob.unit not in ("s", "MB"):
                    raise InputError(f"{knob.name} cannot start at zero")
            server.knobs = narrowed(server.knobs, self._bounds)
            yield Bench(server, self._queries, start, self._clients, self._seconds, self._seed)


class PostgreSQLOptimizer(Optimizer):
    """Tunes `work_mem`, `jit`, `parallel_workers`, `timeout` and `pool_size`."""

    dialect = SQL

    def _open(self, *, dry_run: bool) -> Server:
        require("postgres", "tuning PostgreSQL", "psycopg")
        from proctor.apps.database.backends.postgres import Postgres

        return Postgres(self._url, self._clients, self._memory, allow_writes=self._writes and not dry_run)


class ArangoDBOptimizer(Optimizer):
    """Tunes `cache`, `timeout`, `threads` and `connections`."""

    dialect = AQL

    def _open(self, *, dry_run: bool) -> Server:
        require("arango", "tuning ArangoDB", "arango")
        from proctor.apps.database.backends.arango import Arango

        writes = self._writes and not dry_run
        return Arango(self._url, self._clients, self._memory, allow_writes=writes, dry_run=dry_run)
