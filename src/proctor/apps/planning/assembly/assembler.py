"""This module writes a draft as a plan: a task for each call, with references, dependencies and questions."""

import json
import re
from collections.abc import Mapping
from typing import Any

from proctor.apps.planning.assembly.doubts import conditions_on, doubts_of, quoted
from proctor.apps.planning.assembly.stated_conditions import Test, condition_for
from proctor.apps.planning.calls.expansion import calls_of
from proctor.apps.planning.calls.reading import Reading
from proctor.apps.planning.calls.steps import PICK, Draft, Source, Step
from proctor.apps.planning.language.clauses import title_of
from proctor.apps.planning.language.mentions import Mention
from proctor.apps.planning.tools.argument_binding import set_nested
from proctor.apps.planning.tools.json_schema import ITEM, Field
from proctor.apps.planning.tools.roles import handle_of, only_answers
from proctor.extend.plans import escaped

_EACH = re.compile(r"\b(each|every|all|them|those|these|both)\b", re.IGNORECASE)
_FIRST = re.compile(r"\b(first|top|best)\b", re.IGNORECASE)
_AT_ONCE = re.compile(r"\W*(and )?(meanwhile|at the same time|in parallel|separately)", re.IGNORECASE)


class Assembler:
    """An assembler holds the records of a draft's `tasks`, by step, and the `questions` that they raise.

    `order` maps each step to those that it waits for, where a step policy has chosen that already.
    """

    def __init__(
        self, reading: Reading, draft: Draft, order: Mapping[Step, list[Step]] | None = None
    ) -> None:
        self.reading = reading
        self.draft = draft
        self.questions = list(doubts_of(reading, draft))
        self.tasks: dict[Step, list[dict[str, Any]]] = {}
        tests = {step: self._tests(step) for step in list(draft.steps) if not only_answers(step.tool)}
        for step in draft.steps:
            waits = order[step] if order and step in order else self._waits(step)
            waits = [*waits, *(decider for decider, _ in tests.get(step, ()))]
            when = [
                {"value": f"${{{self.tasks[decider][0]['id']}.{path}}}", **test}
                for decider, (path, test) in tests.get(step, ())
            ]
            made = [task for arguments in calls_of(reading, step) for task in self._tasks_of(step, arguments)]
            first = 1 + sum(map(len, self.tasks.values()))
            for number, task in enumerate(made, start=first):
                earlier = [each["id"] for other in waits for each in self.tasks.get(other, ())]
                earlier += [str(number - 1)] * (number > first and self._is_in_turn(step))
                task["id"] = str(number)
                task["depends_on"] = sorted({*task["depends_on"], *earlier}, key=int)
                task["when"] = when[0] if len(when) == 1 else when or None
            self.tasks[step] = made

    def _is_in_turn(self, step: Step) -> bool:
        """Tell whether a step's calls keep their order, as in "close 4 and then close 8"."""
        used = {self.reading.segment_at(each.start) for each in step.mentions if not each.derived}
        later = [self.reading.segments[at] for at in sorted(used.intersection(step.scope))[1:]]
        return any(
            each.follows or not (only_answers(step.tool) or _AT_ONCE.match(each.text)) for each in later
        )

    def _tests(self, step: Step) -> list[tuple[Step, Test]]:
        sure, unsure = conditions_on(self.reading, step.segment)
        found = {at: condition_for(self.reading, self.draft, at, step) for at in sure}
        for at in [*unsure, *(at for at, test in found.items() if test is None)]:
            condition = quoted(self.reading.segments[at])
            self.questions.append(
                f"The plan does not check {condition}. Should {step.tool.name} be called now?"
            )
        return list(filter(None, found.values()))

    def _waits(self, step: Step) -> list[Step]:
        """Return the steps that must end first, though they pass no data.

        The stated order is kept, and so is the order of steps that act, and of a look-up after one that acts.
        """
        segment = self.reading.segments[step.segment]
        earlier = [each for each in self.tasks if each.segment < step.segment and not each.consumer]
        if not earlier or _AT_ONCE.match(segment.text):
            return []
        if segment.follows or step.tool.inputs is None:
            awaited = {name for own in self.tasks.values() for task in own for name in task["depends_on"]}
            return [
                each for each in earlier if each is earlier[-1] or self.tasks[each][0]["id"] not in awaited
            ]
        acting = [each for each in earlier if not only_answers(each.tool)]
        is_fed = any(each.step and each.step.consumer is step for each in step.sources)
        return [] if is_fed or (step.consumer and not acting) else acting[-1:]

    def _tasks_of(self, step: Step, arguments: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Return the tasks for a call. It is made once for each call of a step that it takes a result
        from."""
        sources = [each for each in arguments.values() if isinstance(each, Source) and each.step]
        tool = step.tool
        title = (
            tool.description[:100] if step.consumer else title_of(self.reading.segments[step.segment].text)
        )
        found = []
        for turn in range(max((len(self.tasks[each.step]) for each in sources if each.step), default=1)):
            task: dict[str, Any] = {
                "title": title or tool.name,
                "tool": tool.name,
                "seconds": tool.seconds or 1,
            }
            task |= {"depends_on": [], "arguments": {}}
            for parameter in tool.parameters:
                if isinstance(value := arguments.get(parameter.key), Source):
                    set_nested(
                        task["arguments"], parameter.path, self._reference(step, parameter, value, task, turn)
                    )
                elif value is not None:
                    set_nested(task["arguments"], parameter.path, escaped(value))
                elif parameter.required and parameter.default is not None and parameter.key in step.picks:
                    set_nested(task["arguments"], parameter.path, escaped(json.loads(parameter.default)))
            found.append(task)
        return found

    def _reference(
        self, step: Step, parameter: Field, source: Source, task: dict[str, Any], turn: int
    ) -> Any:
        """Write a reference, which says how to choose if the result is a list. It never guesses for a
        write."""
        assert source.step is not None
        turn %= len(self.tasks[source.step])
        producer = self.tasks[source.step][turn]
        task["depends_on"].append(producer["id"])
        text = self.reading.segments[step.segment].text
        name = _sought_name(source.step, turn)
        if source.result is not None:
            path = list(source.result.path)
        else:
            may_list = source.wanted and (name or _EACH.search(text) or _FIRST.search(text))
            path = [*[ITEM] * bool(may_list), *[f"~{source.wanted}"] * bool(source.wanted)]
        path = [*[ITEM] * bool(producer.get("for_each")), *path]
        if ITEM in path:
            at = path.index(ITEM)
            rest = [
                ("0" if only_answers(step.tool) else "[]") if key == ITEM else key for key in path[at + 1 :]
            ]
            is_each = (_EACH.search(text) and not source.step.picks.get(PICK.key)) or producer.get("for_each")
            if is_each and not parameter.is_list and not task.get("for_each"):
                task["for_each"] = f"${{{'.'.join([producer['id'], *path[:at]])}}}"
                return f"${{{'.'.join(['item', *rest])}}}"
            is_ranked = only_answers(step.tool) and not source.step.picks.get(PICK.key)
            choice = (
                "*"
                if is_each
                else "0"
                if _FIRST.search(text) or is_ranked
                else f"['{name}']"
                if name
                else "[]"
            )
            path = [*path[:at], choice, *rest]
        reference = f"${{{'.'.join([producer['id'], *path])}}}"
        is_listed = "*" in path or (source.result is not None and source.result.is_list)
        return [reference] if parameter.is_list and not is_listed and path else reference


def _sought_name(step: Step, turn: int) -> str:
    """Return the words by which the request names the thing that a look-up was made to find."""
    keys = [
        each.key
        for each in step.tool.parameters
        if each.required and not handle_of(each) and not each.choices
    ]
    named = [
        each
        for key in [PICK.key, *keys[-1:]]
        for each in step.picks.get(key, ())
        if isinstance(each, Mention)
    ]
    named = named[:1] if step.picks.get(PICK.key) else named
    return (
        " ".join(re.findall(r"\w+", str(named[turn % len(named)].value))) if named and step.consumer else ""
    )
