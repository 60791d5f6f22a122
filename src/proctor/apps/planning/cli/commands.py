"""This module defines `proctor plan check`, `show`, `schedule` and `run`."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from proctor import InputError
from proctor.apps.planning.cli import planner_commands
from proctor.apps.planning.cli.planner_commands import ToolList
from proctor.extend import (
    AsJson,
    check_new,
    did_you_mean,
    each_input,
    import_named,
    note,
    pairs,
    say,
    say_json,
    write_atomically,
)

if TYPE_CHECKING:
    from proctor.extend.plans import Plan, PlanTask, Signature, TaskReport

app = typer.Typer(
    help="Make, check, show, schedule and run plans.", no_args_is_help=True, rich_markup_mode=None
)

OnePlan = Annotated[Path, typer.Argument(metavar="PLAN", help="A JSON or YAML file.")]
Plans = Annotated[list[Path], typer.Argument(metavar="PLAN...", help="JSON or YAML files.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Tasks at a time. [default: unlimited]")]
Form = Literal["tree", "mermaid", "dot", "json", "gantt"]
_FORMS = {".txt": "tree", ".mmd": "mermaid", ".dot": "dot", ".gv": "dot", ".json": "json"}
_FORMS |= dict.fromkeys((".png", ".svg", ".pdf"), "gantt")


for _command in (planner_commands.make, planner_commands.augment, planner_commands.feedback):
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


@app.command()
def run(
    plan: OnePlan,
    bind: Annotated[str, typer.Option(metavar="MODULE:TOOLS", help="A module, or a dict of callables.")],
    arg: Annotated[
        list[str] | None,
        typer.Option(metavar="[TASK.]NAME=VALUE", help="For one task, or for all that lack it."),
    ] = None,
    workers: Workers = None,
    limit: Annotated[
        list[str] | None, typer.Option(metavar="TOOL=N", help="Calls of one tool at a time.")
    ] = None,
    timeout: Annotated[float | None, typer.Option(min=0.001, help="Seconds for each attempt.")] = None,
    retries: Annotated[int, typer.Option(min=0, max=100)] = 0,
    journal: Annotated[
        Path | None, typer.Option(help="Keep results here, and redo none that it has.")
    ] = None,
    replan: Annotated[
        str | None, typer.Option(metavar="MODULE:FUNCTION", help="Asked when a task fails.")
    ] = None,
    feedback: Annotated[Path | None, typer.Option(help="A file of feedback to add the outcome to.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Approve every call of a made plan.")] = False,
    rerun: Annotated[
        list[str] | None,
        typer.Option(metavar="TASK", help="Run it again, though the journal says that it may have run."),
    ] = None,
    same_tools: Annotated[
        bool, typer.Option("--same-tools", help="Keep the journal's results, though the tools have changed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a plan on your own functions, each task as soon as it can start."""
    import asyncio

    from proctor.apps.planning.plans.feedback import append, outcome_of
    from proctor.extend.plans import Plan, bindings_of, refuse_any, run_plan, unrunnable

    limits = dict(_assignments("--limit", limit))
    if not all(isinstance(each, int) for each in limits.values()):
        raise InputError("--limit: write it as TOOL=N, such as search=2")
    # What the user's code prints must not get among the results.
    with redirect_stdout(sys.stderr):
        loaded = Plan.read(plan)
        tools = import_named(bind, "the tools")
        bound = bindings_of(tools)
        signatures = {name: each.signature for name, each in bound.items()}
        loaded = _supplied(loaded, dict(_assignments("--arg", arg)), signatures)
        refuse_any(unrunnable(loaded, bound), str(plan))
        options: dict[str, Any] = {
            "workers": workers,
            "limits": limits,
            "timeout": timeout,
            "retries": retries,
            "approve": _approver(yes, asking=bool(loaded.planner)),
            "rerun": rerun or (),
            "same_tools": same_tools,
        }
        options |= {"journal": journal, "replan": replan and import_named(replan, "the replanner")}
        try:
            report = asyncio.run(
                run_plan(loaded, tools, **options, on_task=lambda each: note(_progress(each)))
            )
        except KeyboardInterrupt:
            note("Interrupted." + " Run the same command to go on." * bool(journal))
            raise typer.Exit(130) from None
    for reason in report.rolled_back:
        note(f"warning: a new plan was rolled back {reason}")
    if as_json:
        tasks = [{**vars(each), "result": _shown(each.result)} for each in report.tasks.values()]
        status = "done" if report.succeeded else "failed"
        summary = {"plan": str(plan), "status": status, "seconds": report.seconds, "replans": report.replans}
        say_json(summary | {"tasks": tasks})
    else:
        for name, each in report.tasks.items():
            failure = f"{name}: {each.status}. {each.error or ''}".rstrip()
            say(f"{name}: {each.result!s:.2000}" if name in report.results else failure)
        say(f"{len(report.results)} of {len(report.tasks)} tasks done in {report.seconds:.2f} s")
    if feedback:
        append(feedback, outcome_of(loaded, report))
    raise typer.Exit(0 if report.succeeded else 1)


def _approver(yes: bool, *, asking: bool) -> "Callable[[PlanTask], bool] | None":
    """Return what approves calls, or None if nobody can be asked, so a plan that needs it is refused."""
    if yes:
        return lambda task: True
    return _confirmed if asking and sys.stdin is not None and sys.stdin.isatty() else None


def _confirmed(task: "PlanTask") -> bool:
    arguments = ", ".join(f"{name}={value!r:.500}" for name, value in task.arguments.items())
    note(f"Task {task.id} ({task.label}) may write: {task.tool}({arguments})\nRun it? [y/N]")
    # Python's own buffer has a lock, which a thread that waits here would hold against the exit.
    return os.read(sys.stdin.fileno(), 4096).strip().lower() in (b"y", b"yes")


def _number_as_typed(text: str) -> Any:
    number = json.loads(text)
    return number if str(number) == text else text


def _assignments(flag: str, given: list[str] | None) -> Iterator[tuple[str, Any]]:
    """Parse NAME=VALUE pairs. A value is JSON if it can be, but a number such as 1.10 stays text."""
    for name, text in pairs(flag, given, "it as NAME=VALUE").items():
        try:
            yield name, json.loads(text, parse_constant=str, parse_float=_number_as_typed)
        except ValueError:
            yield name, text


def _supplied(plan: "Plan", values: dict[str, Any], signatures: Mapping[str, "Signature"]) -> "Plan":
    from proctor.extend.plans import references

    def lacks(task: "PlanTask", name: str) -> bool:
        """Tell whether a task takes the caller's value, which also replaces a planner's look-up."""
        if name in task.arguments:
            return bool(plan.planner) and any(references(task.arguments[name], plan.by_id))
        signature = signatures.get(task.tool or "")
        return signature is not None and name in (*signature.needs, *signature.optional)

    record = plan.record()
    # A value for one task comes last, so that it wins.
    for key, value in sorted(values.items(), key=lambda pair: "." in pair[0]):
        owner, _, name = key.rpartition(".")
        if owner and owner not in plan.by_id:
            raise InputError(
                f"--arg {key}: the plan has no task '{owner}'; {did_you_mean(owner, plan.by_id)}"
            )
        consumers = [
            task
            for task in record["tasks"]
            if task["id"] == owner or (not owner and lacks(plan.by_id[task["id"]], name))
        ]
        if not consumers:
            raise InputError(f"--arg {key}: no task lacks '{name}'; write TASK.{name} to set it in one")
        for task in consumers:
            task["arguments"] = task.get("arguments", {}) | {name: value}
    return type(plan).of(record)


def _progress(report: "TaskReport") -> str:
    took = "" if report.end is None or report.start is None else f" in {report.end - report.start:.2f} s"
    return f"{report.id}: {report.status}{took}" + (f": {report.error}" if report.error else "")


def _shown(result: Any) -> Any:
    """Return a result as JSON data if possible, and otherwise as its repr."""
    try:
        return json.loads(json.dumps(result, allow_nan=False, default=str))
    except (TypeError, ValueError):
        return repr(result)
