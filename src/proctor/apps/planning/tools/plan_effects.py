"""This module copies what a catalogue says of its tools' effects into a plan, so that it is saved with it."""

from collections.abc import Mapping

from proctor.apps.planning.tools.catalogue import Tool
from proctor.extend.plans import Plan, most_cautious


def with_effects(plan: Plan, tools: Mapping[str, Tool]) -> Plan:
    marks = dict(plan.tool_effects)
    for name in (name for task in plan.leaves for name in (task.tool or "", *task.fallbacks)):
        if name in tools and (effect := most_cautious(marks.get(name), tools[name].effect)):
            marks[name] = effect
    return plan.model_copy(update={"tool_effects": marks})
