"""This module reads BFCL, Seal-Tools and NESTFUL as cases, and splits them so that no function is shared."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import networkx as nx

from proctor.apps.planning.call_training.cases import Case, ResultOf, RightCall
from proctor.apps.planning.call_training.described_cases import described
from proctor.apps.planning.call_training.multiplied_cases import multiplied
from proctor.apps.planning.language.clauses import stems
from proctor.apps.planning.language.segments import segments
from proctor.apps.planning.tools.catalogue import Tool, catalogue
from proctor.apps.planning.training.public_datasets import nestful_tools, read_set, seal_tools
from proctor.extend import Split, digest, generator

BFCL = ("simple_python", "multiple", "parallel", "irrelevance", "live_simple")
LEVELS = (*BFCL, "mismatched", "withheld", "multiplied", "described", "seal", "nestful")
Splits = dict[Split, list[Case]]
_TWENTIETHS: tuple[Split, ...] = (*("train",) * 9, *("validation",) * 3, *("exam",) * 8)
_DISTRACTORS = 6
_MOST_NESTED = 3
_VERBS = frozenset(stems("get calculate calc find compute retrieve fetch"))


def read(data: Path) -> dict[str, Splits]:
    """Read each level. `mismatched` holds hard negatives: BFCL's requests with only their nearest wrong
    tool. In `withheld`, a request's own tool is taken from among its neighbours."""
    found, held_out = _bfcl(data)
    found["mismatched"] = {split: _mismatched(found, split) for split in found["multiple"]}
    for level, cases in (("seal", _seal(data)), ("nestful", _nestful(data))):
        found[level] = {"train": [], "validation": [], "exam": []}
        for case, split in cases:
            if not held_out.intersection(_function(call.tool) for call in case.calls):
                found[level][split].append(case)
    found |= {"multiplied": {}, "described": {}, "withheld": {}}
    for split in found["seal"]:
        single = [each for level in ("simple_python", "live_simple", "seal") for each in found[level][split]]
        found["multiplied"][split] = multiplied([*single, *found["multiple"][split]])
        found["described"][split] = described([*single, *found["parallel"][split]])
        found["withheld"][split] = _withheld([*found["multiple"][split], *found["seal"][split]])
    # A request that is all negation has no decision to learn from.
    return {
        level: {
            split: [each for each in own if split == "exam" or _is_asking(each)]
            for split, own in splits.items()
        }
        for level, splits in found.items()
    }


def _is_asking(case: Case) -> bool:
    return any(each.mood != "negation" for each in segments(case.request))


def _function(name: str) -> str:
    """Name a function so that `math.factorial` and `get_math_factorial` count as one."""
    return " ".join(sorted(set(stems(name)) - _VERBS)) or name


def _bfcl(data: Path) -> tuple[dict[str, Splits], set[str]]:
    """Cases that share a right function or a request stay together. Also return the exam's functions."""
    cases = [(level, case) for level in BFCL for case in _bfcl_set(data, level)]
    graph = nx.Graph()
    for _, case in cases:
        names = [call.tool for call in case.calls] or list(case.tools)
        graph.add_edges_from((case.request.lower(), _function(name)) for name in names)
    split_of = {
        node: _TWENTIETHS[digest(min(group)) % len(_TWENTIETHS)]
        for group in nx.connected_components(graph)
        for node in group
    }
    held_out = {node for node, split in split_of.items() if split == "exam"}
    found: dict[str, Splits] = {level: {"train": [], "validation": [], "exam": []} for level in BFCL}
    for level, case in cases:
        if (split := split_of[case.request.lower()]) != "exam":
            tools = {name: tool for name, tool in case.tools.items() if _function(name) not in held_out}
            case = Case(case.request, tools, case.calls)
        found[level][split].append(case)
    return found, held_out


def _bfcl_set(data: Path, level: str) -> Iterator[Case]:
    path = data / f"bfcl_{level}_answers.jsonl.gz"
    answers = {each["id"]: each["ground_truth"] for each in read_set(path)} if level != "irrelevance" else {}
    for case in read_set(data / f"bfcl_{level}.jsonl.gz"):
        tools = catalogue(case["function"], checked=False)
        calls = [
            RightCall(name, dict(_accepted(arguments, {each.key for each in tools[name].parameters})))
            for call in answers.get(case["id"], ())
            for name, arguments in call.items()
        ]
        yield Case(case["question"][0][-1]["content"], tools, calls)


def _accepted(
    arguments: Mapping[str, Any], keys: set[str], prefix: str = ""
) -> Iterator[tuple[str, list[Any]]]:
    for name, values in arguments.items():
        values = values if isinstance(values, list) else [values]
        inner = next((each for each in values if isinstance(each, dict)), None)
        if inner and any(key.startswith(f"{prefix}{name}.") for key in keys):
            yield from _accepted(inner, keys, f"{prefix}{name}.")
        else:
            yield prefix + name, [None if each == "" else each for each in values]


def _mismatched(found: Mapping[str, Splits], split: Split) -> list[Case]:
    """Pair a request with a tool of another function, one that shares a few of its words but not most."""
    cases = [case for level in ("simple_python", "parallel") for case in found[level][split]]
    tools = {tool.name: tool for case in cases for tool in case.tools.values()}
    words = {name: set(stems(f"{name} {tool.description}")) - _VERBS for name, tool in tools.items()}
    made = []
    for case in cases[::2]:
        right = case.calls[0].tool
        named = set(_function(right).split())
        others = [
            name
            for name in tools
            if len(words[name] & words[right]) < 0.3 * len(words[name] | words[right])
            and len(named & set(_function(name).split())) < 0.5 * len(named)
        ]
        if others:
            nearest = max(
                others, key=lambda name: len(words[name] & set(stems(case.request))) / len(words[name]) ** 0.5
            )
            made.append(Case(case.request, {nearest: tools[nearest]}, []))
    return made


def _withheld(cases: Sequence[Case]) -> list[Case]:
    """Remove the tool that a request needs, and any other whose name says much the same."""
    made = []
    for case in (each for each in cases if len(each.calls) == 1):
        named = set(_function(case.calls[0].tool).split())
        others = {
            name: tool
            for name, tool in case.tools.items()
            if len(named & set(_function(name).split())) <= 0.5 * len(named)
        }
        made += [Case(case.request, others, [])] * bool(others)
    return made


def _seal(data: Path) -> Iterator[tuple[Case, Split]]:
    """Offer each request its own tools among others of their fields. A tenth of the fields is for
    validation."""
    specs = {spec["api_name"]: spec for spec in read_set(data / "seal_tool.jsonl.gz")}
    cases = [*read_set(data / "seal_dev.jsonl.gz"), *read_set(data / "seal_test_in_domain.jsonl.gz")]

    def split_of(name: str) -> Split:
        return "validation" if digest(specs[name]["field"].partition("/")[0]) % 10 == 0 else "train"

    cases = [
        case
        for case in cases
        if len({split_of(call["api"]) for call in case["calling"]}) == 1 or digest(case["id"]) % 2
    ]
    used = sorted({call["api"] for case in cases for call in case["calling"]})
    tools = seal_tools([specs[name] for name in used])
    fields: dict[str, list[str]] = {}
    for name in used:
        fields.setdefault(specs[name]["field"].partition("/")[0], []).append(name)
    for case in cases:
        names = [call["api"] for call in case["calling"]]
        made = {
            label: ResultOf(call["api"], name)
            for call in case["calling"]
            for label, name in zip(call["responses"], specs[call["api"]]["responses"], strict=False)
        }
        calls = [
            RightCall(
                call["api"],
                {
                    key: [made[str(value)]] if str(value) in made else _spellings(value)
                    for key, value in call["parameters"].items()
                },
            )
            for call in case["calling"]
        ]
        near = [each for name in names for each in fields[specs[name]["field"].partition("/")[0]]]
        others = generator("distractors", case["id"]).choice(near, _DISTRACTORS).tolist()
        split: Split = "validation" if "validation" in map(split_of, names) else "train"
        yield Case(case["query"], {name: tools[name] for name in sorted({*names, *others})}, calls), split


def _nestful(data: Path) -> Iterator[tuple[Case, Split]]:
    """The SGD part is for validation. Spotify is the exam's API, so its scraper's tools are left out."""
    for part in ("exec", "glaive", "sgd"):
        tools = {
            name: tool for name, tool in nestful_tools(data, part).items() if "spotify" not in name.lower()
        }
        for case in read_set(data / f"nestful_{part}_data.json.gz"):
            listed = [call for call in case["output"] if call["name"] != "var_result"]
            if len(listed) <= _MOST_NESTED and all(call["name"] in tools for call in listed):
                calls = [_nestful_call(call, listed, tools[call["name"]]) for call in listed]
                yield Case(case["input"], tools, calls), "validation" if part == "sgd" else "train"


def _nestful_call(call: Mapping[str, Any], listed: Sequence[Mapping[str, Any]], tool: Tool) -> RightCall:
    labelled = {each.get("label"): each["name"] for each in listed}
    arguments: dict[str, list[Any]] = {}
    for key, value in call["arguments"].items():
        used = re.search(r"\$(var\d+)(?:\.([^$]+))?\$", json.dumps(value))
        if used and used[1] in labelled:
            arguments[key] = [ResultOf(labelled[used[1]], used[2] and used[2].rpartition(".")[2])]
        else:
            arguments[key] = _spellings(value)
    return RightCall(tool.name, arguments)


def _spellings(value: Any) -> list[Any]:
    """These sets give numbers as text and text as numbers, whatever the schema says, so both count as
    right."""
    text = str(value)
    return [value, text, *([float(text)] if re.fullmatch(r"-?\d+(\.\d+)?", text) else [])]
