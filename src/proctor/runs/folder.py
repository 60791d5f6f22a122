"""The run folder: where each thing lives, and who may write there."""

import json
import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from proctor.core.errors import InputError
from proctor.core.parallel import distributed
from proctor.core.secrets import hide_secrets
from proctor.runs.atomic import PARTIAL, discard, unused_path, write_atomically
from proctor.runs.fingerprint import fingerprint
from proctor.runs.formats import check_format
from proctor.runs.io.yaml_json import to_yaml
from proctor.runs.recipes import differences, read_recipe
from proctor.runs.ui.terminal import note

FORMAT = 1
_FREE_TO_CHANGE = ("imports", "step_timeout", "monitor.responses.", "grpo.micro_batch", "cloning.micro_batch")
_LIBRARIES = ("proctor-rl", "torch", "numpy", "scipy", "gymnasium", "highspy")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def holding(cls, path: Path) -> Self:
        """Return the run at this path, or the one that holds this checkpoint."""
        is_checkpoint = path.is_file() and path.absolute().match("checkpoints/*/*.safetensors")
        return cls(path.absolute().parents[2] if is_checkpoint else path)

    @property
    def started(self) -> bool:
        return (self.path / "run.json").is_file()

    def checkpoints(self, stage: str) -> Path:
        return self.path / "checkpoints" / stage

    def best(self, stage: str) -> Path:
        path = self.checkpoints(stage) / "best.safetensors"
        if stage == "agent" and not path.exists():
            # An agent that was saved without validation has only this one.
            path = path.with_name("last.safetensors")
        if not path.exists():
            raise InputError(
                f"{self.path}: has no checkpoint of stage '{stage}'; if it was stopped, --resume it"
            )
        return path

    def best_policy(self) -> Path:
        """Return the best checkpoint of the last stage that has trained the policy."""
        trained = (
            stage for stage in ("agent", "grpo", "cloning", "start") if self.checkpoints(stage).exists()
        )
        return self.best(next(trained, "grpo"))

    @distributed.on_rank_zero
    def finish(self, stage: str) -> None:
        (self.path / "finished").mkdir(exist_ok=True)
        (self.path / "finished" / stage).touch()

    def has_finished(self, stage: str) -> bool:
        return (self.path / "finished" / stage).exists()

    def data(self, stage: str) -> Path:
        return self.path / "data" / stage

    def manifest(self) -> Mapping[str, Any]:
        """Return the run's format and the library versions that it started with."""
        path = self.path / "run.json"
        if not self.started:
            raise InputError(f"{self.path}: not a run folder; it has no run.json")
        try:
            manifest: dict[str, Any] = json.loads(path.read_bytes())
            found = manifest["format"]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path}: damaged ({error})") from None
        check_format(path, found, FORMAT)
        return manifest

    def recipe(self) -> dict[str, Any]:
        self.manifest()
        return read_recipe(self.path / "recipe.yaml")

    def write_recipe(self, recipe: Mapping[str, Any]) -> None:
        write_atomically(self.path / "recipe.yaml", to_yaml(hide_secrets(recipe, remember=True)))
        if not self.started:
            versions = {"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}}
            write_atomically(
                self.path / "run.json", json.dumps({"format": FORMAT, "versions": versions}, indent=1)
            )

    @contextmanager
    def writing(self, *, resume: bool) -> Iterator[None]:
        """Hold the folder against other processes. Only an empty folder, or a run to resume, can be held."""
        if self.started and not resume:
            raise InputError(
                f"{self.path}: already holds a run; pass --resume to continue it, or another --out"
            )
        if not self.started and self._holds_other_files():
            raise InputError(f"{self.path}: is not empty and is not a run; choose another --out")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"{self.path}: another process is writing to this run") from None
        with held:
            for leftover in list(self.path.rglob(f"{PARTIAL}*")):
                discard(leftover)
            yield

    @contextmanager
    def training(
        self,
        recipe: Mapping[str, Any],
        code: Iterable[Any],
        *,
        resume: bool,
        may_grow: Sequence[str],
        new_code: bool,
    ) -> Iterator[None]:
        """Hold the folder for a run of this recipe. A resume may raise `may_grow`, and little else.

        It is refused if the verifier's `code` has changed, unless `new_code` allows that.
        """
        advice = f"proctor train {self.path / 'recipe.yaml'} --out {self.path} --resume"
        with self.writing(resume=resume):
            changed = differences(self.recipe(), recipe) if self.started else {}
            changed = {key: pair for key, pair in changed.items() if not key.startswith(_FREE_TO_CHANGE)}
            for key in changed.keys() & may_grow:
                if None not in changed[key] and changed[key][0] < changed[key][1]:
                    del changed[key]
            if changed:
                listed = [f"{key} was {old!r:.60}, not {new!r:.60}" for key, (old, new) in changed.items()]
                raise InputError(
                    f"{self.path}: was started with another recipe: {'; '.join(listed[:3])}\n"
                    f"To continue as it was: {advice}"
                )
            if resume and not self.started:
                note(f"{self.path} holds no run to resume, so one starts there")
            hashes = fingerprint(code)
            edited = self._edited_since(hashes)
            if edited and not new_code:
                raise InputError(
                    f"{self.path}: the code has changed since this run began ({', '.join(edited):.200}), so "
                    "its rewards may mean something else. Start a new run, or pass --new-code to continue"
                )
            self.write_recipe(recipe)
            manifest = {**self.manifest(), "code": hashes}
            if edited:
                manifest["code_changes"] = [*manifest.get("code_changes", ()), edited]
            if manifest != self.manifest():
                write_atomically(self.path / "run.json", json.dumps(manifest, indent=1))
            try:
                yield
            except (KeyboardInterrupt, OSError) as error:
                error.add_note(f"To continue: {advice}")
                raise

    @property
    def code_version(self) -> int:
        """How many times a resume has gone on with changed code. Scores from earlier versions are stale."""
        return len(self.manifest().get("code_changes", ()))

    def _edited_since(self, hashes: Mapping[str, int]) -> list[str]:
        """Name the definitions that have changed, if the run holds anything that came from the old ones."""
        if not (self.started and any(self.path.glob("*/*/*.safetensors"))):
            return []
        before = self.manifest().get("code", {})
        return [name for name in before if before[name] != hashes.get(name, before[name])]

    def _holds_other_files(self) -> bool:
        if not self.path.is_dir():
            return self.path.exists()
        names = {path.name for path in self.path.iterdir() if not path.name.startswith(PARTIAL)}
        # A run that was killed before it wrote run.json leaves the lock, and perhaps these.
        return bool(names - {".lock", "recipe.yaml", "checkpoints"}) if ".lock" in names else bool(names)


@distributed.on_rank_zero
def default_folder(name: str, *, resume: bool) -> Path:
    """Return a new `runs/NAME`, `runs/NAME-2` and so on or, for a resume, the latest of them."""
    root = Path("runs")
    numbers = [
        int(tail) for path in root.glob("*") if (tail := path.name.removeprefix(f"{name}-")).isdecimal()
    ]
    numbers = [number for number in numbers if (root / f"{name}-{number}").exists()]
    if not numbers:
        return root / name if resume else unused_path(root, name)
    return root / f"{name}-{max(numbers) + (0 if resume else 1)}"
