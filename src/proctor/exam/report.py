"""`exam.json` and the self-contained `report.html`."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path

import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from proctor.exam.figures import curves_figure, scores_figure
from proctor.exam.results import Exam
from proctor.exam.table import rows, verdicts
from proctor.runs.files import write_atomically
from proctor.runs.folder import RunFolder
from proctor.runs.metrics import read_metrics


@dataclass(frozen=True)
class Outcome:
    """Where a run is, and its exam and report if it has sat one."""

    run: Path
    exam: Exam | None = None
    report: Path | None = None


def write_report(run: RunFolder, exam: Exam, suffix: str = "", animation: bytes | None = None) -> Path:
    """Write `exam{suffix}.json` and `report{suffix}.html` into the run, and return the page's path."""
    write_atomically(run.path / f"exam{suffix}.json", json.dumps(exam.record(), allow_nan=False))
    templates = Environment(
        loader=PackageLoader("proctor.exam", "."), autoescape=True, undefined=StrictUndefined
    )
    curves = curves_figure(exam, read_metrics(run.path))
    page = templates.get_template("report.html.jinja").render(
        exam=exam,
        rows=rows(exam),
        verdicts=verdicts(exam),
        scores=_data_url(scores_figure(exam)),
        curves=curves and _data_url(curves),
        animation=animation and _data_url(animation, "gif"),
        recipe=yaml.safe_dump(run.recipe(), sort_keys=False, allow_unicode=True),
        versions=run.manifest().get("versions", {}),
    )
    path = run.path / f"report{suffix}.html"
    write_atomically(path, page)
    return path


def _data_url(image: bytes, kind: str = "svg+xml") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
