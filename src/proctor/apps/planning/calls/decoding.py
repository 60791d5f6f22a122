"""This module makes a draft by taking the likeliest option at each decision, and notes how likely it was."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from proctor.apps.planning.calls.builder import Builder, Episode
from proctor.apps.planning.calls.heuristic import heuristic
from proctor.apps.planning.calls.steps import Draft, Step
from proctor.extend import NetworkPolicy


@dataclass(frozen=True)
class Decoded:
    """This is a draft with the log-probabilities of each segment's tools and of each step's values."""

    draft: Draft
    of_tools: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    of_values: dict[Step, float] = field(default_factory=lambda: defaultdict(float))


def decode(builder: Builder, policy: NetworkPolicy | None) -> Decoded:
    """Make a draft with a policy or, given None, with the heuristic."""
    episode = Episode(builder)
    decoded = Decoded(episode.draft)
    while decision := episode.decision:
        if policy is None:
            episode.choose(heuristic(builder.reading, decision))
            continue
        turn = policy.act([decision.observe()])[0]
        log_probability = -math.inf if turn.log_probs is None else float(turn.log_probs.sum())
        if decision.step is None:
            decoded.of_tools[decision.segment] += log_probability
        else:
            decoded.of_values[decision.step] += log_probability
        episode.choose(turn.action)
    return decoded
