"""Starting a run from another's finished stages, where it would only work them out again."""

import shutil
from collections.abc import Mapping
from typing import Any

from proctor.runs.atomic import drafting, write_atomically
from proctor.runs.folder import RunFolder
from proctor.runs.metrics import read_metrics


def inherit(parent: RunFolder, child: RunFolder, recipe: Mapping[str, Any], *, but: str) -> None:
    """Make `child` a run of this recipe that has done all of the parent's stages but one."""
    if child.path.exists():
        return
    with drafting(child.path) as draft:
        for part in (*parent.path.glob("data/*"), *parent.path.glob("checkpoints/*")):
            if part.name != but:
                shutil.copytree(part, draft / part.relative_to(parent.path))
        lines = [row.line() for row in read_metrics(parent.path) if row.stage != but]
        write_atomically(draft / "metrics.jsonl", b"".join(lines))
        RunFolder(draft).write_recipe(recipe)
        draft.replace(child.path)
