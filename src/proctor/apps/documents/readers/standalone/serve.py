"""A worker process runs this script, which calls the functions that its parent asks for."""

from __future__ import annotations

import atexit
import os
import runpy
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any


@cache
def _function(name: str) -> Any:
    home, _, attribute = name.rpartition(":")
    if not home.endswith(".py"):
        return resolve_name(name)
    return runpy.run_path(home)[attribute]


def _cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _described(error: Exception) -> str:
    is_plain = type(error).__name__ == "InputError"
    return str(error) if is_plain else f"failed ({type(error).__name__}: {error!s:.200})"


def _exit_in_order(*_: object) -> None:
    """Unwind, so that a strategy's `finally` blocks and exit handlers can stop the servers that it
    started."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit(0)


def _leave_with_parent(grace: float) -> None:
    """Stop this worker when standard input closes, which it does however the parent ends."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(grace)
    os.killpg(0, signal.SIGKILL)


def _serve(connection: Connection, grace: float) -> None:
    signal.signal(signal.SIGTERM, _exit_in_order)
    # This handler is the first, so it runs last.
    atexit.register(os.killpg, 0, signal.SIGKILL)
    threading.Thread(target=_leave_with_parent, args=(grace,), daemon=True).start()
    path, name, is_foreign = connection.recv()
    own = [each for each in sys.path if Path(each) != Path(__file__).parent]
    sys.path[:] = own + path if is_foreign else path
    try:
        _function(name)
    except Exception as error:
        connection.send(_described(error))
        return
    connection.send(None)
    while True:
        name, argument = connection.recv()
        if is_foreign:
            argument = SimpleNamespace(**{**argument, "path": Path(argument["path"])})
        start = _cpu_seconds()
        try:
            value = _function(name)(argument)
            if is_foreign and not isinstance(value, (str, dict)):
                value = getattr(value, "__dict__", None)
            connection.send((value, None, _cpu_seconds() - start))
        except Exception as error:
            connection.send((None, _described(error), _cpu_seconds() - start))


if __name__ == "__main__":
    try:
        with suppress(EOFError, ConnectionError):
            _serve(Connection(int(sys.argv[1])), float(sys.argv[2]))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
