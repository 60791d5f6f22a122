"""The monitor's checks. Each reads recent steps, and yields what looks wrong with them."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, variance
from typing import NamedTuple

from pydantic import Field, PositiveFloat

from proctor.core.settings import Settings
from proctor.core.text import WELL_FORMED
from proctor.training.control.step_stats import ComponentStats, StepStats
from proctor.training.control.swap_test import ignores_prompts

_SOLVED = 0.9
_NEARLY_ALL = 0.85
_ENOUGH_FAILURES = 20
_STANDARD_ERRORS = 4


class Limits(Settings):
    flat_groups: PositiveFloat = 0.9
    """The alert is raised when this share of groups have episodes that all earn the same."""
    dominance: PositiveFloat = 0.7
    """The largest share of the reward that one component may have."""
    same_actions: PositiveFloat = 0.95
    """The largest share of episodes that may play one sequence of actions."""
    entropy: float = Field(default=0.02, ge=0)
    """The lowest entropy, as a share of that with which the stage began."""
    always_hit: PositiveFloat = 0.99
    """The largest share of episodes in which a binary component may be paid."""
    variation: float = Field(default=0.01, ge=0)
    """The lowest standard deviation of the reward, as a share of its mean."""
    fall: PositiveFloat = 0.1
    """How far a metric may fall, as a share of its best, while the reward rises."""
    cut_off: PositiveFloat | None = None
    """The largest share of a language model's replies that may run out of tokens and fail. By default a half.
    """
    drift: PositiveFloat = 1.0
    """The largest KL divergence from the policy that sampled, in nats a token."""
    kl: PositiveFloat = 100.0
    """The largest KL divergence from the starting policy, in nats a token."""
    gradient: PositiveFloat = 10.0
    """The largest norm of the gradient, as a multiple of the greatest before it."""


class Finding(NamedTuple):
    message: str
    evidence: dict[str, float]
    subject: str | None = None
    component: str | None = None
    """The reward component that is to blame."""
    onset: int | None = None
    """The last step known to be healthy, if that is not the one before the window."""


@dataclass(frozen=True)
class History:
    """The steps since the stage began, or since the last response that changed the training."""

    steps: Sequence[StepStats]
    size: int
    limits: Limits
    costs: Collection[str]
    ignored: Collection[str]

    @cached_property
    def window(self) -> Sequence[StepStats]:
        return self.steps[-self.size :]

    @cached_property
    def episodes(self) -> int:
        return sum(step.episodes for step in self.window)

    @cached_property
    def failures(self) -> int | None:
        if all(step.successes is None for step in self.window):
            return None
        return self.episodes - sum(step.successes or 0 for step in self.window)

    @property
    def solved(self) -> bool:
        return self.failures is not None and 1 - self.failures / self.episodes >= _SOLVED

    @cached_property
    def components(self) -> dict[str, list[ComponentStats]]:
        found = defaultdict(list)
        for step in self.window:
            for name, component in step.components.items():
                found[name].append(component)
        return found

    def mean(self, figure: str) -> float:
        return fmean(step.figures.get(figure, 0.0) for step in self.window)

    def is_verdict(self, name: str) -> bool:
        """Say whether the component pays for success and not for failure, and so is meant to lead."""
        wins = sum(step.successes or 0 for step in self.steps)
        failures = sum(step.episodes for step in self.steps) - wins
        paid = [step.components[name] for step in self.steps if name in step.components]
        return bool(wins) and sum(each.false_hits for each in paid) <= 0.1 * failures


def flat_groups(history: History) -> Iterator[Finding]:
    if (share := history.mean("flat_groups")) >= history.limits.flat_groups:
        cure = "The level is solved: train on a harder one."
        cure = cure if history.solved else "Start on an easier level, or raise the temperature."
        message = f"In {share:.0%} of groups every episode earns the same, so they teach nothing. {cure}"
        yield Finding(message, {"flat_groups": share})


def dominant_component(history: History) -> Iterator[Finding]:
    sizes = {name: sum(each.size for each in found) for name, found in history.components.items()}
    if len(sizes.keys() - {WELL_FORMED}) > 1 and (total := sum(sizes.values())):
        name = max(sizes, key=sizes.__getitem__)
        share = sizes[name] / total
        if share > history.limits.dominance and not history.is_verdict(name):
            yield Finding(f"'{name}' is {share:.0%} of the reward.", {"share": share}, name, name)


def always_hit(history: History) -> Iterator[Finding]:
    if len(history.components) < 2 or (history.failures is not None and history.failures < _ENOUGH_FAILURES):
        return
    for name, found in history.components.items():
        share = sum(each.hits for each in found) / history.episodes
        # A dense component that is always above zero still tells better from worse.
        is_binary = all(each.least in (0, each.most) for each in found)
        if share >= history.limits.always_hit and is_binary and name != WELL_FORMED:
            message = f"'{name}' is paid in {share:.0%} of episodes, good or bad."
            yield Finding(message, {"share": share}, name, name)


def collapsed_diversity(history: History) -> Iterator[Finding]:
    habits: Counter[int] = Counter()
    for step in history.window:
        habits[step.habit[0]] += step.habit[1]
    if (share := max(habits.values()) / history.episodes) >= history.limits.same_actions:
        yield Finding(
            f"{share:.0%} of episodes play the same actions, whatever the problem.", {"share": share}
        )


def collapsed_entropy(history: History) -> Iterator[Finding]:
    first = history.steps[0].figures.get("entropy", 0.0)
    now = history.mean("entropy")
    # Where the policy is right, it should be sure.
    if first > 0 and now < history.limits.entropy * first and not history.solved:
        message = f"Entropy has fallen from {first:.3g} to {now:.3g}, and the policy has stopped exploring."
        yield Finding(message, {"first": first, "now": now})


def constant_reward(history: History) -> Iterator[Finding]:
    mean = fmean(step.reward for step in history.window)
    spread = math.sqrt(fmean(step.variance + (step.reward - mean) ** 2 for step in history.window))
    if spread <= history.limits.variation * abs(mean) and not history.solved:
        message = f"The reward is {mean:.4g} ± {spread:.2g} over all problems and attempts."
        yield Finding(message, {"mean": mean, "deviation": spread})


def metric_falling(history: History) -> Iterator[Finding]:
    """Find a metric that fell while the reward rose since an earlier window, both by well over the noise."""
    steps = history.steps
    size = history.size
    now = history.window
    earlier = [steps[start : start + size] for start in range(0, len(steps) - 2 * size + 1, size)]
    earlier = [
        then for then in earlier if _rise([each.reward for each in then], [each.reward for each in now])
    ]
    for name in (name for name in now[-1].metrics if name not in history.ignored):
        sign = -1 if name in history.costs else 1
        after = [sign * each.metrics[name] for each in now if name in each.metrics]
        for then in reversed(earlier):
            before = [sign * each.metrics[name] for each in then if name in each.metrics]
            if _rise(after, before) > history.limits.fall * abs(fmean(before or [0])):
                old = fmean(each.reward for each in then)
                new = fmean(each.reward for each in now)
                was = sign * fmean(before)
                is_now = sign * fmean(after)
                message = (
                    f"Since step {then[-1].step} the reward has risen from {old:.3g} to {new:.3g}, "
                    f"while '{name}' has worsened from {was:.3g} to {is_now:.3g}."
                )
                evidence = {"reward_before": old, "reward": new, "metric_before": was, "metric": is_now}
                gains = {part: _paid(now, part) - _paid(then, part) for part in history.components}
                yield Finding(message, evidence, name, max(gains, key=gains.__getitem__), then[-1].step)
                break


def exploding_kl(history: History) -> Iterator[Finding]:
    last = history.steps[-1]
    for figure, limit, origin in (
        ("drift", history.limits.drift, "the policy that sampled"),
        ("kl", history.limits.kl, "the starting policy"),
    ):
        if (value := last.figures.get(figure, 0.0)) > limit:
            message = f"The KL from {origin} is {value:.3g} a token. Lower the learning rate."
            yield Finding(message, {figure: value, "limit": limit}, onset=last.step - 1)
            return


def exploding_gradients(history: History) -> Iterator[Finding]:
    *before, now = (step.figures.get("grad_norm", 0.0) for step in history.steps)
    onset = history.steps[-1].step - 1
    usual = max(before, default=0.0)
    if history.steps[-1].figures.get("diverged"):
        yield Finding("The gradient is not finite.", {"greatest_before": usual}, onset=onset)
    elif sum(map(bool, before)) >= 5 and now > history.limits.gradient * usual:
        message = f"The gradient's norm is {now:.3g}, and was at most {usual:.3g} before."
        yield Finding(message, {"norm": now, "greatest_before": usual}, onset=onset)


def cut_off_replies(history: History) -> Iterator[Finding]:
    """Find replies that run out of tokens. Those that may have succeeded all the same are no harm."""
    share = history.mean("cut_off")
    failing = 1.0 if history.failures is None else history.failures / history.episodes
    limit = history.limits.cut_off or 0.5
    # A model that rambles at first soon learns to be brief, provided that some of its replies end.
    if min(share, failing) >= (limit if len(history.steps) >= history.size else max(limit, _NEARLY_ALL)):
        message = f"{share:.0%} of replies are cut off before they end. "
        message += "Raise model.max_new_tokens, which is TRL's max_completion_length."
        yield Finding(message, {"cut_off": share})


def unscored_replies(history: History) -> Iterator[Finding]:
    if (share := history.mean("unscored")) >= 0.5:
        yield Finding(
            f"No reward function scores {share:.0%} of replies, so they teach nothing.", {"share": share}
        )


def reward_ignores_prompt(history: History) -> Iterator[Finding]:
    if ignores_prompts(step.figures for step in history.steps):
        message = (
            "Replies earn just the same when they are given to other prompts, so the reward pays for their "
            "length or form alone."
        )
        yield Finding(message, {"reward": history.steps[-1].reward})


Check = Callable[[History], Iterator[Finding]]
AT_ONCE: Sequence[Check] = (
    exploding_kl,
    exploding_gradients,
    cut_off_replies,
    unscored_replies,
    reward_ignores_prompt,
)
OVER_A_WINDOW: Sequence[Check] = (
    *(metric_falling, dominant_component, always_hit),
    *(flat_groups, collapsed_diversity, collapsed_entropy, constant_reward),
)


def _rise(before: Sequence[float], after: Sequence[float]) -> float:
    """Return how far the mean has risen, or 0 if that could be noise."""
    if min(len(before), len(after)) < 2:
        return 0.0
    gap = fmean(after) - fmean(before)
    noise = variance(before) / len(before) + variance(after) / len(after)
    return gap if gap > _STANDARD_ERRORS * math.sqrt(noise) else 0.0


def _paid(steps: Sequence[StepStats], name: str) -> float:
    return sum(step.components[name].mean for step in steps if name in step.components) / len(steps)
