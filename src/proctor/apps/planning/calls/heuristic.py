"""This module is the baseline for the call policy: the best-matching tool, and the value nearest to a cue."""

import numpy as np

from proctor.apps.planning.calls.builder import Decision
from proctor.apps.planning.calls.reading import Reading
from proctor.apps.planning.calls.steps import Source, overlaps
from proctor.apps.planning.calls.value_features import is_joined
from proctor.apps.planning.calls.values import is_temporal
from proctor.apps.planning.calls.wiring import source_features
from proctor.apps.planning.language.clauses import stems
from proctor.apps.planning.language.mentions import Mention
from proctor.apps.planning.tools.catalogue import Tool
from proctor.apps.planning.tools.roles import handle_of, is_free_text

POOR_FIT = 0.3
_POOR_FIT_OF_WORDS = 0.15
_WEAKEST = 0.6
_PRIORS = {
    "quoted": 1.2,
    "name": 1.0,
    "identifier": 0.8,
    "handle": 0.8,
    "message": 0.8,
    "phrase": 0.1,
    "rest": 0.0,
}


def heuristic(reading: Reading, decision: Decision) -> int:
    """Return the place of the option that the heuristic takes. It needs no weights and no encoder."""
    if decision.parameter is None:
        return _tool(reading, decision)
    scores = [_score(reading, decision, each) for each in decision.options[1:]]
    least = 0.0 if decision.parameter.required else 1.5
    return 1 + int(np.argmax(scores)) if max(scores) > least else 0


def _tool(reading: Reading, decision: Decision) -> int:
    fit = reading.fit[decision.segment]
    steps = decision.draft.steps
    tools = [each for each in decision.options if isinstance(each, Tool)]
    if not tools or (steps and steps[-1].segment == decision.segment):
        return 0
    best = fit[reading.tool_index.places[tools[0].name]]
    poor = _POOR_FIT_OF_WORDS if reading.tool_index.vectors is None else POOR_FIT
    goes_on = steps and fit[reading.tool_index.places[steps[-1].tool.name]] >= best
    is_weak = best < _WEAKEST * reading.fit.max() or reading.fit.max() < poor
    return 0 if goes_on or is_weak else 2


def _score(reading: Reading, decision: Decision, option: object) -> float:
    step = decision.step
    parameter = decision.parameter
    assert step is not None and parameter is not None
    if isinstance(option, Source):
        thing, handle, name, *_ = source_features(reading, step, parameter, option)
        return 1.2 * max(thing * handle, name) - 0.3 * (option.step is None)
    assert isinstance(option, Mention)
    if picked := [each for each in step.picks[parameter.key] if isinstance(each, Mention)]:
        is_next = option.kind == picked[-1].kind and is_joined(reading.request, picked[-1], option)
        return (
            2.0 * (is_next and not option.derived and not overlaps(option, step.mentions))
            - 1e-4 * option.start
        )
    first = reading.word_at(option.start)
    last = reading.word_at(option.end - 1)
    cues = {*stems(parameter.name)}
    near = [*reading.stems[max(0, first - 3) : first], *reading.stems[last + 1 : last + 3]]
    score = 1.0 * bool(cues.intersection(near)) + 0.3 * bool(
        set(stems(parameter.description)).intersection(near)
    )
    if option.kind == "boolean":
        return 2.0 * (option.value and reading.stems[first] in cues) + 0.1
    if option.kind in ("date", "time", "moment", "email"):
        score += 2.0 * (handle_of(parameter) == "email" if option.kind == "email" else is_temporal(parameter))
    elif option.kind in ("number", "numbers", "choice"):
        score += {"number": 0.9, "numbers": 1.8, "choice": 1.8}[option.kind] * (0.3 if option.derived else 1)
    elif handle_of(parameter):
        score += 1.5 * (option.kind in ("identifier", "handle")) - 1.0 * (option.kind in ("phrase", "rest"))
    else:
        score += _PRIORS[option.kind] + 0.5 * (
            is_free_text(parameter) and option.kind in ("quoted", "message")
        )
        score -= 1.5 * bool(set(reading.stems[first : last + 1]) & {*cues, *stems(step.tool.name)})
    score -= 0.6 * (reading.segment_at(option.start) not in step.scope)
    return score - 3.0 * overlaps(option, step.mentions) - 1e-4 * option.start
