"""Writing a run's `exam.json` and its self-contained `report.html`."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from proctor.core.parallel import distributed
from proctor.core.secrets import hide_secrets
from proctor.exam.report.figures import components_figure, curves_figure, scores_figure
from proctor.exam.report.terminal import level_rows, rows, verdicts
from proctor.exam.results import Exam
from proctor.runs.atomic import write_atomically
from proctor.runs.completions import sample_completions
from proctor.runs.folder import RunFolder
from proctor.runs.io.yaml_json import to_yaml
from proctor.runs.journal import Alert, Journal
from proctor.runs.metrics import read_metrics
from proctor.runs.profile import span
from proctor.runs.recipes import override


@dataclass(frozen=True)
class RunResult:
    """A run's folder, its exam and report if it was evaluated, and the monitor's alerts."""

    run: Path
    exam: Exam | None = None
    report: Path | None = None
    alerts: Sequence[Alert] = ()


@span("report")
@distributed.on_rank_zero
def write_report(
    run: RunFolder,
    exam: Exam,
    suffix: str = "",
    animation: bytes | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Path:
    """Write `exam{suffix}.json` and `report{suffix}.html` into the run, and return the page's path."""
    write_atomically(
        run.path / f"exam{suffix}.json",
        json.dumps(
            exam.record() | ({"overrides": overrides} if suffix else {}), default=str, allow_nan=False
        ),
    )
    templates = Environment(
        loader=PackageLoader("proctor.exam.report", "."), autoescape=True, undefined=StrictUndefined
    )
    metrics = read_metrics(run.path)
    journal = Journal.read(run.path)
    curves = curves_figure(exam, metrics, journal)
    components = components_figure(metrics, journal)
    page = templates.get_template("report.html.jinja").render(
        exam=exam,
        rows=rows(exam),
        verdicts=verdicts(exam),
        levels=level_rows(exam),
        journal=journal,
        completions=sample_completions(run.path),
        keeps_last=(run.recipe().get("grpo") or {}).get("validation_problems") == 0,
        monitored=bool(run.recipe().get("monitor") and run.recipe().keys() & {"grpo", "agent"}),
        components=components and _data_url(components),
        scores=_data_url(scores_figure(exam)),
        curves=curves and _data_url(curves),
        animation=animation and _data_url(animation, "gif"),
        recipe=to_yaml(hide_secrets(override(run.recipe(), overrides or {}))),
        versions=run.manifest().get("versions", {}),
    )
    path = run.path / f"report{suffix}.html"
    write_atomically(path, page)
    return path


def _data_url(image: bytes, kind: str = "svg+xml") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
