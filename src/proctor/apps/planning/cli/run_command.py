"""This module defines `proctor plan run`."""

import json
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AsyncExitStack, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from proctor import InputError
from proctor.apps.planning.cli.planner_commands import Functions, LLMAddress, LLMModel, Servers, llm_client
from proctor.extend import AsJson, did_you_mean, import_named, note, pairs, say, say_json

if TYPE_CHECKING:
    from proctor.extend.plans import Plan, PlanTask, RunReport, Signature, TaskReport

OnePlan = Annotated[Path, typer.Argument(metavar="PLAN", help="A JSON or YAML file.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Tasks at a time. [default: unlimited]")]


def run(
    plan: OnePlan,
    bind: Functions = None,
    mcp: Servers = None,
    openapi: Annotated[
        Path | None, typer.Option(help="An OpenAPI document, whose operations are called.")
    ] = None,
    base_url: Annotated[str | None, typer.Option(help="[default: the OpenAPI document's server]")] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(metavar="SCHEME=VARIABLE", help="The variable that holds an API's key."),
    ] = None,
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
    confirm: Annotated[bool, typer.Option("--confirm", help="Answer yes to the plan's questions.")] = False,
    llm_url: LLMAddress = None,
    llm_model: LLMModel = None,
    rerun: Annotated[
        list[str] | None,
        typer.Option(metavar="TASK", help="Run it again, though the journal says that it may have run."),
    ] = None,
    same_tools: Annotated[
        bool, typer.Option("--same-tools", help="Keep the journal's results, though the tools have changed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a plan on functions, MCP servers or an HTTP API, each task as soon as it can start."""
    import asyncio

    from proctor.apps.planning.plans.feedback import append, outcome_of
    from proctor.extend.plans import Plan, bindings_of, refuse_any, run_plan, unrunnable

    limits = dict(_assignments("--limit", limit))
    if not all(isinstance(each, int) for each in limits.values()):
        raise InputError("--limit: write it as TOOL=N, such as search=2")
    if not (bind or mcp or openapi):
        raise InputError("give the tools with --bind, --mcp or --openapi")
    loaded = Plan.read(plan)

    async def connected_run() -> "RunReport":
        async with AsyncExitStack() as stack:
            tools = await _tools(
                stack, bind, mcp, openapi, base_url, pairs("--key", key, "it as SCHEME=VARIABLE")
            )
            bound = bindings_of(tools)
            signatures = {name: each.signature for name, each in bound.items()}
            ready = _with_values(loaded, dict(_assignments("--arg", arg)), signatures)
            ready = ready.confirmed() if confirm else ready
            refuse_any(unrunnable(ready, bound), str(plan))
            options: dict[str, Any] = {
                "workers": workers,
                "limits": limits,
                "timeout": timeout,
                "retries": retries,
                "approve": _approver(yes, asking=bool(ready.planner or llm_url)),
                "rerun": rerun or (),
                "same_tools": same_tools,
                "journal": journal,
                "on_task": lambda each: note(_progress(each)),
            }
            options |= {"replan": import_named(replan, "the replanner")} if replan else {}
            if llm_url:
                from proctor.apps.planning.planner import HTDAGPlanner

                return await HTDAGPlanner(llm_client(llm_url), tools=tools, llm_model=llm_model).run(
                    ready, tools, **options
                )
            return await run_plan(ready, tools, **options, schemas=_schemas(tools, ready))

    # What the user's code prints must not get among the results.
    with redirect_stdout(sys.stderr):
        try:
            report = asyncio.run(connected_run())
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


async def _tools(
    stack: AsyncExitStack,
    bind: str | None,
    mcp: Path | None,
    openapi: Path | None,
    base_url: str | None,
    keys: Mapping[str, str],
) -> dict[str, Any]:
    from proctor.apps.planning import mcp_tools, openapi_tools
    from proctor.extend.plans import bindings_of

    sources = (
        [{name: each.call for name, each in bindings_of(import_named(bind, "the tools")).items()}]
        if bind
        else []
    )
    sources += [openapi_tools(openapi, base_url, keys)] if openapi else []
    sources += [await stack.enter_async_context(mcp_tools(mcp))] if mcp else []
    found: dict[str, Any] = {}
    for source in sources:
        if shared := sorted(found.keys() & source.keys()):
            raise InputError(f"two of --bind, --openapi and --mcp have a tool called '{shared[0]}'")
        found |= source
    return found


def _schemas(tools: Mapping[str, Any], plan: "Plan") -> dict[str, Any]:
    """Return the schemas of the functions that a made plan calls, since its values were read from words."""
    from proctor.apps.planning.tools.catalogue import catalogue

    used = {task.tool: tools[task.tool] for task in plan.leaves if task.tool} if plan.planner else {}
    return {name: tool.schema for name, tool in catalogue(used, checked=False).items()} if used else {}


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


def _with_values(plan: "Plan", values: dict[str, Any], signatures: Mapping[str, "Signature"]) -> "Plan":
    """Put the values of --arg into a plan, and take out the questions that they answer."""
    from proctor.apps.planning.tools.argument_binding import is_missing_value

    def lacks(task: "PlanTask", name: str) -> bool:
        """Tell whether a task takes the caller's value, which also replaces what a planner chose."""
        if name in task.arguments:
            return bool(plan.planner)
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
            record["questions"] = [
                each for each in record.get("questions", ()) if not is_missing_value(each, task["id"], name)
            ]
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
