"""The undo log keeps a server's original settings on disk, so that they can be restored after a crash."""

import json
import os
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from proctor import InputError
from proctor.extend import check_format, digest, read_document, write_atomically

FORMAT = 1


class UndoLog:
    """One tuner of a server holds the log at a time, or another would record a trial's settings."""

    def __init__(self, server: str) -> None:
        home = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
        self.server = server
        self.path = home / "proctor" / f"undo-{digest(server):x}.json"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self.path.with_suffix(".lock"))
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(f"{server}: another process is tuning it") from None

    def pending(self) -> Any:
        if not self.path.exists():
            return None
        note = read_document(self.path)
        check_format(self.path, note.get("version"), FORMAT)
        return note["settings"]

    def remember(self, settings: Any) -> None:
        write_atomically(
            self.path, json.dumps({"version": FORMAT, "server": self.server, "settings": settings})
        )

    def forget(self) -> None:
        self.path.unlink(missing_ok=True)

    def close(self) -> None:
        self._lock.release()
