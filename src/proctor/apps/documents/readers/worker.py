"""Each strategy runs in a worker process, so that a PDF library's hang or crash costs only one attempt."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pkgutil import resolve_name
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from proctor import InputError
from proctor.apps.documents.readers.strategies import Page

MAX_MEGABYTES = 16_000
_START_SECONDS = 120
_TICK = 0.1


@dataclass(frozen=True)
class CallResult:
    """The result of one call. The memory is the most that the worker and its children were seen to hold."""

    value: Any
    error: str | None
    seconds: float
    cpu_seconds: float
    megabytes: float


class Worker:
    """A worker process starts on first use, and again after it has been killed.

    Starting, which imports the module of `function`, does not count against a deadline.
    """

    def __init__(self, function: str) -> None:
        self.function = function
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, function: str, page: Page, deadline: float) -> CallResult:
        try:
            if self._process is None:
                self._start()
            return self._call(function, page, deadline)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        if self._process is None:
            return
        # The whole group, so that Tesseract goes too.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._process = None
        self._connection.close()
        self._scratch.cleanup()

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        self._scratch = TemporaryDirectory(prefix="proctor-", ignore_cleanup_errors=True)
        # Tesseract's threads cost more than they gain, and far more on a busy machine.
        usual = {"OMP_THREAD_LIMIT": "1", "OPENBLAS_NUM_THREADS": "1"}
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=2,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env={**usual, **os.environ, "TMPDIR": self._scratch.name},
            )
        error = "it did not start"
        with suppress(EOFError, ConnectionError):
            self._connection.send((sys.path, self.function))
            if self._connection.poll(_START_SECONDS):
                error = self._connection.recv()
        if error:
            raise InputError(f"cannot load '{self.function}': {error}")

    def _call(self, function: str, page: Page, deadline: float) -> CallResult:
        start = time.perf_counter()
        peak = 0.0
        try:
            self._connection.send((function, page))
            while not self._connection.poll(max(0, min(_TICK, start + deadline - time.perf_counter()))):
                peak = max(peak, self._megabytes(children=True))
                if peak > MAX_MEGABYTES:
                    error = f"was stopped at {MAX_MEGABYTES:,} MB of memory"
                    break
                if time.perf_counter() >= start + deadline:
                    error = f"was stopped after {deadline:.3g} s"
                    break
            else:
                value, failure, cpu_seconds = self._connection.recv()
                seconds = time.perf_counter() - start
                return CallResult(
                    value, failure, seconds, cpu_seconds, max(peak, self._megabytes(children=False))
                )
        except (EOFError, ConnectionError):
            error = "crashed"
        seconds = time.perf_counter() - start
        self.close()
        return CallResult(None, error, seconds, seconds, peak)

    def _megabytes(self, *, children: bool) -> float:
        assert self._process is not None
        try:
            own = psutil.Process(self._process.pid)
            family = [own, *(own.children(recursive=True) if children else ())]
            return float(sum(each.memory_info().rss for each in family)) / 1e6
        except psutil.Error:
            return 0.0


def _cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _described(error: Exception) -> str:
    return str(error) if isinstance(error, InputError) else f"failed ({type(error).__name__}: {error!s:.200})"


def _leave_with_parent() -> None:
    """Kill this worker when standard input closes, which it does however the parent ends."""
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def _serve(connection: Connection) -> None:
    threading.Thread(target=_leave_with_parent, daemon=True).start()
    sys.path[:], function = connection.recv()
    try:
        resolve_name(function)
    except Exception as error:
        connection.send(_described(error))
        return
    connection.send(None)
    while True:
        function, page = connection.recv()
        start = _cpu_seconds()
        try:
            connection.send((resolve_name(function)(page), None, _cpu_seconds() - start))
        except Exception as error:
            connection.send((None, _described(error), _cpu_seconds() - start))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
