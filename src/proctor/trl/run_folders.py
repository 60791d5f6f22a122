"""Where a run goes in an `output_dir`. A script that is run again never overwrites its earlier run."""

from pathlib import Path

from proctor.core.errors import InputError
from proctor.core.parallel import distributed
from proctor.runs.atomic import unused_path
from proctor.runs.folder import RunFolder
from proctor.runs.ui.terminal import note


@distributed.on_rank_zero
def new_run(output: Path) -> Path:
    """Return the folder itself if it is empty, and otherwise a new `run`, `run-2` and so on inside it."""
    if not output.is_dir() or not any(output.iterdir()):
        return output
    note(f"{output} is not empty, so this run goes to {(run := unused_path(output, 'run'))}")
    return run


def run_to_resume(output: Path, given: str | Path | bool) -> Path:
    """Return the latest run in the folder, or the run that is named or that a checkpoint belongs to."""
    if isinstance(given, bool):
        runs = [each for each in (output, *output.glob("run*")) if RunFolder(each).started]
        if not runs:
            raise InputError(f"resume_from_checkpoint: {output} holds no run")
        return max(runs, key=lambda run: (run / "run.json").stat().st_mtime)
    path = Path(given).resolve()
    if RunFolder(path).started:
        return path
    if not RunFolder(path.parent).started:
        raise InputError(f"resume_from_checkpoint: {given} is not part of a run of Proctor's")
    if [path] != checkpoints_in(path.parent)[-1:]:
        raise InputError(
            f"resume_from_checkpoint: a run goes on only from its last checkpoint, and {given} is not that"
        )
    return path.parent


def checkpoints_in(run: Path) -> list[Path]:
    """Return the run's `checkpoint-N` folders, the earliest first."""
    numbered = {each: each.name.removeprefix("checkpoint-") for each in run.glob("checkpoint-*")}
    return sorted(
        (each for each in numbered if numbered[each].isdecimal()), key=lambda each: int(numbered[each])
    )
