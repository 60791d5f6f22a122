"""This module defines the `Orchestrator`, which registers modules, learns to route, and answers requests."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import proctor
from proctor import Decision, InputError
from proctor.apps.orchestration.alternatives import USUAL, alternatives, described
from proctor.apps.orchestration.call_cache import CallCache, run_sync
from proctor.apps.orchestration.execution import LATE, RouteResult, run_route
from proctor.apps.orchestration.modules import MAX_MODULES, Alarms, Module, Registry, Request, names, size_of
from proctor.apps.orchestration.routes import ADAPTIVE, MAX_ALARM, Route, RouteBuilder, action_space
from proctor.extend import read_document
from proctor.extend.plans import mark_of

if TYPE_CHECKING:
    from proctor import Agent

Call = TypeVar("Call", bound=Callable[..., Any])
_RECIPE = Path(__file__).parent / "recipes" / "orchestration.yaml"
_ALARM_DECAY = 0.99
_LONG = 200_000


class Orchestrator:
    """An orchestrator routes requests. `check` judges a result, and `features` gives a request's vector.

    With `split` and `merge`, a payload can be divided. A reward is 1 for a result that passes, less t / (t +
    `patience`) for t seconds, `error_cost` for each error and each called module's cost.
    """

    def __init__(
        self,
        *,
        check: Callable[[Request, Any], bool] | None = None,
        features: Callable[[Request], Sequence[float]] = size_of,
        split: Callable[[Any], Sequence[Any]] | None = None,
        merge: Callable[[list[Any]], Any] | None = None,
        patience: float = 1.0,
        error_cost: float = 0.1,
    ) -> None:
        if (split is None) != (merge is None):
            raise InputError("give both split and merge, or neither")
        if any(map(inspect.iscoroutinefunction, (check, features, split, merge))):
            raise InputError(
                "only modules may be async; check, features, split and merge are plain functions"
            )
        if not (patience > 0 and error_cost >= 0):
            raise InputError("patience must be above zero, and error_cost at least zero")
        self._registry = Registry(check, features, split, merge, patience, error_cost)
        self._cache = CallCache(self._registry)
        self._lock = threading.RLock()
        self._alarms: dict[str, float] = {}
        self.agent: Agent[Any] | None = None
        self.decider: Any = None
        self._learns_live = False

    def register(
        self,
        call: Call,
        capabilities: str | Sequence[str],
        *,
        name: str | None = None,
        timeout: float | None = None,
        cost: float = 0.01,
    ) -> Call:
        """Add a module, `call(value)`, plain or async. With several capabilities it also gets `needs`."""
        name = name or getattr(call, "__name__", type(call).__name__)
        modules = self._registry.modules
        if self.agent is not None:
            raise InputError(f"cannot register '{name}' after learning; register every module first")
        if name in modules:
            raise InputError(f"a module is called '{name}' already; pass another name=")
        if not callable(call) or not names(capabilities) or len(modules) == MAX_MODULES:
            raise InputError(f"'{name}' must be a callable with a capability, of {MAX_MODULES} at most")
        if mark_of(call) == "writes":
            raise InputError(
                f"'{name}' is marked as writing, and a module may be called several times for one request; "
                "call it yourself on the outcome's result"
            )
        modules[str(name)] = Module(str(name), call, names(capabilities), timeout, cost)
        return call

    def learn(
        self, requests: Sequence[Request], steps: int = 100_000, *, seed: int = 0, **settings: Any
    ) -> Self:
        """Learn afresh from sample requests, on which the modules are called. Settings go to `Options`."""
        from proctor.apps.orchestration.env import RoutingEnv

        if not (requests := list(requests)):
            raise InputError("learning needs some requests")
        for request in requests:
            self._registry.validate(request)
        known = proctor.Options.schema.model_fields
        usual = {key: value for key, value in read_document(_RECIPE).items() if key in known}
        env = partial(RoutingEnv, self._cache, {"train": requests})
        # A short run needs smaller rollouts, to get as many updates.
        usual |= {"n_envs": 32, "batch_size": 128} if steps < _LONG else {}
        given: dict[str, Any] = usual | {"schedule_steps": max(1, steps)} | settings
        self.agent = proctor.Options(env, seed=seed, device="cpu", **given).learn(steps)
        return self

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        if self.agent is None:
            raise InputError("there is nothing to save before learn()")
        self.agent.save(folder, overwrite=overwrite)

    def load(self, run: str | Path) -> Self:
        """Use what `save` or `proctor train orchestration` wrote for the same modules."""
        agent = proctor.load(run, device="cpu")
        actions = action_space(self._registry)
        if not isinstance(agent, proctor.Options) or agent.action_space != actions:
            raise InputError(f"{run}: was not trained to pick a {self._registry.module_key}")
        self.agent = agent
        return self

    def roll_out(self, store: str | Path, rollout: Any = None, **options: Any) -> Any:
        """From now on, a `proctor.Decider` shares requests between the agent and the adaptive rule.

        A new store starts at the canary stage, and one that exists keeps its own.
        """
        if self.agent is None:
            raise InputError("there is nothing to roll out before learn() or load()")
        self.decider = proctor.Decider(
            store, learner=itemgetter("learned"), default=itemgetter("rule"), rollout=rollout, **options
        )
        self._learns_live = False
        return self.decider

    def keep_learning(self, store: str | Path, rollout: Any = None, **options: Any) -> Any:
        """From now on, a bandit learns from served requests when to depart from the usual route.

        The usual route is the agent's, or else the rule's, and is the control of the `Decider` that this
        returns. No module is called for the sake of learning.
        """
        options.setdefault("name", "routes")
        self.decider = proctor.Decider(store, default=USUAL, rollout=rollout, **options)
        self._learns_live = True
        return self.decider

    @property
    def alarms(self) -> Alarms:
        """Return each module's errors since it last answered, up to four, decaying with each request."""
        with self._lock:
            return {name: self._alarms.get(name, 0.0) for name in self._registry.modules}

    def route(self, request: Request) -> Route:
        """Choose a route. Before learning, it is adaptive, with modules in the order of registration."""
        return self._route(request, self.agent)

    def run(self, request: Request, *, key: Any = None) -> RouteResult:
        """Answer a request, with any error in the result. One `key` stays in one arm of a rollout."""
        outcome: RouteResult = run_sync(self.run_async(request, key=key))
        return outcome

    async def run_async(self, request: Request, *, key: Any = None) -> RouteResult:
        route = self.route(request)
        decision = None
        if self.decider is not None:
            choose = self._among_alternatives if self._learns_live else self._agent_or_rule
            decision, route = await asyncio.to_thread(choose, request, route, key)
        outcome = await run_route(self._registry, request, route)
        self._update_alarms(outcome)
        if decision is not None:
            # A missed deadline is in the reward already. As an error, a slowdown would stop the learning.
            failed = outcome.error not in (None, LATE)
            await asyncio.to_thread(self.decider.reward, decision.id, outcome.reward, error=failed)
        return outcome

    def _agent_or_rule(self, request: Request, learned: Route, key: Any) -> tuple[Decision, Route]:
        context = {
            "needs": request.needs,
            "learned": asdict(learned),
            "rule": asdict(self._route(request, None)),
        }
        decision = self.decider.choose(context, key=key)
        chosen = decision.action
        return decision, Route(chosen["pattern"], tuple(chosen["modules"]), tuple(chosen["spares"]))

    def _among_alternatives(self, request: Request, usual: Route, key: Any) -> tuple[Decision, Route]:
        builder = RouteBuilder(self._registry, request, self.alarms, sees_deadline=True)
        routes = alternatives(builder, usual, self._route(request, None))
        candidates = {name: described(builder, name, route) for name, route in routes.items()}
        context = {"needs": request.needs, "features": builder.features}
        decision = self.decider.choose(context, candidates, key=key)
        return decision, routes[decision.action]

    def _route(self, request: Request, agent: "Agent[Any] | None") -> Route:
        self._registry.validate(request)
        builder = RouteBuilder(self._registry, request, self.alarms)
        if agent and agent.observation_space.shape != builder.observation().shape:
            # The agent's samples had deadlines.
            builder = RouteBuilder(self._registry, request, self.alarms, sees_deadline=True)
        with self._lock:
            while (route := builder.route) is None:
                if agent is None:
                    builder.take(builder.by_rule(ADAPTIVE))
                else:
                    first = builder.pattern is None
                    builder.take(agent.predict(builder.observation(), None, first, True, builder.mask())[0])
        return route

    def _update_alarms(self, outcome: RouteResult) -> None:
        """Go by each module's last call. A missed deadline counts against those that were still running."""
        last = dict(outcome.calls)
        is_late = outcome.error == LATE
        erred = {name for name, failed in last.items() if failed or (is_late and failed is None)}
        answered = {name for name, failed in last.items() if failed is False}
        with self._lock:
            for name, alarm in self.alarms.items():
                raised = min(MAX_ALARM, _ALARM_DECAY * alarm + (name in erred))
                self._alarms[name] = 0.0 if name in answered else raised
