"""An optimizer advises indexes. It then measures the settings, searches for better ones, and confirms
them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from proctor import InputError
from proctor.apps.database.ablation import FEWEST_ROUNDS, ablate
from proctor.apps.database.backends.interface import Server
from proctor.apps.database.indexes.advice import IndexAdvice
from proctor.apps.database.indexes.advisor import Advisor, Selector
from proctor.apps.database.indexes.selection import follow, greedy
from proctor.apps.database.knobs import Knob, named, narrowed
from proctor.apps.database.query import Query
from proctor.apps.database.report import TuningResult, is_gain
from proctor.apps.database.statements import AQL, Dialect
from proctor.apps.database.trials import TrialRunner
from proctor.apps.database.workload import SQL, read_workload
from proctor.extend import progress, require

MAX_CLIENTS = 1000
MIN_TRIALS = 20
MAX_TRIALS = 1000
STATISTICS = "pg_stat_statements"
_MOST_FAILURES_NAMED = 5
_FEWEST_PAIRS = 4
_MOST_PAIRS = 8


class Optimizer(ABC):
    """An optimizer has `clients` callers run the `workload`, for about `seconds` a trial.

    `start` gives the knobs whose present values the server cannot tell, or should not be taken from it, and
    `bounds` narrows them. `memory`, such as "16GB", is that of the server's machine.

    New indexes may take up to `budget`, such as "2GB". `selector` is "greedy", "agent", or a run of the
    recipe `database-indexes`. With `allow_builds`, the indexes are built to confirm them, and rolled back.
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
        indexes: bool = True,
        budget: str | None = None,
        selector: str | Path = "greedy",
        allow_builds: bool = False,
    ) -> None:
        if not (1 <= clients <= MAX_CLIENTS and 0 < seconds <= 3600):
            raise InputError(
                f"clients must be from 1 to {MAX_CLIENTS:,}, and seconds above 0 and up to 3,600"
            )
        self._url = url.strip()
        is_statistics = str(workload) == STATISTICS and not Path(workload).exists()
        self._queries = None if is_statistics else read_workload(Path(workload), self.dialect)
        self._clients = clients
        self._seconds = seconds
        self._seed = seed
        self._writes = allow_writes
        self._start = start or {}
        self._bounds = bounds or {}
        self._memory = _kilobytes("memory", memory)
        self._indexes = indexes
        self._budget = _kilobytes("budget", budget)
        self._select = _selector(selector)
        self._builds = allow_builds

    def advise_indexes(self) -> TuningResult:
        """Advise indexes, and run no trials."""
        with closing(self._open(dry_run=True)) as server:
            server.prepare(self._queries)
            return _without_trials(server, self._index_advice(server, build=self._builds))

    def measure(self, *, on_indexes: Callable[[IndexAdvice], object] | None = None) -> TuningResult:
        """Advise indexes, and measure the start. This changes nothing, and runs no writes."""
        return self._run(None, on_indexes)

    def tune(
        self, trials: int = 100, *, on_indexes: Callable[[IndexAdvice], object] | None = None
    ) -> TuningResult:
        """Advise indexes, which `on_indexes` is given at once, and tune the knobs.

        `trials` includes those that measure the start and confirm the result.
        """
        if not MIN_TRIALS <= trials <= MAX_TRIALS:
            raise InputError(f"trials must be from {MIN_TRIALS} to {MAX_TRIALS:,}")
        return self._run(trials, on_indexes)

    @abstractmethod
    def _open(self, *, dry_run: bool) -> Server: ...

    def _run(self, trials: int | None, on_indexes: Callable[[IndexAdvice], object] | None) -> TuningResult:
        dry_run = trials is None
        with closing(self._open(dry_run=dry_run)) as server:
            start = self._starting(server)
            queries = server.prepare(self._queries)
            indexes = (
                self._index_advice(server, build=self._builds and not dry_run) if self._indexes else None
            )
            if indexes and on_indexes:
                on_indexes(indexes)
            if not (runnable := self._runnable(server, queries, dry_run=dry_run)):
                if not (indexes and indexes.indexes):
                    raise InputError(
                        queries[0].failure(
                            "this query writes; give its values, and pass --allow-writes to run it many times"
                        )
                    )
                return _without_trials(server, indexes)
            runner = TrialRunner(server, runnable, start, self._clients, self._seconds, self._seed)
            failures = [f"Failed at the start: {each}" for each in runner.failures.values()]
            notes = [*server.notes, *failures[:_MOST_FAILURES_NAMED]]
            measured = TuningResult(
                server.label,
                server.knobs,
                start,
                None,
                runner.references,
                [],
                runner.trials,
                [],
                indexes,
                notes,
            )
            return measured if trials is None else _tuned(runner, trials, measured)

    def _index_advice(self, server: Server, *, build: bool) -> IndexAdvice:
        with progress("indexes", 1) as advance, server.planner() as planner:
            budget = None if self._budget is None else 1024 * self._budget
            advice = Advisor(planner).advise(self._select, budget, build=build)
            advance(1, "")
        return advice

    def _runnable(self, server: Server, queries: Sequence[Query], *, dry_run: bool) -> list[Query]:
        """A write is run only if that is allowed, and never with values that the tuner chose."""
        allowed = self._writes and not dry_run
        unrun = [each for each in queries if each.writes and (each.guessed or not allowed)]
        if unrun:
            more = len({each.place for each in unrun}) - 1
            cure = "Give their parameters' values" if allowed else "Pass --allow-writes"
            server.notes.append(
                f"Writes were not run, but count in the cost of indexes: {unrun[0].place}"
                f"{f' and {more:,} more' if more else ''}. {cure} to have them in the trials."
            )
        left_out = set(unrun)
        return [each for each in queries if each not in left_out]

    def _starting(self, server: Server) -> dict[str, float]:
        start = dict(server.first)
        for name, given in self._start.items():
            knob = named(server.knobs, name)
            start[knob.name] = value = knob.parsed(given)
            if not value and knob.low and knob.unit not in ("s", "MB"):
                raise InputError(f"{knob.name} cannot start at zero")
        server.knobs = narrowed(server.knobs, self._bounds)
        return start

    @contextmanager
    def _runner(self, *, dry_run: bool) -> Iterator[TrialRunner]:
        """Yield a runner of trials, for comparisons with other searches."""
        with closing(self._open(dry_run=dry_run)) as server:
            start = self._starting(server)
            queries = self._runnable(server, server.prepare(self._queries), dry_run=dry_run)
            yield TrialRunner(server, queries, start, self._clients, self._seconds, self._seed)


class PostgreSQLOptimizer(Optimizer):
    """This optimizer tunes `work_mem`, `jit`, `parallel_workers`, `timeout` and `pool_size`."""

    dialect = SQL

    def _open(self, *, dry_run: bool) -> Server:
        require("postgres", "tuning PostgreSQL", "psycopg")
        require("postgres", "tuning PostgreSQL", "sqlglot")
        from proctor.apps.database.backends.postgres import Postgres

        return Postgres(self._url, self._clients, self._memory, allow_writes=self._writes and not dry_run)


class ArangoDBOptimizer(Optimizer):
    """This optimizer tunes `cache`, `max_results`, `timeout`, `threads` and `connections`."""

    dialect = AQL

    def _open(self, *, dry_run: bool) -> Server:
        require("arango", "tuning ArangoDB", "arango")
        from proctor.apps.database.backends.arango import Arango

        return Arango(self._url, self._clients, self._memory, dry_run=dry_run)


def _tuned(runner: TrialRunner, trials: int, measured: TuningResult) -> TuningResult:
    from proctor.apps.database.ppo_search import PPOSearch

    pairs = min(_MOST_PAIRS, max(_FEWEST_PAIRS, trials // 8))
    for_ablation = trials // 4 if trials // 4 >= 3 * FEWEST_ROUNDS else 0
    with progress("trials", trials, runner.spent) as advance:
        search = PPOSearch(runner)
        searched = trials - 2 * pairs - for_ablation
        found = search.run(searched, lambda each: advance(1, f"p95 {1000 * each.p95:,.0f} ms"))
        advance(0, "confirming")
        # No more changes are put forward than there are trials to test one by one.
        changes = search.changes(found, max(1, for_ablation // FEWEST_ROUNDS - 1))
        changes = ablate(runner, changes, for_ablation)
        best = {**runner.start, **changes}
        pairs = min(_MOST_PAIRS, (trials - runner.spent) // 2)
        before, after = (
            runner.interleaved([runner.start, best], pairs) if changes else (runner.references, [])
        )
        advance(trials - searched, "")
    advice = runner.server.advice(changes if is_gain(after, before) else {})
    return replace(measured, candidate=best, before=before, after=after, trials=runner.trials, advice=advice)


def _without_trials(server: Server, indexes: IndexAdvice) -> TuningResult:
    return TuningResult(server.label, server.knobs, server.first, None, [], [], [], [], indexes, server.notes)


def _kilobytes(name: str, size: str | None) -> float | None:
    if size is not None and not str(size).strip().lower().endswith("b"):
        raise InputError(f"{name} needs a unit, as in 16GB")
    return None if size is None else Knob(name, 0, 16 * 2**20, "kB").parsed(size)


def _selector(name: str | Path) -> Selector:
    if name == "greedy":
        return greedy
    if name != "agent" and not Path(name).exists():
        raise InputError(f"the selector is greedy, agent or the folder of a run, and not '{name}'")
    from proctor.apps.database.indexes.task import as_rule, load_policy

    return partial(follow, rule=as_rule(load_policy(None if name == "agent" else name)))
