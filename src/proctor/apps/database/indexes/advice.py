"""The advice lists the indexes to build, with what each is expected to save."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any


@dataclass(frozen=True)
class AdvisedIndex:
    """`statements` build the index, and `queries` are the places of those that it speeds up.

    `speedup` is estimated for those queries, and `measured_speedup` is timed with the index built. `upkeep`
    is what it adds to writes, as a share of the workload's present time.
    """

    table: str
    columns: Sequence[str]
    statements: Sequence[str]
    size_bytes: int
    queries: Sequence[str]
    speedup: float
    upkeep: float
    measured_speedup: float | None = None


@dataclass(frozen=True)
class IndexAdvice:
    """`time_ratio` is the workload's estimated time with the indexes, over its time now.

    `measured_time_ratio` is that of the queries that were timed with the indexes built.
    """

    indexes: Sequence[AdvisedIndex]
    costed_by: str
    budget_bytes: int
    time_ratio: float
    measured_time_ratio: float | None = None
    notes: Sequence[str] = ()

    @property
    def statements(self) -> list[str]:
        return list(dict.fromkeys(line for index in self.indexes for line in index.statements))

    def record(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [f"No new index is worth building, by {self.costed_by}."]
        if self.indexes:
            size = megabytes(sum(index.size_bytes for index in self.indexes))
            lines = [
                f"Build these indexes. By {self.costed_by}, the workload would run "
                f"{_times(1 / self.time_ratio)} as fast.",
                f"They take about {size} of a budget of {megabytes(self.budget_bytes)}.",
            ]
            if self.measured_time_ratio is not None:
                lines.append(
                    f"With them built, its reads ran {_times(1 / self.measured_time_ratio)} as fast."
                )
        for index in self.indexes:
            lines += ["", *(f"  {line}" for line in index.statements), f"    -- {_reason(index)}"]
        return "\n".join([*lines, *([""] if self.notes else []), *self.notes])


def megabytes(size: float) -> str:
    return f"{size / 2**20:,.{0 if size >= 10 * 2**20 else 1}f} MB"


def _times(factor: float) -> str:
    return f"{float(f'{factor:.2g}'):,g} times"


def _reason(index: AdvisedIndex) -> str:
    more = f" and {len(index.queries) - 1} more" if len(index.queries) > 1 else ""
    measured = "" if index.measured_speedup is None else f" (measured: {_times(index.measured_speedup)})"
    upkeep = f"; its writes add {index.upkeep:.1%}" if index.upkeep >= 0.0005 else ""
    place = " ".join(index.queries[0].split())
    return (
        f"{megabytes(index.size_bytes)}; {_times(index.speedup)} as fast{measured} for {place}{more}{upkeep}"
    )
