"""Where a run goes in an `output_dir`. A script that is run again never overwrites its earlier run."""

from contextlib import nullcontext
from pathlib import Path

from proctor.core.errors import InputError
from proctor.core.parallel import distributed
from proctor.runs.atomic import unused_path, write_atomically
from proctor.runs.folder import RunFolder
from proctor.runs.ui.terminal import note

_PARTS_OF_A_RUN = (
    *("run.json", "recipe.yaml", "checkpoints", "completions", "data", "finished", "model", "tensorboard"),
    *("exam*.json", "report*.html", "journal.json", "metrics.jsonl", "prompting.json"),
)


@distributed.on_rank_zero
def place_for_a_run(output: Path) -> Path:
    """Return the folder itself, unless the user keeps something there under a name that a run needs."""
    if RunFolder(output).started or not _found(output, *_PARTS_OF_A_RUN):
        return output
    note(f"{output} has files whose names a run needs, so this run goes to {output / 'run'}")
    return place_for_a_run(output / "run")


@distributed.on_rank_zero
def move_aside(folder: Path) -> None:
    """Move the folder's earlier run, or TRL's checkpoints, to a new `earlier` folder inside it."""
    run = RunFolder(folder)
    parts = [*checkpoints_in(folder), *_found(folder, "trainer_state.json", *_PARTS_OF_A_RUN)]
    if not parts:
        return
    earlier = unused_path(folder, "earlier")
    with run.writing(resume=True) if run.started else nullcontext():
        earlier.mkdir()
        # The manifest goes last, so that a move that is cut short leaves a folder that is still known as a
        # run.
        for part in sorted(parts, key=lambda each: each.name == "run.json"):
            part.rename(earlier / part.name)
    if (recipe := earlier / "recipe.yaml").exists():
        write_atomically(
            recipe, recipe.read_text("utf-8").replace(str(folder / "data"), str(earlier / "data"))
        )
    note(f"what was trained in {folder} before is now in {earlier}")


def _found(folder: Path, *patterns: str) -> list[Path]:
    return [path for pattern in patterns for path in folder.glob(pattern)]


def run_to_resume(output: Path, given: str | Path | bool) -> Path:
    """Return the folder's run, or the run that is named or that a checkpoint belongs to."""
    if isinstance(given, bool):
        if not RunFolder(run := output if RunFolder(output).started else output / "run").started:
            raise InputError(f"resume_from_checkpoint: {output} holds no run")
        return run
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
