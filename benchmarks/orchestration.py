"""Orchestration of the sample modules on unseen requests, all run for real."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import gymnasium as gym
import numpy as np

import proctor
from benchmarks.figures import Figure, interval, main
from benchmarks.runs import SEEDS
from proctor.agents.agent import Agent
from proctor.apps.orchestration import sample
from proctor.apps.orchestration.call_cache import run_sync
from proctor.apps.orchestration.env import RoutingEnv, rehearsal
from proctor.apps.orchestration.execution import run_route
from proctor.apps.orchestration.routes import (
    ADAPTIVE,
    DIRECT,
    HIERARCHICAL,
    PARALLEL,
    PATTERNS,
    Route,
    RouteBuilder,
)
from proctor.core.splits import generator, seeds_for
from proctor.exam.bootstrap import contrast
from proctor.runs.recipes import find_recipe, read_recipe

FOLDER, REQUESTS = Path("runs/bench-orchestration"), 800
RECIPE = read_recipe(find_recipe("orchestration"))
_MOST_NEEDS = 2
_LEARNED_PATTERNS = (ADAPTIVE, PARALLEL, HIERARCHICAL)
"""The other two are special cases of these, and are only run by the rule and forced on the agent."""


class AtOnce(gym.Wrapper[Any, Any, Any, Any]):
    """One action holds the whole route: a pattern, the direct module, and each need's module and spare."""

    def __init__(self) -> None:
        self.inner = rehearsal(**RECIPE["env_kwargs"])
        super().__init__(self.inner)
        modules = len(self.inner.cache.registry.modules)
        self.action_space = gym.spaces.MultiDiscrete([len(PATTERNS), *[modules] * (1 + 2 * _MOST_NEEDS)])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        return self.inner.reset(seed=seed)[0], {"action_mask": whole_mask(self.inner.builder)}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        *early, last = one_by_one(self.inner.builder, action)
        for each in early:
            self.inner.builder.take(each)
        observation, reward, *_ = self.inner.step(last)
        return observation, reward, True, False, {}


class Shuffled(gym.Wrapper[Any, Any, Any, Any]):
    """Each episode is paid the reward of the one before, which says nothing of its own route."""

    def __init__(self) -> None:
        super().__init__(rehearsal(**RECIPE["env_kwargs"]))
        self.owed = 0.0

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated:
            reward, self.owed = self.owed, float(reward)
        return observation, float(reward), terminated, truncated, info


def whole_mask(builder: RouteBuilder) -> Any:
    needs, names = builder.request.needs, sorted(builder.registry.modules)
    places = [needs, *(needs[step // 2 : step // 2 + 1] for step in range(2 * _MOST_NEEDS))]
    able = [(asked and builder.registry.capable(asked)) or names[:1] for asked in places]
    return np.array([*builder.mask()[-len(PATTERNS) :], *(name in own for own in able for name in names)])


def one_by_one(builder: RouteBuilder, action: Sequence[int]) -> list[dict[str, int]]:
    option, direct, *pairs = action
    picks = pairs[: 2 * len(builder.request.needs) : 1 if PATTERNS[option] in (PARALLEL, ADAPTIVE) else 2]
    picks = [direct] if PATTERNS[option] == DIRECT else picks
    return [{"option": option, builder.registry.module_key: pick} for pick in [0, *picks]]


@cache
def trained(name: str, seed: int) -> Agent[Any]:
    """Each rival is PPO with the options agent's settings, steps and recorded calls."""
    if not (folder := FOLDER / f"{name}-{seed}").exists():
        given = {key: value for key, value in RECIPE.items() if key in proctor.Options.schema.model_fields}
        kind = proctor.Options if name in ("options", "shuffled", "untrained") else proctor.PPO
        settings = proctor.Options.schema(**given, schedule_steps=RECIPE["steps"]).model_dump()
        settings = {key: value for key, value in settings.items() if key in kind.schema.model_fields}
        patterns = [name] if name in PATTERNS else PATTERNS
        wrapped: dict[str, Any] = {"flat": AtOnce, "shuffled": Shuffled}
        env = wrapped.get(name, partial(rehearsal, **RECIPE["env_kwargs"], patterns=patterns))
        # A flat step is a whole request, of which the others see one in about four steps.
        steps = settings["schedule_steps"] = RECIPE["steps"] // (4 if name == "flat" else 1)
        if name == "flat":
            settings |= {"n_steps": settings["n_steps"] // 4, "batch_size": settings["batch_size"] // 4}
        kind(env, seed=seed, device="cpu", **settings).learn(steps * (name != "untrained")).save(folder)
    agent: Agent[Any] = proctor.load(folder, device="cpu")
    return agent


def route_of(name: str, seed: int, fresh: Callable[..., RouteBuilder]) -> Route:
    """`P rule` is pattern P by the rule, `P forced` is P by the options agent, and `P` trained for P."""
    pattern, _, how = name.partition(" ")
    name = "options" if how == "forced" else name
    builder = fresh([pattern] if pattern in PATTERNS else PATTERNS)
    if name == "flat":
        for action in one_by_one(
            builder, trained(name, seed).act(builder.observation(), action_mask=whole_mask(builder))
        ):
            builder.take(action)
    while (route := builder.route) is None:
        if how == "rule":
            builder.take(builder.by_rule(pattern))
        else:
            first = builder.pattern is None
            builder.take(
                trained(name, seed).predict(builder.observation(), None, first, True, builder.mask())[0]
            )
    return route


def unseen(_: Path) -> Iterator[Figure]:
    """Policies that pick one route for a request share one run of it. The runs come in a random order."""
    names = ["options", "flat", "stepwise", "shuffled", "untrained", *_LEARNED_PATTERNS]
    names += [f"{pattern} {how}" for how in ("forced", "rule") for pattern in PATTERNS]
    calls, rng, patterns = sample.orchestrator._cache, generator("orchestration benchmark"), Counter[str]()
    rewards = {name: np.zeros((len(SEEDS), REQUESTS)) for name in names}
    problems = zip(
        sample.draw_requests(REQUESTS, seed=3, urgent=0.5), seeds_for("exam", REQUESTS, 0), strict=True
    )
    for index, (request, episode) in enumerate(problems):
        env = RoutingEnv(calls, {"train": [request], "exam": [request]})
        env.reset(seed=episode)
        fresh = partial(RouteBuilder, calls.registry, request, env.builder.alarms, sees_deadline=True)
        routes = {(name, seed): route_of(name, seed, fresh) for name in names for seed in SEEDS}
        distinct = list(dict.fromkeys(routes.values()))
        order = [distinct[place] for place in rng.permutation(len(distinct))]
        ran = {route: run_sync(run_route(calls.registry, request, route, env.down)) for route in order}
        for (name, seed), route in routes.items():
            rewards[name][seed, index] = ran[route].reward
            patterns[route.pattern] += name == "options"
    means = {name: float(table.mean()) for name, table in rewards.items()}
    rivals = {
        "fixed_pattern": max(names[5:], key=means.__getitem__),
        "flat": "flat",
        "stepwise_flat": "stepwise",
    }
    for label, rival in (
        rivals | {"fixed_rule": max(names[-len(PATTERNS) :], key=means.__getitem__)}
    ).items():
        lead = contrast(rewards["options"], rewards[rival]).difference
        details = {"rival": rival, "lead": interval(lead), "seeds": rewards[rival].mean(axis=1).tolist()}
        if label == "fixed_pattern":
            details |= {
                "own_seeds": rewards["options"].mean(axis=1).tolist(),
                "all": means,
                "picked": patterns,
            }
        target, met = "a lead whose interval is above zero", (lead.low or 0) > 0
        yield Figure(f"reward_against_{label}", means["options"], means[rival], target, met, details)


def failing(_: Path) -> Iterator[Figure]:
    """In one stream of requests, the pricing module that the agent leans on breaks, and is later mended."""
    victim, rows = "price_one_by_one", []
    for seed in SEEDS:
        broken: set[str] = set()
        trained("options", seed)
        orchestrator, row = sample.build(broken).load(FOLDER / f"options-{seed}"), []
        for phase in range(3):
            broken.add(victim) if phase == 1 else broken.clear()
            outcomes = [orchestrator.run(each) for each in sample.draw_requests(200, seed=4)]
            called = fmean(victim in dict(each.calls) for each in outcomes)
            row.append([called, fmean(each.success for each in outcomes)])
        rows.append(row)
    called, answered = np.mean(rows, axis=0).T.tolist()
    details = {
        "phases": ["before", "broken", "mended"],
        "called": called,
        "answered": answered,
        "seeds": rows,
    }
    target = "under a quarter of its calls, with 95% of requests answered"
    met = called[1] < called[0] / 4 and answered[1] >= 0.95
    yield Figure("calls_to_a_broken_module", called[1], called[0], target, met, details)


def while_serving(_: Path) -> Iterator[Figure]:
    """Pricing one by one turns ten times as slow. The same requests are served with and without learning."""
    rows = []
    for seed in SEEDS:
        trained("options", seed)
        frozen, learning = (sample.build().load(FOLDER / f"options-{seed}") for _ in range(2))
        with (
            TemporaryDirectory() as folder,
            patch.object(sample, "SECONDS_AN_ORDER", 0.02),
            learning.keep_learning(Path(folder, "store"), "full", seed=seed),
        ):
            requests = sample.draw_requests(800, seed=5, urgent=0.5)
            served = [learning.run(each).reward for each in requests]
            rows.append([served[-300:], [frozen.run(each).reward for each in requests[-300:]]])
    ours, theirs = np.array(rows).swapaxes(0, 1)
    lead = contrast(ours, theirs, same_seeds=True).difference
    met = (lead.low or 0) > 0
    yield Figure(
        "reward_after_a_slowdown", ours.mean(), theirs.mean(), "ahead", met, {"lead": interval(lead)}
    )


if __name__ == "__main__":
    against = tuple(
        f"reward_against_{each}" for each in ("fixed_pattern", "flat", "stepwise_flat", "fixed_rule")
    )
    main(
        __doc__,
        {
            against: unseen,
            ("calls_to_a_broken_module",): failing,
            ("reward_after_a_slowdown",): while_serving,
        },
    )
