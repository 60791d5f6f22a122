"""This module reads the public sets of tools, requests and plans."""

import gzip
import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.tools.catalogue import Tool, catalogue
from proctor.apps.planning.training.env import Request
from proctor.apps.planning.training.synthetic_requests import generate
from proctor.apps.planning.training.synthetic_tools import services
from proctor.apps.planning.training.user_data import Splits, split_requests
from proctor.extend import generator, split_of

Source = Literal["agents", "services", "taskbench", "nestful", "seal", "ultratool"]
Corpus = dict[str, tuple[dict[str, Tool], Splits]]
"""A corpus maps each catalogue's name to its tools and its requests."""


def _agents(data: Path) -> Corpus:
    return {"agents": (tools := catalogue(None), split_requests("agents", dict(generate(tools, 1200))))}


def _services(data: Path) -> Corpus:
    made = {f"services-{number}": services(generator("services", number), 200) for number in range(6)}
    return {name: (tools, split_requests(name, answers)) for name, (tools, answers) in made.items()}


def _taskbench(data: Path) -> Corpus:
    def typed(kinds: list[str]) -> dict[str, str]:
        return {kind.lower() + "_2" * (kind in kinds[:at]): kind.lower() for at, kind in enumerate(kinds)}

    corpus = {}
    for name in ("multimedia", "huggingface"):
        listed = [
            {"name": node["id"], "description": node["desc"]}
            | {"inputs": typed(node["input-type"]), "outputs": typed(node["output-type"])}
            for node in read_set(data / f"taskbench_{name}_tools.json.gz")["nodes"]
        ]
        corpus[name] = (tools := catalogue(listed), split_requests(name, dict(generate(tools, 400))))
    return corpus


def nestful_tools(data: Path, part: str) -> dict[str, Tool]:
    listed = {}
    for spec in read_set(data / f"nestful_{part}_spec.json.gz"):
        keys = ("query_parameters", "path_parameters", "parameters", "arguments")
        inputs = {name: _optional(each) for key in keys for name, each in spec.get(key, {}).items()}
        own = {"description": spec["description"], "inputs": inputs, "outputs": spec["output_parameters"]}
        listed[spec["name"]] = {"name": spec["name"], **own}
    return catalogue(list(listed.values()), checked=False)


def _nestful(data: Path) -> Corpus:
    corpus = {}
    for part in ("exec", "glaive", "sgd"):
        answers = {}
        for case in read_set(data / f"nestful_{part}_data.json.gz"):
            calls = [call for call in case["output"] if call["name"] != "var_result"]
            used = [set(re.findall(r"\$(var\d+)", json.dumps(call["arguments"]))) for call in calls]
            after = [
                [at for at in range(step) if calls[at].get("label") in used[step]]
                for step in range(len(calls))
            ]
            answers[case["input"]] = Skeleton.of([call["name"] for call in calls], after)
        name = f"nestful-{part}"
        corpus[name] = (nestful_tools(data, part), split_requests(name, answers))
    return corpus


def _optional(parameter: Any) -> Any:
    if not isinstance(parameter, Mapping):
        return parameter
    allowed = parameter.get("allowed_values")
    return {"required": False, **parameter} | (
        {"enum": allowed} if isinstance(allowed, list) and allowed else {}
    )


def seal_tools(specs: Iterable[Mapping[str, Any]]) -> dict[str, Tool]:
    listed = {
        spec["api_name"]: {"name": spec["api_name"], "description": spec["api_description"]}
        | {"inputs": {"properties": spec["parameters"], "required": spec["required"]}}
        | {"outputs": {"properties": spec["responses"]}}
        for spec in specs
    }
    return catalogue(list(listed.values()), checked=False)


def _seal(data: Path) -> Corpus:
    answers = {}
    for case in [*read_set(data / "seal_dev.jsonl.gz"), *read_set(data / "seal_test_in_domain.jsonl.gz")]:
        calls = case["calling"]
        used = [set(re.findall(r"API_call_\d+", json.dumps(call["parameters"]))) for call in calls]
        after = [
            [at for at in range(step) if used[step] & set(calls[at]["responses"])]
            for step in range(len(calls))
        ]
        answers[case["query"]] = Skeleton.of([call["api"] for call in calls], after)
    return {"seal": (seal_tools(read_set(data / "seal_tool.jsonl.gz")), split_requests("seal", answers))}


def _ultratool(data: Path) -> Corpus:
    """Read UltraTool, evaluating on its published test set. `task_steps` leaks the tools, so it is unread."""
    nodes = read_set(data / "ultratool_tools.json.gz")["nodes"]
    tools = catalogue([{"name": node["id"], "description": node["desc"]} for node in nodes])
    examined = set(read_set(data / "ultratool_split.json.gz")["test_ids"]["chain"])
    cases = read_set(data / "ultratool.jsonl.gz")
    held_out = {case["user_request"] for case in cases if case["id"] in examined}
    splits: Splits = {"train": [], "validation": [], "exam": []}
    for case in cases:
        said = case["user_request"]
        request = Request(said, "ultratool", Skeleton.chain([node["task"] for node in case["task_nodes"]]))
        if case["id"] in examined:
            splits["exam"].append(request)
        elif said not in held_out:
            splits["validation" if split_of(said) == "validation" else "train"].append(request)
    return {"ultratool": (tools, splits)}


def read_set(path: Path) -> Any:
    with gzip.open(path) as file:
        return list(map(json.loads, file)) if ".jsonl" in path.suffixes else json.load(file)


READERS: Mapping[Source, Callable[[Path], Corpus]] = {
    "agents": _agents,
    "services": _services,
    "taskbench": _taskbench,
    "nestful": _nestful,
    "seal": _seal,
    "ultratool": _ultratool,
}
