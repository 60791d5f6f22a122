"""Waiting for the disk in groups, so that many threads' rewards share one flush."""

import os
import threading
from pathlib import Path


class GroupCommit:
    """Makes what SQLite has written to its write-ahead log survive a power cut.

    SQLite could flush at each commit, but it would hold its write lock meanwhile, and every decision in every
    process would wait. Here a thread flushes with no such lock, for all that was committed before it began.
    """

    def __init__(self, database: Path) -> None:
        self.log = Path(f"{database.resolve()}-wal")
        self.lock = threading.Lock()
        self._started = 0
        self._finished = 0

    def wait(self) -> None:
        """Return once everything committed before this call is on the disk."""
        needed = self._started + 1
        with self.lock:
            if self._finished < needed:
                self._started += 1
                self._flush()
                self._finished = self._started

    def _flush(self) -> None:
        try:
            descriptor = os.open(self.log, os.O_RDWR)
        except FileNotFoundError:
            # SQLite removes the log only after it has flushed its content into the database.
            return
        try:
            getattr(os, "fdatasync", os.fsync)(descriptor)
        finally:
            os.close(descriptor)
