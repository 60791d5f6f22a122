"""`proctor lp`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from proctor.core.errors import InputError
from proctor.runs.terminal import complain, say, say_json

app = typer.Typer(
    help="Explain and repair infeasible LP and MPS models.", no_args_is_help=True, rich_markup_mode=None
)

Models = Annotated[list[str], typer.Argument(metavar="MODEL...", help=".lp or .mps files, gzipped or not.")]
TimeLimit = Annotated[float, typer.Option(min=0.001, help="Seconds of solving for each model.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object for each model.")]


@app.command()
def explain(models: Models, time_limit: TimeLimit = 120, as_json: AsJson = False) -> None:
    """Print an irreducible conflict: constraints that cannot all hold, though any one fewer can."""
    from proctor.apps.lp import explanation

    _each(models, lambda model: explanation.explain(model, time_limit=time_limit), ("unknown",), as_json)


@app.command()
def repair(
    models: Models,
    out: Annotated[Path, typer.Option(help="The folder for NAME.repaired.lp or .mps.")] = Path(),
    policy: Annotated[str, typer.Option(help="shipped, heuristic, elastic, or a run folder.")] = "shipped",
    time_limit: TimeLimit = 120,
    as_json: AsJson = False,
) -> None:
    """Rank the suspects, correct the likeliest fault, and write a model that solves."""
    from proctor.apps.lp import repairing

    def one(model: str) -> repairing.Repair:
        return repairing.repair(model, out, policy=policy, time_limit=time_limit)

    _each(models, one, ("unrepaired",), as_json)


def _each(models: Sequence[str], work: Callable[[str], Any], failures: Sequence[str], as_json: bool) -> None:
    """A bad file does not stop the others. The exit code is the worst of them."""
    code = 0
    for index, model in enumerate(models):
        try:
            result = work(model)
        except (InputError, OSError) as error:
            complain(error)
            code = 2
            continue
        code = max(code, int(result.status in failures))
        if as_json:
            say_json(result.record())
        else:
            say(f"\n{result}" if index else str(result))
    raise typer.Exit(code)
