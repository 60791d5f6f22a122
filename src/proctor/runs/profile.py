"""Where a run's time and memory go, by stage, from samples of what it is doing."""

import json
import sys
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from proctor.runs.atomic import write_atomically

FORMAT = 1
_INTERVAL = 0.005
_MEMORY_INTERVAL = 0.25
_SHOWN = 3
_LIBRARIES = (sys.base_prefix, sys.prefix, "<")
_OURS = str(Path(__file__).parent.parent)
_spans: list[str] = []


@contextmanager
def span(name: str) -> Iterator[None]:
    """What happens inside belongs to this stage, or to this part of the stage around it."""
    _spans.append(name)
    try:
        yield
    finally:
        _spans.pop()


def current_stage() -> str:
    """Return the name of the stage under way, such as 'grpo: validating'."""
    return ": ".join(_spans) or "setting up"


@dataclass
class _Stage:
    functions: Counter[str] = field(default_factory=Counter)
    """Microseconds in each, with the libraries that it called."""
    megabytes: float = 0.0
    card_megabytes: float = 0.0


class Profile:
    """Memory is the resident size of the process and its workers together."""

    def __init__(self) -> None:
        self._stages = defaultdict[str, _Stage](_Stage)

    @contextmanager
    def recording(self) -> Iterator[None]:
        stop = threading.Event()
        sampler = threading.Thread(target=self._sample, args=(threading.get_ident(), stop), daemon=True)
        # Otherwise the samples would gather at those calls that let go of the interpreter's lock.
        usual = sys.getswitchinterval()
        sys.setswitchinterval(1e-5)
        sampler.start()
        try:
            yield
        finally:
            stop.set()
            sampler.join()
            sys.setswitchinterval(usual)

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

    def _sample(self, thread: int, stop: threading.Event) -> None:
        last = weighed = time.perf_counter()
        while not stop.wait(_INTERVAL):
            stage = self._stages[current_stage()]
            now = time.perf_counter()
            stage.functions[_function(sys._current_frames().get(thread))] += round(1e6 * (now - last))
            last = now
            if now > weighed + _MEMORY_INTERVAL or not stage.megabytes:
                weighed = now
                stage.megabytes = max(stage.megabytes, _resident() / 1e6)
            if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
                stage.card_megabytes = max(stage.card_megabytes, torch.cuda.memory_reserved() / 1e6)


def _function(frame: FrameType | None) -> str:
    """The innermost one that is Proctor's or the user's."""
    while frame is not None:
        file = frame.f_code.co_filename
        if frame.f_code.co_name == "_find_and_load":
            return "imports"
        if file.startswith(_OURS) or not (file.startswith(_LIBRARIES) or "site-packages" in file):
            return f"{Path(file).stem}.{frame.f_code.co_qualname.partition('.<')[0]}"
        frame = frame.f_back
    return "elsewhere"


def _resident() -> int:
    import psutil

    own = psutil.Process()
    total = 0
    for process in (own, *own.children(recursive=True)):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total
