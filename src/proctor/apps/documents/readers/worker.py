"""Each strategy runs in a worker process, so that a PDF library's hang or crash costs only one attempt."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Pipe
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import psutil

from proctor import InputError

MAX_MEGABYTES = 16_000
_START_SECONDS = 120
_TICK = 0.25
_SERVE = Path(__file__).parent / "standalone" / "serve.py"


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

    Starting, which imports the module of `function`, does not count against a deadline. `python` is another
    environment's interpreter. The worker gets `grace` seconds to stop by itself before it is killed.
    """

    def __init__(self, function: str, python: str | None = None, grace: float = 0.0) -> None:
        self.function = function
        self._python = python
        self._grace = grace
        self._process: subprocess.Popen[bytes] | None = None
        self._descendants: set[psutil.Process] = set()

    def run(self, function: str, argument: Any, deadline: float) -> CallResult:
        try:
            if self._process is None:
                self._start()
            if self._python:
                argument = vars(argument) | {"path": str(argument.path)}
            return self._call(function, argument, deadline)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Stop the worker and all that it started, even a server that has left its process group."""
        if self._process is None:
            return
        self._megabytes(children=True)
        try:
            if self._grace:
                self._process.terminate()
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(self._grace)
                self._signal_descendants(signal.SIGTERM)
                end = time.perf_counter() + self._grace
                while any(map(_is_alive, self._descendants)) and time.perf_counter() < end:
                    time.sleep(_TICK / 10)
        finally:
            self._signal_descendants(signal.SIGKILL)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()
            self._process = None
            self._descendants.clear()
            self._connection.close()
            self._scratch.cleanup()

    def _signal_descendants(self, number: int) -> None:
        for each in self._descendants:
            with suppress(psutil.Error):
                each.send_signal(number)

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        self._scratch = TemporaryDirectory(prefix="proctor-", ignore_cleanup_errors=True)
        # Tesseract's threads cost more than they gain, and far more on a busy machine.
        usual = {"OMP_THREAD_LIMIT": "1", "OPENBLAS_NUM_THREADS": "1"}
        with theirs:
            self._process = subprocess.Popen(
                [self._python or sys.executable, _SERVE, str(theirs.fileno()), str(self._grace)],
                stdin=subprocess.PIPE,
                stdout=2,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                env={**usual, **os.environ, "TMPDIR": self._scratch.name},
            )
        error = "it did not start"
        with suppress(EOFError, ConnectionError):
            self._connection.send(
                ([str(Path.cwd())] if self._python else sys.path, self.function, bool(self._python))
            )
            if self._connection.poll(_START_SECONDS):
                error = self._connection.recv()
        if error:
            raise InputError(f"cannot load '{self.function}': {error}")

    def _call(self, function: str, argument: Any, deadline: float) -> CallResult:
        start = time.perf_counter()
        peak = 0.0
        try:
            self._connection.send((function, argument))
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
                    value,
                    failure,
                    seconds,
                    cpu_seconds,
                    max(peak, self._megabytes(children=bool(self._grace))),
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
            self._descendants = {*filter(_is_alive, self._descendants), *family[1:]}
            return float(sum(each.memory_info().rss for each in family)) / 1e6
        except psutil.Error:
            return 0.0


def _is_alive(process: psutil.Process) -> bool:
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False
