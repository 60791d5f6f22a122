"""Running jobs on a trainee, here or in other processes, with the same results either way."""

import multiprocessing
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from functools import cache
from typing import Any, TypeVar

import torch

from proctor.core.device import seeded
from proctor.core.problems import Ticket
from proctor.core.processes import serve_parent
from proctor.training.trainee import Blueprint, Trainee, Weights, set_weights, weights_of

Result = TypeVar("Result")
Job = Callable[[Trainee, Sequence[Ticket]], Result]

_blueprint: Blueprint


class Workers:
    """A job is a function of a trainee and a batch of problems. One worker means this process."""

    def __init__(self, trainee: Trainee, count: int, batch: int, threads: int) -> None:
        self.trainee, self.count, self.batch = trainee, count, batch
        self.pool = None
        if count > 1:
            # Spawned, because a fork after a threaded solve or torch call can hang.
            context = multiprocessing.get_context("spawn")
            self.pool = ProcessPoolExecutor(count, context, _start, (trainee.blueprint, threads))

    def map(self, job: Job[list[Result]], problems: Sequence[Ticket]) -> Iterator[Result]:
        """The job's results in the order of the problems, under the trainee's present weights.

        Batches have a fixed size, so what shares a forward pass does not depend on the number of workers.
        """
        batches = (problems[start : start + self.batch] for start in range(0, len(problems), self.batch))
        for results in self._results(job, batches):
            yield from results

    def close(self) -> None:
        if self.pool is not None:
            processes = list(self.pool._processes.values())  # public only from Python 3.14
            self.pool.shutdown(wait=False, cancel_futures=True)
            for process in processes:
                process.kill()

    def _results(self, job: Job[Result], batches: Iterable[Sequence[Ticket]]) -> Iterator[Result]:
        if self.pool is None:
            yield from (_run(job, self.trainee, batch) for batch in batches)
            return
        weights = weights_of(self.trainee.networks)
        pending: deque[Future[Result]] = deque()
        for batch in batches:
            pending.append(self.pool.submit(_run_remotely, job, weights, batch))
            if len(pending) > 4 * self.count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _run(job: Job[Result], trainee: Trainee, batch: Sequence[Ticket]) -> Result:
    with seeded("job", batch[0].seed):
        return job(trainee, batch)


def _start(blueprint: Blueprint, threads: int) -> None:
    global _blueprint
    _blueprint = blueprint
    serve_parent()
    torch.set_num_threads(threads)


@cache
def _trainee() -> Trainee:
    return Trainee(_blueprint)


def _run_remotely(job: Job[Any], weights: Weights, batch: Sequence[Ticket]) -> Any:
    set_weights(_trainee().networks, weights)
    return _run(job, _trainee(), batch)
