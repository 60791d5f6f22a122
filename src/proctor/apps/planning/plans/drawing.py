"""This module draws a plan as a tree, Mermaid, DOT, node-link JSON or a Gantt chart, with titles escaped."""

import io
import json
import re
from collections.abc import Callable, Iterator, Mapping

from proctor.apps.planning.plans.scheduling import Schedule
from proctor.extend.plans import Plan, PlanTask

_UNITS = (("days", 86400), ("h", 3600), ("min", 60), ("s", 1))
_MOST_LABELS = 80


def duration(seconds: float) -> str:
    unit, size = _unit(seconds)
    return f"{seconds / size:.4g} {unit}"


def summary(times: Schedule) -> str:
    workers = (
        "unlimited workers" if times.workers is None else f"{times.workers} worker{'s' * (times.workers > 1)}"
    )
    doubt = "" if times.optimal else " (the best found)"
    load = f"{duration(times.work)} of work, {times.parallelism:.3g} at a time"
    return f"{duration(times.makespan)}{doubt} with {workers}; {load}"


def tree(plan: Plan, times: Schedule) -> str:
    def lines(parent: str | None, indent: str) -> Iterator[str]:
        for task in (tasks := plan.children.get(parent, [])):
            details = [f"[{task.tool}]"] * bool(task.tool and task.title)
            details += [] if task.seconds is None or task.id in plan.children else [duration(task.seconds)]
            details += [] if task.confidence is None else [f"{task.confidence:.0%}"]
            details += [f"after {', '.join(task.depends_on)}"] * bool(task.depends_on)
            last = task is tasks[-1]
            yield "  ".join([f"{indent}{'└' if last else '├'}─ {task.id}: {task.label}", *details])
            inner = indent + ("   " if last else "│  ")
            notes = {"for each": task.for_each, "when": task.when, **task.arguments}
            yield from (
                f"{inner}  {name}: {json.dumps(each, ensure_ascii=False):.200}"
                for name, each in notes.items()
                if each is not None
            )
            yield from lines(task.id, inner)

    path = f"Critical path: {' → '.join(times.critical_path)}"
    questions = [f"Question: {' '.join(each.split())}" for each in plan.questions]
    heading = " ".join(plan.request.split()) or "Plan"
    return (
        "\n".join([heading, *lines(None, ""), *([path, summary(times)] if plan.tasks else ()), *questions])
        + "\n"
    )


def mermaid(plan: Plan, times: Schedule) -> str:
    names = _names(plan)

    def lines(parent: str | None, indent: str) -> Iterator[str]:
        for task in plan.children[parent]:
            text = re.sub(r"[^\w .,/'()-]", lambda match: f"#{ord(match[0])};", _caption(task))
            if task.id in plan.children:
                yield from [
                    f'{indent}subgraph {names[task.id]}["{text}"]',
                    *lines(task.id, indent + "  "),
                    f"{indent}end",
                ]
            else:
                yield f'{indent}{names[task.id]}["{text}"]'

    edges = [f"  {names[each]} --> {names[task.id]}" for task in plan.tasks for each in task.depends_on]
    bold = [f"  style {names[each]} stroke-width:3px" for each in times.critical_path]
    return "\n".join(["flowchart LR", *lines(None, "  "), *edges, *bold]) + "\n"


def dot(plan: Plan, times: Schedule) -> str:
    names = _names(plan)

    def lines(parent: str | None, indent: str) -> Iterator[str]:
        for task in plan.children[parent]:
            text = re.sub(r'["\\]', r"\\\g<0>", _caption(task)).replace("&", "&amp;")
            if task.id in plan.children:
                yield f'{indent}subgraph cluster_{names[task.id]} {{\n{indent}  label="{text}";'
                yield from [*lines(task.id, indent + "  "), f"{indent}}}"]
            else:
                bold = ", penwidth=3" * (task.id in times.critical_path)
                yield f'{indent}{names[task.id]} [label="{text}"{bold}];'

    def leaf(name: str, place: int) -> str:
        """Return a leaf of a group, since DOT joins only nodes. The edge is clipped at the group's frame."""
        return leaf(plan.children[name][place].id, place) if name in plan.children else names[name]

    def edge(earlier: str, later: str) -> str:
        ends = [
            f"{end}=cluster_{names[each]}"
            for end, each in (("ltail", earlier), ("lhead", later))
            if each in plan.children
        ]
        return f"  {leaf(earlier, -1)} -> {leaf(later, 0)} [{', '.join(ends)}];".replace(" []", "")

    edges = [edge(each, task.id) for task in plan.tasks for each in task.depends_on]
    return "\n".join(
        ["digraph {", "  rankdir=LR; compound=true; node [shape=box];", *lines(None, "  "), *edges, "}\n"]
    )


def node_link(plan: Plan, times: Schedule) -> str:
    """Write a plan as JSON that both `networkx.node_link_graph` and `Plan.read` can read."""
    record = plan.record()
    nodes = [
        {key: value for key, value in task.items() if key != "depends_on"} for task in record.pop("tasks")
    ]
    edges = [{"source": each, "target": task.id} for task in plan.tasks for each in task.depends_on]
    graph = {"directed": True, "multigraph": False, "graph": record, "nodes": nodes, "edges": edges}
    return json.dumps(graph, ensure_ascii=False) + "\n"


TEXTS: Mapping[str, Callable[[Plan, Schedule], str]] = {
    "tree": tree,
    "mermaid": mermaid,
    "dot": dot,
    "json": node_link,
}


def gantt(plan: Plan, times: Schedule, kind: str) -> bytes:
    """Return a Gantt chart as the bytes of a file, whose `kind` is png, svg or pdf."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    from proctor.extend import BLUE, ORANGE, STYLE

    tasks = sorted(plan.leaves, key=lambda task: times.slots[task.id].start)
    unit, size = _unit(times.makespan)
    slots = [times.slots[task.id] for task in tasks]
    critical = set(times.critical_path)
    with rc_context(STYLE):
        figure = Figure(figsize=(9, 1.2 + 0.25 * min(len(tasks), _MOST_LABELS)), layout="constrained")
        axes = figure.subplots()
        axes.barh(
            range(len(tasks)),
            [(slot.end - slot.start) / size for slot in slots],
            left=[slot.start / size for slot in slots],
            color=[ORANGE if task.id in critical else BLUE for task in tasks],
        )
        labels = [f"{task.id}: {task.label}"[:48] for task in tasks if len(tasks) <= _MOST_LABELS]
        axes.set_yticks(range(len(labels)), labels)
        axes.set(ylim=(max(1, len(tasks)) - 0.4, -0.6), xlabel=f"{unit} (the critical path is orange)")
        axes.set_title(summary(times), loc="left", fontsize=10)
        axes.grid(axis="x", alpha=0.3)
        figure.savefig(buffer := io.BytesIO(), format=kind, dpi=130)
    return buffer.getvalue()


def _unit(seconds: float) -> tuple[str, int]:
    return next((unit for unit in _UNITS if seconds >= 2 * unit[1]), _UNITS[-1])


def _names(plan: Plan) -> dict[str, str]:
    return {task.id: f"t{place}" for place, task in enumerate(plan.tasks)}


def _caption(task: PlanTask) -> str:
    return " ".join(f"{task.label} ({task.tool})".split()) if task.tool and task.title else task.label
