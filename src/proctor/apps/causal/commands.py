"""The commands `proctor causal suggest` and `proctor causal bench` are defined here."""

from pathlib import Path
from typing import Annotated, Any

import typer

from proctor import InputError
from proctor.extend import (
    AsJson,
    Decimal,
    check_new,
    cores,
    note,
    pairs,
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
        list[Path] | None,
        typer.Argument(
            help="CSV, TSV or Excel: a row a run, and a column a variable. None for a first design."
        ),
    ] = None,
    campaign: Annotated[
        Path | None, typer.Option(help="A YAML file of these options. Flags add to it.")
    ] = None,
    target: Annotated[
        Names,
        typer.Option(metavar="Y", help="The outcome. Y=min, Y=max or Y=VALUE gives each of several a goal."),
    ] = None,
    minimize: Annotated[bool, typer.Option("--minimize", help="Push it down.")] = False,
    maximize: Annotated[bool, typer.Option("--maximize", help="Push it up.")] = False,
    bounds: Annotated[
        Names,
        typer.Option(metavar="X=LOW:HIGH", help="Where X may be set. [default: its range in the table]"),
    ] = None,
    choices: Annotated[Names, typer.Option(metavar="X=A,B,C", help="The categories or levels of X.")] = None,
    log: Annotated[Names, typer.Option(metavar="X", help="A column to model on a log scale.")] = None,
    integer: Annotated[Names, typer.Option(metavar="X", help="A column of whole numbers.")] = None,
    constraint: Annotated[Names, typer.Option(metavar="TEXT", help="Such as 'water + oil <= 100'.")] = None,
    candidates: Annotated[Path | None, typer.Option(help="A table of the only runs allowed.")] = None,
    limit: Annotated[
        Names, typer.Option(metavar="Y=LOW:HIGH", help="A range for a measured outcome.")
    ] = None,
    cost: Annotated[
        Names, typer.Option(metavar="X=PRICE", help="A price per unit of X, or X=A:PRICE,B:PRICE by choice.")
    ] = None,
    fixed: Annotated[Names, typer.Option(metavar="X", help="A column that cannot be set.")] = None,
    cause: Annotated[Names, typer.Option(metavar="X", help="A known direct cause.")] = None,
    not_cause: Annotated[Names, typer.Option(metavar="X", help="Known not to be a direct cause.")] = None,
    count: Annotated[
        int | None, typer.Option(min=1, max=100, help="Experiments to suggest. [default: 1]")
    ] = None,
    at_most: Annotated[int | None, typer.Option(min=1, help="Columns that one experiment may set.")] = None,
    budget: Annotated[int | None, typer.Option(min=1, help="Experiments left, for a trained policy.")] = None,
    out: Annotated[Path | None, typer.Option(help="A new sheet to fill in: .csv, .tsv or .xlsx.")] = None,
    plot: Annotated[Path | None, typer.Option(help="A new picture: .png, .svg or .pdf.")] = None,
    report: Annotated[Path | None, typer.Option(help="A new report for the bench: .html.")] = None,
    surrogate: Annotated[
        str | None, typer.Option(help="shipped, dag, or a run. [default: the policy's]")
    ] = None,
    policy: Annotated[
        str | None, typer.Option(help="improvement, greedy, shipped, or a run. [default: improvement]")
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook to read.")] = None,
    decimal: Decimal = None,
    seed: Annotated[int | None, typer.Option(min=0, help="[default: 0]")] = None,
    as_json: AsJson = False,
) -> None:
    """Say which columns cause the target, and what to set next.

    An optional column `intervened` names what was set in each row, joined by +.
    """
    from proctor.apps.causal.api.campaign import read_campaign

    arguments = read_campaign(campaign) if campaign else {"data": []}
    flags = {
        "data": data,
        "bounds": dict(_range("--bounds", each) for each in bounds or ()),
        "choices": {name: _listed(text) for name, text in pairs("--choices", choices, "X=A,B,C").items()},
        "log": log,
        "integers": integer,
        "constraints": constraint,
        "candidates": candidates,
        "limits": dict(_range("--limit", each) for each in limit or ()),
        "costs": {name: _price(text) for name, text in pairs("--cost", cost, "X=PRICE").items()},
        "fixed": fixed,
        "causes": cause,
        "not_causes": not_cause,
        "count": count,
        "at_most": at_most,
        "budget": budget,
        "surrogate": surrogate,
        "policy": policy,
        "seed": seed,
        "sheet": sheet,
        "decimal": decimal,
    }
    for key, value in flags.items():
        arguments |= {} if value is None else {key: _merged(arguments.get(key), value)}
    if target or minimize or maximize or "target" not in arguments:
        named = target or ([arguments["target"]] if isinstance(arguments.get("target"), str) else [])
        arguments |= {"target": _goals(named, minimize, maximize), "goal": None}
    from proctor.apps.causal.api import charts, suggest as suggesting

    for path, kinds in (
        (out, (".csv", ".tsv", ".txt", ".xlsx")),
        (plot, charts.PICTURES),
        (report, charts.REPORTS),
    ):
        if path:
            check_new(path, kinds)
    advice = suggesting.suggest(**arguments)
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
    if report:
        advice.write_report(report)
        note(f"Report: {report}")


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


def _merged(stored: Any, given: Any) -> Any:
    """Add a flag's lists and mappings to the campaign's. Any other value replaces the campaign's."""
    if isinstance(stored, list):
        return list(dict.fromkeys([*stored, *given]))
    return stored | given if isinstance(stored, dict) else given


def _goals(targets: list[str], minimize: bool, maximize: bool) -> dict[str, str | float]:
    if not targets:
        raise InputError("give --target, or a --campaign that has one")
    goals: dict[str, str | float] = {}
    for text in targets:
        name, _, goal = text.rpartition("=")
        if name and (goal.strip().lower().startswith(("min", "max")) or not isinstance(_typed(goal), str)):
            goals[name.strip()] = _typed(goal)
        elif minimize == maximize:
            raise InputError("give one of --minimize and --maximize, or write --target Y=VALUE")
        else:
            goals[text] = "min" if minimize else "max"
    return goals


def _range(flag: str, text: str) -> tuple[str, tuple[float | None, float | None]]:
    name, _, span = text.rpartition("=")
    try:
        low, high = (float(each) if each.strip() else None for each in span.replace("−", "-").split(":"))
    except ValueError:
        name = ""
    if not name:
        raise InputError(f"{flag} {text}: write it as X=LOW:HIGH, such as dose=0:2.5")
    return name.strip(), (low, high)


def _listed(text: str) -> list[str | float]:
    """Split choices at commas, or at semicolons if there are any, so that a name may hold a comma."""
    return [_typed(each) for each in text.split(";" if ";" in text else ",") if each.strip()]


def _price(text: str) -> Any:
    if ":" not in text:
        return _typed(text)
    listed = (str(each).rpartition(":") for each in _listed(text))
    return {_typed(choice): _typed(price) for choice, _, price in listed}


def _typed(text: str) -> str | float:
    try:
        number = float(text.replace("−", "-"))
    except ValueError:
        return text.strip()
    return int(number) if number.is_integer() and "." not in text else number
