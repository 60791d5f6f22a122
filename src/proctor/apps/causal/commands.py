"""The commands `proctor causal suggest` and `proctor causal bench` are defined here."""

from pathlib import Path
from typing import Annotated

import typer

from proctor import InputError
from proctor.extend import (
    AsJson,
    Decimal,
    check_new,
    cores,
    note,
    say,
    say_json,
    unused_path,
    write_atomically,
)

app = typer.Typer(
    help="Find what causes an outcome, and choose the next experiment.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
Names = list[str] | None


@app.command()
def suggest(
    data: Annotated[
        list[Path], typer.Argument(help="CSV, TSV or Excel: a row a run, and a column a variable.")
    ],
    target: Annotated[str, typer.Option(help="The column of the outcome.")],
    minimize: Annotated[bool, typer.Option("--minimize", help="Push it down.")] = False,
    maximize: Annotated[bool, typer.Option("--maximize", help="Push it up.")] = False,
    bounds: Annotated[
        Names,
        typer.Option(metavar="X=LOW:HIGH", help="Where X may be set. [default: its range in the table]"),
    ] = None,
    fixed: Annotated[Names, typer.Option(metavar="X", help="A column that cannot be set.")] = None,
    cause: Annotated[Names, typer.Option(metavar="X", help="A known direct cause.")] = None,
    not_cause: Annotated[Names, typer.Option(metavar="X", help="Known not to be a direct cause.")] = None,
    count: Annotated[int, typer.Option(min=1, max=100, help="Experiments to suggest.")] = 1,
    at_most: Annotated[int | None, typer.Option(min=1, help="Columns that one experiment may set.")] = None,
    out: Annotated[Path | None, typer.Option(help="A new sheet to fill in: .csv, .tsv or .xlsx.")] = None,
    plot: Annotated[Path | None, typer.Option(help="A new picture: .png, .svg or .pdf.")] = None,
    surrogate: Annotated[
        str | None, typer.Option(help="shipped, dag, or a run. [default: the policy's]")
    ] = None,
    policy: Annotated[str, typer.Option(help="shipped, greedy, improvement, or a run.")] = "shipped",
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook to read.")] = None,
    decimal: Decimal = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    as_json: AsJson = False,
) -> None:
    """Say which columns cause the target, and what to set next.

    An optional column `intervened` names what was set in each row, joined by +.
    """
    if minimize == maximize:
        raise InputError("give one of --minimize and --maximize")
    limits = dict(map(_bounds, bounds or ()))
    from proctor.apps.causal.api import plot as plots, suggest as suggesting

    for path, kinds in ((out, (".csv", ".tsv", ".txt", ".xlsx")), (plot, plots.KINDS)):
        if path:
            check_new(path, kinds)
    advice = suggesting.suggest(
        data,
        target,
        "min" if minimize else "max",
        bounds=limits,
        fixed=fixed or (),
        causes=cause or (),
        not_causes=not_cause or (),
        count=count,
        at_most=at_most,
        surrogate=surrogate,
        policy=policy,
        seed=seed,
        sheet=sheet,
        decimal=decimal,
    )
    if as_json:
        say_json(advice.record())
    else:
        say(str(advice))
    if out:
        advice.write_sheet(out)
        note(f"Sheet: {out}. Fill it in, then append it to the table or pass it beside it.")
    if plot:
        advice.plot(plot)
        note(f"Plot: {plot}")


@app.command()
def bench(
    policy: Annotated[str, typer.Option(help="shipped, or a run.")] = "shipped",
    family: Annotated[
        Names, typer.Option(help="Such as linear-10, nonlinear-30 or psa. All by default.")
    ] = None,
    baseline: Annotated[Names, typer.Option(help="Such as parent-scale or botorch. All by default.")] = None,
    problems: Annotated[int, typer.Option(min=2, max=100_000, help="Campaigns in each family.")] = 20,
    experiments: Annotated[int, typer.Option(min=2, max=1000, help="In each campaign.")] = 20,
    networks: Annotated[
        Path | None, typer.Option(help="A folder with ecoli70.json and magic-niab.json.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A folder for the regret curves.")] = None,
    workers: Annotated[int, typer.Option(min=1, help="Processes.")] = cores(),
    as_json: AsJson = False,
) -> None:
    """Compare the regret of the policy and the baselines on the same unseen problems."""
    from proctor.apps.causal.bench import results
    from proctor.apps.causal.bench.evaluate import examine

    exam = examine(policy, family, baseline, problems, workers, experiments=experiments, networks=networks)
    if as_json:
        for record in results.regret_records(exam):
            say_json(record)
    else:
        say("\n".join(results.table(exam)))
    if out:
        write_atomically(path := unused_path(out, "regret", ".png"), results.curves(exam))
        note(f"Curves: {path}")


def _bounds(text: str) -> tuple[str, tuple[float | None, float | None]]:
    name, _, span = text.rpartition("=")
    try:
        low, high = (float(each) if each.strip() else None for each in span.replace("−", "-").split(":"))
    except ValueError:
        name = ""
    if not name:
        raise InputError(f"--bounds {text}: write it as X=LOW:HIGH, such as dose=0:2.5")
    return name.strip(), (low, high)
