"""A real small language model on llama.cpp, with the planner's shortlist, schema and checks, and without
them."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from openai import OpenAI

from benchmarks.figures import Figure, interval
from benchmarks.planning_calls import is_right, task_of
from benchmarks.planning_office import planner_for
from proctor import InputError
from proctor.apps.planning import Plan
from proctor.apps.planning.call_training.cases import Case
from proctor.apps.planning.tools.catalogue import Tool
from proctor.exam.statistics import paired_difference
from tests.llama_server import llama_server

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
REQUESTS = 24
_TOKENS = 128
_TOOL_CALLING = """\
You can call functions. Choose the calls that answer the user, from these:
<tools>{tools}</tools>
Reply with the calls alone, in exactly this form:
<tool_call>[{{"name": "function_name", "arguments": {{"argument": "value"}}}}]</tool_call>"""


def small_model(data: Path) -> Iterator[Figure]:
    """All calls right, on the first exam requests of BFCL `multiple`."""
    rows = []
    with llama_server(MODEL, most_tokens=_TOKENS) as url:
        client = OpenAI(base_url=url, api_key="none")
        for case in task_of(data).listed("multiple", "exam")[:REQUESTS]:
            rows.append([_planned(client, case), _called_plainly(client, case)])
    ours, plain = np.array(rows, float).T
    lead = paired_difference(ours, plain)
    details = {"lead": [100 * (each or 0) for each in interval(lead)], "requests": len(rows), "model": MODEL}
    yield Figure(
        "small_llm_all_right",
        100 * ours.mean(),
        100 * plain.mean(),
        "ahead, clear of zero",
        (lead.low or 0) > 0,
        details,
    )


@mock.patch("proctor.apps.planning.llm.chat.MAX_TOKENS", _TOKENS)
def _planned(client: OpenAI, case: Case) -> bool:
    try:
        plan = planner_for(list(case.tools.values()), None, llm_client=client, llm_model="local").plan(
            case.request
        )
    except InputError:
        return False
    return not plan.questions and is_right(plan, case)


def _called_plainly(client: OpenAI, case: Case) -> bool:
    """The model's chat template has no place for tools, so they go in the prompt, in the form of SmolLM2's
    own function calling. Its reply is begun for it, and is read leniently, since otherwise it answers in
    prose.
    """
    listed = json.dumps(list(map(_function, case.tools.values())))
    opening = '<tool_call>[{"name": "'
    turns = [("system", _TOOL_CALLING.format(tools=listed)), ("user", case.request)]
    prompt = "".join(f"<|im_start|>{role}\n{text}<|im_end|>\n" for role, text in turns)
    reply = client.completions.create(
        model="local",
        prompt=f"{prompt}<|im_start|>assistant\n{opening}",
        max_tokens=_TOKENS,
        stop=["</tool_call>"],
    )
    text = opening + reply.choices[0].text
    calls = []
    for start in re.finditer(r'\{"name"', text):
        try:
            call = json.JSONDecoder().raw_decode(text, start.start())[0]
        except ValueError:
            continue
        arguments = call.get("arguments", call.get("parameters"))
        if (
            isinstance(arguments, dict)
            and str(call["name"]) in case.tools
            and (call["name"], arguments) not in calls
        ):
            calls.append((call["name"], arguments))
    tasks = [{"id": at, "tool": name, "arguments": arguments} for at, (name, arguments) in enumerate(calls)]
    return is_right(Plan.of(tasks), case)


def _function(tool: Tool) -> dict[str, Any]:
    properties = dict((tool.schema or {}).get("properties", {}))
    for name, each in properties.items():
        properties[name] = each | ({"type": each["type"][0]} if each.get("type") else {})
    parameters = {"type": "object", "properties": properties, "required": list(tool.signature.needs)}
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": parameters},
    }
