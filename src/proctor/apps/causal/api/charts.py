"""The advice is laid out as one picture, or as an HTML report with a picture for each section."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from proctor.apps.causal.api.advice import Advice, aims, percent, with_interval
from proctor.apps.causal.api.analysis import Analysis
from proctor.apps.causal.data.dataset import Setting
from proctor.extend import check_new, write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import FigureBase

PICTURES = (".png", ".svg", ".pdf")
REPORTS = (".html", ".htm")
_ROW_HEIGHT = 2.9
Row = Callable[["FigureBase"], None]


@dataclass(frozen=True)
class Charts:
    """Matplotlib and Jinja are slow to import and most callers draw nothing, so the methods import them."""

    analysis: Analysis
    best: Setting

    def write_plot(self, path: Path, advice: Advice) -> None:
        check_new(path, PICTURES)
        write_atomically(path, _picture(list(self._rows(advice).values()), path.suffix[1:].lower()))

    def write_report(self, path: Path, advice: Advice) -> None:
        import jinja2

        check_new(path, REPORTS)
        pictures = {
            name: base64.b64encode(_picture([row], "svg")).decode()
            for name, row in self._rows(advice).items()
        }
        source = Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8")
        page = (
            jinja2.Environment(autoescape=True)
            .from_string(source)
            .render(
                advice=advice,
                aims=aims(advice.goals),
                knobs=list(
                    dict.fromkeys(name for each in (*advice.suggestions, advice.best) for name in each.values)
                ),
                pictures=pictures,
                percent=percent,
                with_interval=with_interval,
            )
        )
        write_atomically(path, page)

    def _rows(self, advice: Advice) -> dict[str, Row]:
        from proctor.apps.causal.api import panels

        analysis = self.analysis
        if not analysis.models:
            return {"design": partial(panels.design, advice)}
        rows: dict[str, Row] = {"causes": partial(panels.causes_and_experiments, advice)}
        if responses := panels.responses(analysis, self.best):
            rows["responses"] = partial(panels.response_curves, advice, responses)
        return rows | {"progress": partial(panels.progress_and_front, advice, analysis)}


def _picture(rows: list[Row], kind: str) -> bytes:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    from proctor.extend import STYLE

    with rc_context(STYLE):
        figure = Figure(figsize=(10, _ROW_HEIGHT * len(rows)), layout="constrained")
        for draw, part in zip(rows, figure.subfigures(len(rows), squeeze=False)[:, 0], strict=True):
            draw(part)
        figure.savefig(buffer := io.BytesIO(), format=kind, dpi=130)
    return buffer.getvalue()
