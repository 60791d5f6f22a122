"""A3C's worker processes, which report through pipes. A dead one is replaced, and none outlives its
parent."""

import multiprocessing
import sys
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any

from gymnasium.vector.utils import CloudpickleWrapper

from proctor.agents.envs.observation_encoder import TooManyCandidates
from proctor.core.errors import InputError
from proctor.core.parallel.pool import serve_parent

Work = Callable[[Any, int], Iterator[Any]]
_MAX_SILENT_DEATHS = 3


class WorkerGroup:
    """Each worker runs `work(shared, index)`, and what that yields comes back from `reports`."""

    def __init__(self, work: Work, shared: Any, count: int) -> None:
        self.work = work
        self.shared = shared
        self.count = count
        self.restarts = 0
        self._workers: dict[Connection, tuple[int, BaseProcess]] = {}
        self._silent_deaths = 0

    @property
    def running(self) -> bool:
        return bool(self._workers)

    def reports(self) -> Iterator[Any]:
        """Start the workers if none runs, and wait for news. Bad input in a worker is raised here."""
        for index in range(0 if self._workers else self.count):
            self._start(index)
        ready = wait(list(self._workers))
        for pipe in [pipe for pipe in self._workers if pipe in ready]:
            try:
                kind, content = pipe.recv()
            except (EOFError, OSError):
                kind = "failure"
                content = None
            if kind == "report":
                self._silent_deaths = 0
                yield content
                continue
            index, process = self._workers.pop(pipe)
            pipe.close()
            process.join(5)
            process.kill()
            if kind == "candidates":
                raise TooManyCandidates(*content)
            if kind == "input":
                raise InputError(f"worker {index}: {content}")
            if kind == "failure":
                self._replace(index, content or f"exit code {process.exitcode}")

    def close(self) -> None:
        for pipe, (_, process) in self._workers.items():
            process.kill()
            process.join()
            pipe.close()
        self._workers.clear()

    def _replace(self, index: int, cause: str) -> None:
        self._silent_deaths += 1
        if self._silent_deaths > _MAX_SILENT_DEATHS * self.count:
            raise InputError(f"workers keep dying before they learn anything; the last with {cause}")
        self.restarts += 1
        warnings.warn(f"worker {index} died ({cause}) and was replaced", RuntimeWarning, stacklevel=2)
        self._start(index)

    def _start(self, index: int) -> None:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe(duplex=False)
        work = CloudpickleWrapper(lambda work=self.work: work)  # type: ignore[misc]
        process = context.Process(target=_live, args=(work, self.shared, index, theirs), daemon=True)
        # A spawned process reruns the user's script unless it cannot see it. The work is pickled by value,
        # so the script is not needed, and needs no `if __name__ == "__main__"`.
        script = sys.modules["__main__"]
        sys.modules["__main__"] = ModuleType("__main__")
        try:
            process.start()
        finally:
            sys.modules["__main__"] = script
        theirs.close()
        self._workers[ours] = index, process


def _live(work: Callable[[], Work], shared: Any, index: int, pipe: Connection) -> None:
    serve_parent()
    try:
        for report in work()(shared, index):
            pipe.send(("report", report))
        pipe.send(("done", None))
    except TooManyCandidates as excess:
        pipe.send(("candidates", (excess.key, excess.count)))
    except InputError as error:
        pipe.send(("input", str(error)))
    except Exception as error:
        pipe.send(("failure", f"{type(error).__name__}: {error}"))
