"""Every database backend implements the `Server` protocol."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

from proctor.apps.database.indexes.advisor import Planner
from proctor.apps.database.knobs import Knob, Setting
from proctor.apps.database.query import Query


class QueryFailed(Exception):
    """A query failed. It is `transient` if other settings may cure it, as with a timeout or a conflict."""

    def __init__(self, cause: str, *, transient: bool) -> None:
        super().__init__(cause)
        self.transient = transient


class Server(Protocol):
    label: str
    knobs: Sequence[Knob]
    first: Setting
    """These are the settings that the server was found with."""

    notes: list[str]
    """These tell of queries that were left out, and of what the role may not do."""

    def prepare(self, queries: Sequence[Query] | None) -> list[Query]:
        """Return the queries, ready to run and marked if they write. None asks for those it has recorded."""

    def planner(self) -> AbstractContextManager[Planner]:
        """Return what answers the index advisor's questions about the prepared queries."""

    def check_query(self, query: Query) -> None:
        """Refuse, without running it, a query that is malformed."""

    def configured(self, setting: Setting) -> AbstractContextManager[int]:
        """Apply the settings to `run` inside the context, and yield how many queries may run at once."""

    def run(self, query: Query) -> None:
        """Run one query. Any thread may call this."""

    def interrupt(self) -> None:
        """Stop the running queries, where that can be done."""

    def metrics(self) -> Mapping[str, float]:
        """Return the server's own metrics for the time since this was last called."""

    def advice(self, changes: Setting) -> list[str]:
        """Say how to keep these changes, and what would need a restart."""

    def close(self) -> None: ...
