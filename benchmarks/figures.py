"""What the benchmarks share: their options, and a line for each figure."""

import argparse
import json
import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from proctor.exam.statistics import Estimate

RESULTS = Path(__file__).with_name("results.json")


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    baseline: float | None
    target: str
    met: bool
    details: Mapping[str, Any] = field(default_factory=dict)


Measurement = Callable[[Path], Iterator[Figure]]
"""Given the data folder, yields figures."""
Measurements = Mapping[Any, Measurement]
"""Each is listed under the names of the figures that it yields."""
Result = TypeVar("Result")


def interval(value: Estimate) -> list[float | None]:
    return [value.mean, value.low, value.high]


def in_parallel(work: Callable[[Any], Result], items: Iterable[Any], *, fresh: bool = False) -> list[Result]:
    """A process a core, each on one thread. With `fresh`, each item gets a new process."""
    context, tasks = multiprocessing.get_context("spawn"), 1 if fresh else None
    with ProcessPoolExecutor(None, context, _one_thread, max_tasks_per_child=tasks) as pool:
        return list(pool.map(work, items))


def _one_thread() -> None:
    import torch

    torch.set_num_threads(1)


def main(description: str | None, usual: Measurements, on_request: Measurements | None = None) -> None:
    """Run the usual measurements. Those `on_request` run only when `--only` names them."""
    measurements = {**usual, **(on_request or {})}
    known = [name for names in measurements for name in names]
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--json", action="store_true", help="print one JSON object a figure")
    parser.add_argument("--only", choices=known, action="append", metavar="NAME")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of public data")
    parser.add_argument("--store", action="store_true", help="update those figures that results.json holds")
    options = parser.parse_args()
    for names, measure in (measurements if options.only else usual).items():
        if wanted := set(names).intersection(options.only or names):
            for figure in measure(options.data):
                if figure.name in wanted:
                    text = json.dumps(vars(figure), default=lambda number: number.item())
                    record = json.loads(text, parse_float=_rounded)
                    _print(record, options.json)
                    if options.store:
                        _store(record)


def stored_results() -> dict[str, Any]:
    """Return the last measurement of each figure that the README shows."""
    return dict(json.loads(RESULTS.read_bytes()))


def _store(record: dict[str, Any]) -> None:
    results = stored_results()
    if record["name"] in results:
        results[record["name"]] = {key: record[key] for key in ("value", "baseline", "details")}
        RESULTS.write_text(json.dumps(results, indent=1) + "\n")


def _rounded(text: str) -> float:
    return float(f"{float(text):.4g}")


def _print(figure: dict[str, Any], as_json: bool) -> None:
    verdict = "met" if figure["met"] else "SHORT"
    text = "{name}: {value} (baseline {baseline}; target {target}: {0}) {details}".format(verdict, **figure)
    print(json.dumps(figure) if as_json else text, flush=True)
