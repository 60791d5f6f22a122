"""This module defines `proctor plan`, with its commands `check`, `show` and `schedule`."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from proctor import InputError
from proctor.apps.planning.cli import planner_commands
from proctor.apps.planning.cli.planner_commands import ToolList
from proctor.apps.planning.cli.run_command import OnePlan, Workers, run
from proctor.extend import (
    AsJson,
    check_new,
    each_input,
    note,
    say,
    say_json,
    write_atomically,
)

app = typer.Typer(
    help="Make, check, show, schedule and run plans.", no_args_is_help=True, rich_markup_mode=None
)

Plans = Annotated[list[Path], typer.Argument(metavar="PLAN...", help="JSON or YAML files.")]
Form = Literal["tree", "mermaid", "dot", "json", "gantt"]
_FORMS = {".txt": "tree", ".mmd": "mermaid", ".dot": "dot", ".gv": "dot", ".json": "json"}
_FORMS |= dict.fromkeys((".png", ".svg", ".pdf"), "gantt")


for _command in (planner_commands.make, planner_commands.augment, planner_commands.feedback, run):
    app.command()(_command)


@app.command()
def check(plans: Plans, tools: ToolList = None, as_json: AsJson = False) -> None:
    """Name cycles, missing dependencies and, given the tools, unknown tools and missing arguments."""
    from proctor.apps.planning.tools.catalogue import catalogue
    from proctor.extend.plans import Plan, flaws_of

    listed = None if tools is None else catalogue(tools)
    signatures = None if listed is None else {name: tool.signature for name, tool in listed.items()}

    def one(path: Path) -> bool:
        flaws = flaws_of(Plan.read(path), signatures)
        if as_json:
            say_json({"plan": str(path), "valid": not flaws, "flaws": list(map(asdict, flaws))})
        else:
            say("\n".join(f"{path}: {flaw.message}" for flaw in flaws) or f"{path}: ok")
        return not flaws

    raise typer.Exit(each_input(plans, one))


@app.command()
def show(
    plan: OnePlan,
    form: Annotated[
        Form | None, typer.Option("--format", help="[default: by the name of --out, or tree]")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A new .mmd, .dot, .json, .txt, .png, .svg or .pdf.")
    ] = None,
    workers: Workers = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Short for --format json, which is node-link.")
    ] = False,
) -> None:
    """Print a plan as a tree, or write Mermaid, DOT, node-link JSON or a Gantt chart."""
    from proctor.apps.planning.plans import drawing, scheduling
    from proctor.extend.plans import Plan

    chosen: str | None = "json" if as_json else form
    if out:
        check_new(out, [suffix for suffix, own in _FORMS.items() if chosen in (None, own)])
        chosen = _FORMS[out.suffix.lower()]
    elif chosen == "gantt":
        raise InputError("a Gantt chart needs --out, such as --out plan.png")
    times = scheduling.schedule(loaded := Plan.read(plan), workers, str(plan))
    if out is None:
        say(drawing.TEXTS[chosen or "tree"](loaded, times).rstrip())
    else:
        draw = drawing.TEXTS.get(chosen or "") or partial(drawing.gantt, kind=out.suffix[1:].lower())
        write_atomically(out, draw(loaded, times))
        note(f"Wrote {out}")


@app.command()
def schedule(plans: Plans, workers: Workers = None, as_json: AsJson = False) -> None:
    """Give each plan's makespan, critical path and parallelism."""
    from proctor.apps.planning.plans import drawing, scheduling
    from proctor.extend.plans import Plan

    def one(path: Path) -> bool:
        times = scheduling.schedule(plan := Plan.read(path), workers, str(path))
        if untimed := [task.id for task in plan.leaves if task.seconds is None]:
            note(f"warning: {path}: a task with no 'seconds', such as '{untimed[0]}', counts as one second")
        if as_json:
            say_json({"plan": str(path), **asdict(times), "parallelism": times.parallelism})
        else:
            say(f"{path}: makespan {drawing.summary(times)}")
            say(f"  critical path: {' → '.join(times.critical_path)}")
        return True

    raise typer.Exit(each_input(plans, one))
