"""In a trial, a fixed number of callers work through a sample of queries under one setting."""

import math
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from proctor import InputError
from proctor.apps.database.backends.interface import QueryFailed, Server
from proctor.apps.database.knobs import Setting, point_of
from proctor.apps.database.query import Query, sample_queries
from proctor.extend import generator

FAILED_SECONDS = 30.0
"""A failed query counts as taking at least this long, which is the longest timeout."""
_FEWEST = 40
_MOST = 20_000
_OVERRUN = 1.5
_ERROR_PRICE = 10.0
_REFERENCES = 3


@dataclass(frozen=True)
class Trial:
    """`p95` is in seconds, and `throughput` in answered queries a second. `errors` is a share of queries."""

    setting: Setting
    p95: float
    throughput: float
    errors: float
    seconds: float
    metrics: Mapping[str, float]
    cut_short: bool = False


class TrialRunner:
    """This runs the trials. Latency includes the wait for a connection, so a small pool hides nothing.

    Making a runner measures the `start`, and sizes the sample so that a trial there takes about `seconds`.
    """

    def __init__(
        self,
        server: Server,
        queries: Sequence[Query],
        start: Setting,
        clients: int,
        seconds: float,
        seed: int,
    ) -> None:
        self.server = server
        self.start = start
        self.clients = clients
        self.seed = seed
        self.trials: list[Trial] = []
        self.failures: dict[str, str] = {}
        """This names the queries that failed under the starting settings, and says why."""
        fewest = max(_FEWEST, 3 * clients)
        self._draw_sample(queries, fewest, set())
        warm_up = self._run(start, "warm-up")
        known = set(self.sample)
        self._draw_sample(queries, max(fewest, min(_MOST, round(fewest * seconds / warm_up.seconds))), known)
        self.references = [self._run(start, number) for number in range(_REFERENCES)]
        self.trials += self.references
        self.reference = replace(
            sorted(self.trials, key=lambda each: each.seconds)[1],
            p95=float(np.median([each.p95 for each in self.trials])),
            errors=max(each.errors for each in self.trials),
        )
        if self.reference.errors == 1:
            raise InputError(f"every query failed or timed out, such as {next(iter(self.failures.values()))}")

    @property
    def spent(self) -> int:
        """Return the number of trials so far, including the warm-up."""
        return len(self.trials) + 1

    def trial(self, setting: Setting) -> Trial:
        """Run a trial. It stops once it has more failures than the start, or takes half as long again."""
        trial = self._run(setting, len(self.trials), _OVERRUN * self.reference.seconds, self.reference.errors)
        self.trials.append(
            replace(trial, p95=max(trial.p95, self.reference.p95)) if trial.cut_short else trial
        )
        return self.trials[-1]

    def interleaved(self, settings: Sequence[Setting], rounds: int, *stream: object) -> list[list[Trial]]:
        """Run rounds of whole trials. The settings take turns to go first, and share the query order.

        They end early if one fails more queries than the start did.
        """
        found: list[list[Trial]] = [[] for _ in settings]
        for number in range(rounds):
            for at in np.roll(range(len(settings)), number):
                limit = 1.0 if settings[at] == self.start else self.reference.errors
                found[at].append(self._run(settings[at], ("round", *stream, number), errors=limit))
                self.trials.append(found[at][-1])
            if any(own[-1].cut_short for own in found):
                break
        return found

    def gains(self, trial: Trial) -> tuple[float, float, float]:
        """Return the log improvements in p95 and throughput over the start, and the rise in errors."""
        faster = math.log(self.reference.p95 / trial.p95)
        busier = math.log(max(trial.throughput / self.reference.throughput, 1e-3))
        return faster, busier, trial.errors - self.reference.errors

    def reward(self, trial: Trial) -> float:
        """Return a reward that is 0 at the start. It has a floor, as all bad settings are alike."""
        faster, busier, errors = self.gains(trial)
        knobs = self.server.knobs
        used = (point_of(knobs, trial.setting) - point_of(knobs, self.start)) @ [knob.price for knob in knobs]
        return max(-1.5, faster + busier - _ERROR_PRICE * errors - float(used))

    def _draw_sample(self, queries: Sequence[Query], count: int, checked: set[Query]) -> None:
        self.sample = sample_queries(queries, count)
        for query in dict.fromkeys(self.sample):
            if query not in checked:
                self.server.check_query(query)

    def _run(self, setting: Setting, order: object, deadline: float = math.inf, errors: float = 1.0) -> Trial:
        waiting = (
            self.sample[at] for at in generator("order", self.seed, order).permutation(len(self.sample))
        )
        latencies = list[float]()
        failures = 0
        with self.server.configured(setting) as width:
            self.server.metrics()
            with ThreadPoolExecutor(width) as pool:
                began = time.perf_counter()
                running = set[Future[tuple[float, bool]]]()
                try:
                    while failures <= errors * len(self.sample) and time.perf_counter() < began + deadline:
                        for query in islice(waiting, self.clients - len(running)):
                            running.add(pool.submit(self._answer, query, time.perf_counter()))
                        if not running:
                            break
                        done, running = wait(running, 0.1, FIRST_COMPLETED)
                        for seconds, failed in map(Future.result, done):
                            latencies.append(max(seconds, FAILED_SECONDS * failed))
                            failures += failed
                    seconds = time.perf_counter() - began
                finally:
                    pool.shutdown(wait=False, cancel_futures=True)
                    if running:
                        self.server.interrupt()
        return Trial(
            setting,
            float(np.quantile(latencies or [seconds], 0.95)),
            (len(latencies) - failures) / seconds,
            failures / max(1, len(latencies)),
            seconds,
            self.server.metrics(),
            len(latencies) < len(self.sample),
        )

    def _answer(self, query: Query, asked: float) -> tuple[float, bool]:
        try:
            self.server.run(query)
        except QueryFailed as error:
            if not (error.transient or self.trials or query.captured or query.guessed):
                raise InputError(query.failure(error)) from None
            if not self.trials:
                self.failures[query.place] = query.failure(error)
            return time.perf_counter() - asked, True
        return time.perf_counter() - asked, False
