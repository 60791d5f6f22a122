"""What the tuner needs of a database."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from proctor.apps.database.knobs import Knob, Setting
from proctor.apps.database.workload import Query


class QueryFailed(Exception):
    """`passing` is for a timeout, a conflict or a lack of resources, which other settings may cure."""

    def __init__(self, cause: str, *, passing: bool) -> None:
        super().__init__(cause)
        self.passing = passing


class Server(Protocol):
    label: str
    knobs: Sequence[Knob]
    first: Setting
    """The settings that it was found with."""

    def admit(self, query: Query) -> None:
        """Refuse, without running it, a query that is malformed or may not be run."""

    def configured(self, setting: Setting) -> AbstractContextManager[int]:
        """Inside, `run` has these settings. Gives how many queries may run at once."""

    def run(self, query: Query) -> None:
        """From any thread."""

    def interrupt(self) -> None:
        """Stop the running queries, where that can be done."""

    def metrics(self) -> Mapping[str, float]:
        """The server's own view of the time since this was last called."""

    def advice(self, changes: Setting) -> list[str]:
        """How to keep these changes, and what would need a restart."""

    def close(self) -> None: ...
