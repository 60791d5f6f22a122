"""The metric log: `metrics.jsonl`, mirrored as TensorBoard events."""

import io
import json
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

from proctor.core.errors import InputError
from proctor.core.parallel import distributed
from proctor.runs.atomic import write_atomically


@dataclass(frozen=True)
class Row:
    stage: str
    step: int
    values: Mapping[str, float]

    def line(self) -> bytes:
        return json.dumps({"stage": self.stage, "step": self.step, **self.values}).encode() + b"\n"


def read_metrics(folder: Path) -> list[Row]:
    """Return the rows logged so far. A last line that a crash cut short is left out."""
    path = folder / "metrics.jsonl"
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    try:
        return [Row(record.pop("stage"), record.pop("step"), record) for record in map(json.loads, lines)]
    except (ValueError, KeyError) as error:
        raise InputError(f"{path}: damaged ({error})") from None


class MetricLog:
    """Appends rows to a run's log. They hold no clock times, so a resumed run's log equals an unbroken
    run's."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / "metrics.jsonl"
        self.events = folder / "tensorboard" / "events.out.tfevents.proctor"
        self.rows = read_metrics(folder)
        self._rewrite()

    def append(self, stage: str, step: int, values: Mapping[str, float]) -> None:
        self.rows.append(row := Row(stage, step, values))
        self._extend(row)

    @distributed.on_rank_zero
    def _extend(self, row: Row) -> None:
        with self.path.open("ab") as log, self.events.open("ab") as events:
            log.write(row.line())
            events.write(_events([row]))
            # A checkpoint written after this row must not outlive it.
            log.flush()
            os.fsync(log.fileno())

    def rewind(self, stage: str, step: int) -> None:
        """Forget what the stage logged after `step`, which it is about to do again."""
        kept = [row for row in self.rows if row.stage != stage or row.step <= step]
        if len(kept) < len(self.rows):
            self.rows = kept
            self._rewrite()

    @distributed.on_rank_zero
    def _rewrite(self) -> None:
        write_atomically(self.path, b"".join(row.line() for row in self.rows))
        write_atomically(self.events, _events(self.rows))


def _events(rows: Iterable[Row]) -> bytes:
    buffer = io.BytesIO()
    writer = RecordWriter(buffer)
    for row in rows:
        event = Event(wall_time=time.time(), step=row.step)
        for name, value in row.values.items():
            event.summary.value.add(tag=f"{row.stage}/{name}", simple_value=value)
        writer.write(event.SerializeToString())
    return buffer.getvalue()
