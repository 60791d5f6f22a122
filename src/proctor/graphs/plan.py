"""The plan format: a hierarchy of tasks, with an order among them."""

import json
import re
from collections.abc import Mapping
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from proctor.core.errors import InputError
from proctor.runs.documents import read_document
from proctor.runs.files import check_new, write_atomically
from proctor.runs.recipes import validate

FORMAT, MAX_TASKS, MAX_DEPTH = 1, 1000, 5
_MISTAKEN = {"dependencies": "depends_on", "deps": "depends_on", "needs": "depends_on", "after": "depends_on"}
_MISTAKEN |= {"duration": "seconds", "args": "arguments"}


class _Record(BaseModel):
    """Keys match whatever their case. Others are kept, unless they look like a slip for one of these."""

    model_config = ConfigDict(extra="allow", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        known = {name.replace("_", ""): name for name in cls.model_fields}
        own = {known.get(re.sub(r"[-_ ]", "", str(key).lower()), key): value for key, value in given.items()}
        for key in own.keys() - cls.model_fields.keys():
            close = [
                _MISTAKEN.get(str(key).lower()),
                *get_close_matches(str(key).lower(), cls.model_fields, 1, 0.8),
            ]
            if meant := next((each for each in close if each in cls.model_fields and each not in own), None):
                raise ValueError(f"has the key '{key}'; did you mean '{meant}'?")
        return {key: value for key, value in own.items() if value is not None or key not in cls.model_fields}


class PlanTask(_Record):
    """`parent` is containment and `depends_on` is order. A task with children is a group, and does no work.

    To depend on a group is to wait for all of it, and a group's tasks wait for what it depends on.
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
    """Tools to try in turn, with the same arguments, when the task's own has failed."""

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
        usual = self.model_dump(
            mode="json", include={"id", "title", "tool", "parent", "depends_on", "seconds"}
        )
        return usual | self.model_dump(mode="json", exclude_defaults=True)


class Plan(_Record):
    """It may be unsound: `proctor.graphs.checking` says."""

    version: int = FORMAT
    request: str = ""
    planner: str | None = None
    """What made it."""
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
        """From a plan's record, a bare list of tasks, or networkx's node-link form."""
        if isinstance(content, Mapping) and "nodes" in content and "tasks" not in content:
            content = _from_node_link(content, source)
        return validate(cls, {"tasks": content} if isinstance(content, list) else content, source)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        """From JSON or YAML."""
        return cls.of(read_document(Path(path)), str(path))

    def write(self, path: str | Path) -> None:
        """As JSON. A file that exists is never replaced."""
        check_new(Path(path), (".json",))
        write_atomically(Path(path), json.dumps(self.record(), indent=1, ensure_ascii=False) + "\n")

    def record(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"tasks"} if self.planner else {"tasks", "planner"}) | {
            "tasks": [task.record() for task in self.tasks]
        }

    @cached_property
    def by_id(self) -> Mapping[str, PlanTask]:
        return {task.id: task for task in self.tasks}

    @cached_property
    def children(self) -> Mapping[str | None, list[PlanTask]]:
        """Of each group, and under None those of no group."""
        children: dict[str | None, list[PlanTask]] = {None: []}
        for task in self.tasks:
            children.setdefault(task.parent, []).append(task)
        return children

    @cached_property
    def leaves(self) -> list[PlanTask]:
        """The tasks that do the work."""
        return [task for task in self.tasks if task.id not in self.children]


def read_plans(path: Path) -> list[Plan]:
    """One plan, a list of them, or JSON lines. A request as bare text, or with no tasks, is an empty plan."""
    content = read_document(path)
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
        tasks = {str(node["id"]): {**node, "depends_on": []} for node in content["nodes"]}
        for edge in content.get("edges", content.get("links", ())):
            tasks[str(edge["target"])]["depends_on"].append(edge["source"])
        if len(tasks) < len(content["nodes"]) or content.get("directed") is False:
            raise InputError(
                f"{source}: a node-link graph must be directed, with a different id for each node"
            )
        return {**content.get("graph", {}), "tasks": list(tasks.values())}
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{source}: not a node-link graph: an id, source or target is missing ({error})"
        ) from None
