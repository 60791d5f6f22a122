"""Records made from problems, kept in the run folder in shards so that a resume redoes at most one."""

from itertools import islice
from typing import Any

from proctor.core.parallel import distributed
from proctor.core.task import Split
from proctor.runs.serialization import load_data, save_data
from proctor.runs.ui.terminal import progress
from proctor.runtime.workers import Job
from proctor.training.context import RunContext

BATCHES_PER_SHARD = 16


def cached_records(
    context: RunContext, stage: str, split: Split, count: int, job: Job[list[Any]]
) -> list[Any]:
    """Return a record for each of `count` problems, read from `data/STAGE` or else made by the job and
    stored.
    """
    problems = context.problems(split, count, stage)
    count = len(problems)
    size = BATCHES_PER_SHARD * context.workers.batch
    paths = [
        context.run.data(stage) / f"{split}-{shard:05}.safetensors" for shard in range(-(-count // size))
    ]
    missing = {path: problems[shard * size :][:size] for shard, path in enumerate(paths) if not path.exists()}
    if missing:
        wanted = [ref for shard in missing.values() for ref in shard]
        made = context.workers.map(job, wanted)
        with progress(f"{stage}: {split} data", count, count - len(wanted)) as advance:
            for path, shard in missing.items():
                records = []
                for record in islice(made, len(shard)):
                    records.append(record)
                    advance(1, "")
                distributed.on_rank_zero(save_data)(path, records)
    # Read back even what was just made, so that a resumed run learns from the very same values.
    return [record for path in paths for record in load_data(path)]
