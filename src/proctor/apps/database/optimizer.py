"""An optimizer measures the starting settings, searches for better ones, and confirms them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import ClassVar

from proctor import InputError
from proctor.apps.database.ablation import FEWEST_ROUNDS, ablate
from proctor.apps.database.backends.interface import Server
from proctor.apps.database.knobs import Knob, named, narrowed
from proctor.apps.database.report import TuningResult, is_gain
from proctor.apps.database.statements import AQL, Dialect
from proctor.apps.database.trials import TrialRunner
from proctor.apps.database.workload import SQL, read_workload
from proctor.extend import progress, require

MAX_CLIENTS = 1000
MIN_TRIALS = 20
MAX_TRIALS = 1000
_FEWEST_PAIRS = 4
_MOST_PAIRS = 8
_MEMORY = Knob("memory", 0, 16 * 2**20, "kB")


class Optimizer(ABC):
    """An optimizer has `clients` callers run the `workload`, for about `seconds` a trial.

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

    def measure(self) -> TuningResult:
        """Measure the starting latency and throughput. This changes nothing, and runs no writes."""
        with self._runner(dry_run=True) as runner:
            server = runner.server
            return TuningResult(
                server.label, server.knobs, runner.start, None, runner.trials, [], runner.trials, []
            )

    def tune(self, trials: int = 100) -> TuningResult:
        """Tune the knobs. `trials` includes those that measure the start and confirm the result."""
        from proctor.apps.database.ppo_search import PPOSearch

        if not MIN_TRIALS <= trials <= MAX_TRIALS:
            raise InputError(f"trials must be from {MIN_TRIALS} to {MAX_TRIALS:,}")
        pairs = min(_MOST_PAIRS, max(_FEWEST_PAIRS, trials // 8))
        for_ablation = trials // 4 if trials // 4 >= 3 * FEWEST_ROUNDS else 0
        with self._runner(dry_run=False) as runner, progress("trials", trials, runner.spent) as advance:
            start = runner.start
            server = runner.server
            search = PPOSearch(runner)
            searched = trials - 2 * pairs - for_ablation
            found = search.run(searched, lambda each: advance(1, f"p95 {1000 * each.p95:,.0f} ms"))
            advance(0, "confirming")
            # No more changes are put forward than there are trials to test one by one.
            changes = search.changes(found, max(1, for_ablation // FEWEST_ROUNDS - 1))
            changes = ablate(runner, changes, for_ablation)
            best = {**start, **changes}
            pairs = min(_MOST_PAIRS, (trials - runner.spent) // 2)
            before, after = runner.interleaved([start, best], pairs) if changes else (runner.references, [])
            advance(trials - searched, "")
            advice = server.advice(changes if is_gain(after, before) else {})
            return TuningResult(server.label, server.knobs, start, best, before, after, runner.trials, advice)

    @abstractmethod
    def _open(self, *, dry_run: bool) -> Server: ...

    @contextmanager
    def _runner(self, *, dry_run: bool) -> Iterator[TrialRunner]:
        with closing(self._open(dry_run=dry_run)) as server:
            start = dict(server.first)
            for name, given in self._start.items():
                knob = named(server.knobs, name)
                start[knob.name] = value = knob.parsed(given)
                if not value and knob.low and knob.unit not in ("s", "MB"):
                    raise InputError(f"{knob.name} cannot start at zero")
            server.knobs = narrowed(server.knobs, self._bounds)
            yield TrialRunner(server, self._queries, start, self._clients, self._seconds, self._seed)


class PostgreSQLOptimizer(Optimizer):
    """This optimizer tunes `work_mem`, `jit`, `parallel_workers`, `timeout` and `pool_size`."""

    dialect = SQL

    def _open(self, *, dry_run: bool) -> Server:
        require("postgres", "tuning PostgreSQL", "psycopg")
        from proctor.apps.database.backends.postgres import Postgres

        return Postgres(self._url, self._clients, self._memory, allow_writes=self._writes and not dry_run)


class ArangoDBOptimizer(Optimizer):
    """This optimizer tunes `cache`, `timeout`, `threads` and `connections`."""

    dialect = AQL

    def _open(self, *, dry_run: bool) -> Server:
        require("arango", "tuning ArangoDB", "arango")
        from proctor.apps.database.backends.arango import Arango

        writes = self._writes and not dry_run
        return Arango(self._url, self._clients, self._memory, allow_writes=writes, dry_run=dry_run)
