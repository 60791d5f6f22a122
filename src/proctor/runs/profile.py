"""Where a run's time and memory go, stage by stage. Time is sampled by pyinstrument."""

import json
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from proctor.runs.atomic import write_atomically

FORMAT = 1
_MEMORY_INTERVAL = 0.25
_SHOWN = 3
_spans: list[str] = []
_recording: list["Profile"] = []


@contextmanager
def span(name: str) -> Iterator[None]:
    """Count what happens inside towards this stage, or towards this part of the stage around it."""
    for profile in _recording:
        profile.end_section()
    _spans.append(name)
    try:
        yield
    finally:
        for profile in _recording:
            profile.end_section()
        _spans.pop()


def current_stage() -> str:
    """Return the name of the stage under way, such as 'grpo: validating'."""
    return ": ".join(_spans) or "setting up"


@dataclass
class _Stage:
    functions: Counter[str] = field(default_factory=Counter)
    """The microseconds spent in each of Proctor's or the user's functions, with the libraries that it
    called."""
    megabytes: float = 0.0
    card_megabytes: float = 0.0


class Profile:
    """Memory is the resident size of the process and its workers together."""

    def __init__(self) -> None:
        from pyinstrument import Profiler

        self._profiler: Any = Profiler(interval=0.005, async_mode="disabled")
        self._stages = defaultdict[str, _Stage](_Stage)

    @contextmanager
    def recording(self) -> Iterator[None]:
        stop = threading.Event()

        def watch_memory() -> None:
            while not stop.wait(_MEMORY_INTERVAL):
                self._measure_memory()

        watcher = threading.Thread(target=watch_memory, daemon=True)
        watcher.start()
        _recording.append(self)
        self._profiler.start()
        try:
            yield
        finally:
            self.end_section()
            self._profiler.stop()
            _recording.remove(self)
            stop.set()
            watcher.join()

    def end_section(self) -> None:
        """Give the samples so far to the current stage."""
        stage = self._stages[current_stage()]
        for stack, seconds in self._profiler.stop().frame_records:
            stage.functions[_own_function(stack)] += round(1e6 * seconds)
        if not stage.megabytes:
            self._measure_memory()
        self._profiler.reset()
        self._profiler.start()

    def rows(self) -> list[dict[str, Any]]:
        return [
            {
                "stage": name,
                "seconds": stage.functions.total() / 1e6,
                "megabytes": round(stage.megabytes),
                "card_megabytes": round(stage.card_megabytes),
                "functions": {function: spent / 1e6 for function, spent in stage.functions.most_common(10)},
            }
            for name, stage in self._stages.items()
        ]

    def write(self, path: Path) -> None:
        write_atomically(path, json.dumps({"format": FORMAT, "stages": self.rows()}, indent=1))

    def __str__(self) -> str:
        rows = self.rows()
        total = sum(row["seconds"] for row in rows)
        lines = [f"{'stage':<24} seconds  share  peak MB  mostly in"]
        for row in rows:
            most = list(row["functions"].items())[:_SHOWN]
            where = ", ".join(f"{name} {spent / row['seconds']:.0%}" for name, spent in most)
            card = f"(card {row['card_megabytes']:,}) " * bool(row["card_megabytes"])
            figures = f"{row['seconds']:8.1f}{row['seconds'] / total:7.0%}{row['megabytes']:9,}"
            lines.append(f"{row['stage']:<24}{figures}  {card}{where}")
        return "\n".join(lines)

    def _measure_memory(self) -> None:
        import psutil

        stage = self._stages[current_stage()]
        resident = 0
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with suppress(psutil.Error):
                resident += process.memory_info().rss
        stage.megabytes = max(stage.megabytes, resident / 1e6)
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            stage.card_megabytes = max(stage.card_megabytes, torch.cuda.memory_reserved() / 1e6)


def _own_function(stack: list[str]) -> str:
    """Name the innermost function of a sampled stack that is Proctor's or the user's."""
    from pyinstrument.frame import Frame

    for frame in map(Frame, reversed(stack)):
        file = frame.file_path or "<"
        if frame.function == "_find_and_load":
            return "imports"
        is_library = file.startswith((sys.base_prefix, sys.prefix, "<")) or "site-packages" in file
        if file.startswith(str(Path(__file__).parents[1])) or not is_library:
            return ".".join(filter(None, (Path(file).stem, frame.class_name, frame.function)))
    return "elsewhere"
