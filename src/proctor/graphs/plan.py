"""This module defines the plan format, which is a hierarchy of tasks with dependencies among them."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from proctor.core.errors import InputError
from proctor.graphs.effects import Effect
from proctor.graphs.keys import objection_to
from proctor.runs.atomic import check_new, write_atomically
from proctor.runs.io.yaml_json import read_document
from proctor.runs.recipes import validate

FORMAT = 2
"""Only a plan with a condition, a loop or a question is written as 2, as a reader of 1 would run it
anyway."""
MAX_TASKS = 1000
MAX_DEPTH = 5
_ALWAYS_WRITTEN = {"id", "title", "tool", "parent", "depends_on", "seconds"}
_NODE_LINK = {"directed", "multigraph", "graph", "nodes", "edges", "links", "source", "target"}


class _Record(BaseModel):
    """A record's keys match in any letter case. Unknown keys are kept, unless they seem meant to act."""

    model_config = ConfigDict(extra="allow", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        known = {name.replace("_", ""): name for name in cls.model_fields}
        own: dict[Any, Any] = {}
        for key, value in given.items():
            name = known.get(re.sub(r"[-_ ]", "", str(key).lower()), key)
            if name in own:
                raise ValueError(f"has the key '{name}' twice, in different spellings")
            own[name] = value
        # What Proctor once stored always opens. `checking` still keeps it from running.
        if not cls._is_stored(own) and (objections := key_objections(cls, own)):
            raise ValueError("; it also ".join(objections))
        return {key: value for key, value in own.items() if value is not None or key not in cls.model_fields}

    @classmethod
    def _is_stored(cls, record: Mapping[Any, Any]) -> bool:
        """Tell whether a task or a plan has every key that `record` writes."""
        if "tasks" not in cls.model_fields:
            return record.keys() >= _ALWAYS_WRITTEN
        tasks = record.get("tasks")
        return (
            record.keys() >= {"version", "request"}
            and isinstance(tasks, list)
            and all(isinstance(task, Mapping) and task.keys() >= _ALWAYS_WRITTEN for task in tasks)
        )


class PlanTask(_Record):
    """A task is in the group `parent` and waits for `depends_on`. A task with children is a group.

    A group does no work. To depend on one is to wait for all of it, and its tasks wait for what it depends
    on.
    """

    id: str = Field(min_length=1)
    title: str = ""
    tool: str | None = None
    parent: str | None = None
    depends_on: tuple[str, ...] = ()
    seconds: float | None = Field(default=None, ge=0, le=1e12)
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    confidence: float | None = Field(default=None, ge=0, le=1)
    timeout: float | None = Field(default=None, gt=0)
    retries: int | None = Field(default=None, ge=0, le=100)
    fallbacks: tuple[str, ...] = ()
    """These tools are tried in turn, with the same arguments, when the task's own has failed."""
    idempotent: bool = False
    """This is True if making the call twice does no more than making it once."""
    when: JsonValue = None
    """The task is done only if this condition on earlier results holds."""
    for_each: JsonValue = None
    """The tool is called for each item of this list, which its arguments name as `${item}`."""

    @field_validator("depends_on", "fallbacks", mode="before")
    @classmethod
    def _one_or_many(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | int) and given != "" else given or ()

    @field_validator("tool", "parent", mode="before")
    @classmethod
    def _blank_is_none(cls, given: Any) -> Any:
        return None if given == "" else given

    @property
    def label(self) -> str:
        return " ".join((self.title or self.tool or self.id).split())

    def record(self) -> dict[str, Any]:
        usual = self.model_dump(mode="json", include=_ALWAYS_WRITTEN)
        return usual | self.model_dump(mode="json", exclude_defaults=True)


class Plan(_Record):
    """A plan is a set of tasks for a request. Creating one checks its format, but not its dependencies."""

    version: int = 1
    request: str = ""
    planner: str | None = None
    """This names what made the plan. If it is set, each tool that may write needs approval."""
    tool_effects: dict[str, Effect] = Field(default_factory=dict)
    """This maps a tool's name to its known effect."""
    questions: tuple[str, ...] = ()
    """These must be settled, and taken out of the plan, before it can run."""
    confidence: JsonValue = None
    """This is the planner's estimate, from 0 to 1, that the calls are all right."""
    tasks: tuple[PlanTask, ...]

    @model_validator(mode="before")
    @classmethod
    def _within_limits(cls, given: Any) -> Any:
        if (
            isinstance(given, Mapping)
            and isinstance(version := given.get("version"), int)
            and version > FORMAT
        ):
            raise ValueError(f"has format {version}, and this Proctor reads up to {FORMAT}; upgrade it")
        if (
            isinstance(given, Mapping)
            and isinstance(tasks := given.get("tasks"), list)
            and len(tasks) > MAX_TASKS
        ):
            raise ValueError(f"has {len(tasks):,} tasks, and the limit is {MAX_TASKS:,}")
        return given

    @classmethod
    def of(cls, content: Any, source: str = "the plan") -> Self:
        """Make a plan from its record, a bare list of tasks, or networkx's node-link form."""
        if content is None:
            raise InputError(f"{source}: is empty")
        if isinstance(content, Mapping) and "nodes" in content and "tasks" not in content:
            content = _from_node_link(content, source)
        return validate(cls, {"tasks": content} if isinstance(content, list) else content, source)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """Read a plan from a JSON or YAML file."""
        return cls.of(read_document(Path(path), as_typed=True), str(path))

    def write(self, path: str | Path) -> None:
        """Write the plan as JSON. A file that exists is never replaced."""
        check_new(Path(path), (".json",))
        write_atomically(Path(path), json.dumps(self.record(), indent=1, ensure_ascii=False) + "\n")

    def record(self) -> dict[str, Any]:
        unset = {name for name in ("planner", "tool_effects", "questions") if not getattr(self, name)}
        unset |= {"confidence"} if self.confidence is None else set()
        own = self.model_dump(mode="json", exclude={"tasks", *unset})
        if self.questions or any(task.when is not None or task.for_each is not None for task in self.tasks):
            own["version"] = FORMAT
        return own | {"tasks": [task.record() for task in self.tasks]}

    def confirmed(self) -> Self:
        """Return the plan without its questions, for someone who has read them and wants it run as it is."""
        return self.model_copy(update={"questions": ()})

    @cached_property
    def by_id(self) -> Mapping[str, PlanTask]:
        return {task.id: task for task in self.tasks}

    @cached_property
    def children(self) -> Mapping[str | None, list[PlanTask]]:
        """Map each group's id to its tasks, and None to the tasks that are in no group."""
        children: dict[str | None, list[PlanTask]] = {None: []}
        for task in self.tasks:
            children.setdefault(task.parent, []).append(task)
        return children

    @cached_property
    def leaves(self) -> list[PlanTask]:
        """Return the tasks that do the work, which are those that are not groups."""
        return [task for task in self.tasks if task.id not in self.children]


def key_objections(kind: type[BaseModel], keys: Iterable[Any]) -> list[str]:
    """Say what is wrong with each key of a plan or a task that would be ignored against its author's wish."""
    others = [str(key) for key in keys if key not in kind.model_fields]
    return list(filter(None, (objection_to(key, kind.model_fields, PlanTask.model_fields) for key in others)))


def read_plans(path: Path) -> list[Plan]:
    """Read one plan, a list of plans, or JSON lines. A request with no tasks becomes an empty plan."""
    content = read_document(path, as_typed=True)
    listed = isinstance(content, list) and not any(
        isinstance(each, Mapping) and "id" in each and not {"request", "tasks"} & each.keys()
        for each in content
    )
    plans = []
    for number, each in enumerate(content if listed else [content], start=1):
        each = {"request": each} if isinstance(each, str) else each
        bare = isinstance(each, Mapping) and [str(key).lower() for key in each] == ["request"]
        plans.append(Plan.of({**each, "tasks": []} if bare else each, f"{path}, plan {number}"))
    return plans


def _from_node_link(content: Mapping[str, Any], source: str) -> dict[str, Any]:
    try:
        tasks = {str(node["id"]): dict(node) for node in content["nodes"]}
        edges = [*content.get("edges", ()), *content.get("links", ())]
        for task in tasks.values():
            task["depends_on"] = list(PlanTask._one_or_many(task.get("depends_on")))
        for edge in edges:
            tasks[str(edge["target"])]["depends_on"].append(edge["source"])
        others = {key for each in (content, *edges) for key in each} - _NODE_LINK
        if objections := key_objections(Plan, sorted(others, key=str)):
            raise InputError(f"{source}: {objections[0]}")
        if len(tasks) < len(content["nodes"]) or content.get("directed") is False:
            raise InputError(
                f"{source}: a node-link graph must be directed, with a different id for each node"
            )
        return {**content.get("graph", {}), "tasks": list(tasks.values())}
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{source}: not a node-link graph: an id, source or target is missing ({error})"
        ) from None
