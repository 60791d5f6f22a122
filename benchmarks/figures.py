"""What the benchmarks share: their options, and a line for each figure."""

import argparse
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from proctor.exam.statistics import Estimate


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


def interval(value: Estimate) -> list[float | None]:
    return [value.mean, value.low, value.high]


def main(description: str | None, measurements: Mapping[Sequence[str], Measurement]) -> None:
    """Run the measurements, each listed under the names of the figures that it yields."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--json", action="store_true", help="print one JSON object a figure")
    parser.add_argument("--only", choices=[name for names in measurements for name in names], metavar="NAME")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="the folder of public data")
    options = parser.parse_args()
    for names, measure in measurements.items():
        if options.only in (None, *names):
            for figure in measure(options.data):
                if options.only in (None, figure.name):
                    _print(json.loads(json.dumps(asdict(figure)), parse_float=_rounded), options.json)


def _rounded(text: str) -> float:
    return float(f"{float(text):.4g}")


def _print(figure: dict[str, Any], as_json: bool) -> None:
    verdict = "met" if figure["met"] else "SHORT"
    text = "{name}: {value} (baseline {baseline}; target {target}: {0}) {details}".format(verdict, **figure)
    print(json.dumps(figure) if as_json else text, flush=True)
