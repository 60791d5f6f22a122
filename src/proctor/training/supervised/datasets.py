"""Records made from problems, kept in the run folder in shards so that a resume redoes at most one."""

from itertools import islice
from typing import Any

from proctor.core.parallel import distributed
from proctor.core.task import Split
from proctor.runs.serialization import retrieve, store
from proctor.runs.ui.terminal import progress
from proctor.runtime.workers import Job
from proctor.training.context import Context

BATCHES_PER_SHARD = 16


def gather(context: Context, stage: str, split: Split, count: int, job: Job[list[Any]]) -> list[Any]:
    """One record for each of `count` problems: read from `data/STAGE`, or else made by the job and stored."""
    problems = context.tickets(split, count, stage)
    count, size = len(problems), BATCHES_PER_SHARD * context.workers.batch
    paths = [
        context.run.data(stage) / f"{split}-{shard:05}.safetensors" for shard in range(-(-count // size))
    ]
    missing = {path: problems[shard * size :][:size] for shard, path in enumerate(paths) if not path.exists()}
    if missing:
        wanted = [ticket for shard in missing.values() for ticket in shard]
        made = context.workers.map(job, wanted)
        with progress(f"{stage}: {split} data", count, count - len(wanted)) as advance:
            for path, shard in missing.items():
                records = []
                for record in islice(made, len(shard)):
                    records.append(record)
                    advance(1, "")
                distributed.once(store)(path, records)
    # Read back even what was just made, so that a resumed run learns from the very same values.
    return [record for path in paths for record in retrieve(path)]
