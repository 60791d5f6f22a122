"""Running jobs on a task and its policy, in this process or in workers, with the same results either way."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import torch

from proctor.core.errors import InputError
from proctor.core.nets.device import one_blas_thread, seeded
from proctor.core.parallel import distributed
from proctor.core.parallel.pool import PREFETCH, Pool, WorkerDied
from proctor.core.splits import ProblemRef
from proctor.runtime.task_and_policy import (
    TaskAndPolicy,
    Weights,
    WorkerSpec,
    restore_arrays,
    weights_as_arrays,
)

Result = TypeVar("Result")
Job = Callable[[TaskAndPolicy, Sequence[ProblemRef]], Result]

_built: dict[str, TaskAndPolicy] = {}
"""In a worker, this holds the task and policy of the last run that it worked for."""


class Workers:
    """Runs jobs, which are functions of a `TaskAndPolicy` and a batch of problems. With no pool, they run
    here.
    """

    def __init__(self, task_and_policy: TaskAndPolicy, pool: Pool | None, batch: int, threads: int) -> None:
        self.task_and_policy = task_and_policy
        self.pool = pool
        self.batch = batch
        self.threads = threads
        self._name = secrets.token_hex(8)

    def map(self, job: Job[list[Result]], problems: Sequence[ProblemRef]) -> Iterator[Result]:
        """Yield the job's results in the order of the problems, under the present weights.

        Batches have a fixed size, so what shares a forward pass does not depend on the number of workers.
        """
        batches = [problems[start : start + self.batch] for start in range(0, len(problems), self.batch)]
        if distributed.WORLD.size == 1:
            yield from (each for results in self._results(job, batches) for each in results)
            return
        for start in range(0, len(batches), span := PREFETCH * distributed.WORLD.size):
            for results in distributed.map_over_ranks(
                lambda own: list(self._results(job, own)), batches[start:][:span]
            ):
                yield from results

    def close(self) -> None:
        if self.pool is not None:
            self.pool.close()

    def _results(self, job: Job[Result], batches: Sequence[Sequence[ProblemRef]]) -> Iterator[Result]:
        if self.pool is None:
            return map(partial(_run, job, self.task_and_policy), batches)
        shared = (
            self._name,
            self.task_and_policy.worker_spec,
            self.threads,
            job,
            weights_as_arrays(self.task_and_policy.networks),
        )
        return _naming_the_fatal(partial(self.pool.map, _run_remotely, shared), batches)


def _naming_the_fatal(
    run: Callable[[Sequence[Sequence[ProblemRef]]], Iterator[Result]], batches: Sequence[Sequence[ProblemRef]]
) -> Iterator[Result]:
    """Run the batches. If one kills its worker, try its problems singly to find the one that does."""
    try:
        yield from run(batches)
    except WorkerDied as death:
        for ref in death.item:
            try:
                list(run([[ref]]))
            except WorkerDied:
                raise InputError(f"on {ref}, {death}") from None
        raise InputError(f"on {death.item[0]} or a later one of its batch, {death}") from None


def _run(job: Job[Result], task_and_policy: TaskAndPolicy, batch: Sequence[ProblemRef]) -> Result:
    with seeded("job", batch[0].seed), one_blas_thread():
        return job(task_and_policy, batch)


def _run_remotely(
    name: str,
    worker_spec: WorkerSpec,
    threads: int,
    job: Job[Any],
    weights: Weights,
    batch: Sequence[ProblemRef],
) -> Any:
    if name not in _built:
        _built.clear()
        torch.set_num_threads(threads)
        _built[name] = TaskAndPolicy(worker_spec)
    restore_arrays(_built[name].networks, weights)
    return _run(job, _built[name], batch)
