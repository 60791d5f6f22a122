"""This module defines the `planning` task, which trains the planner on a team's own tools."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from proctor import InputError, Task, TextView
from proctor.apps.planning.language import embeddings
from proctor.apps.planning.language.clauses import stems
from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.policy import text_view
from proctor.apps.planning.policy.chain_heuristic import heuristic
from proctor.apps.planning.policy.clause_matching import ClauseMatches
from proctor.apps.planning.policy.network import PlanningNetwork, load_policy
from proctor.apps.planning.policy.plan_builder import MAX_STEPS, PlanBuilder
from proctor.apps.planning.tools.catalogue import Tool, catalogue
from proctor.apps.planning.tools.tool_index import TfIdfIndex, ToolIndex
from proctor.apps.planning.training import user_data
from proctor.apps.planning.training.env import WEIGHTS, PlanningEnv, Request, Verifier, follow
from proctor.apps.planning.training.synthetic_requests import generate
from proctor.extend import ScriptedPolicy, Split, digest, import_named
from proctor.extend.plans import Plan

_OWN = "own"
_BUILDERS_KEPT = 6000


class Planning(Task[Request]):
    """Both planning tasks extend this one. The network starts from `start`: `shipped`, a run, or None."""

    success_name = "right plan"
    weights = WEIGHTS
    max_turns = MAX_STEPS * (MAX_STEPS + 3) // 2
    problems_are_immutable = True
    step_timeout = None

    def __init__(
        self,
        catalogues: Mapping[str, Mapping[str, Tool]],
        requests: Mapping[str, user_data.Splits],
        verifier: Verifier,
        start: str | None,
        memory: bool,
    ) -> None:
        self.catalogues = catalogues
        self.requests = requests
        self.verifier = verifier
        self.levels = tuple(requests)
        self.start = start
        self.memory = memory
        self._tool_index = lru_cache(None)(lambda name: ToolIndex(catalogues[name], embeddings.encode_cached))
        self._builder = lru_cache(_BUILDERS_KEPT)(
            lambda name, said: PlanBuilder(
                ClauseMatches(self._tool_index(name), said, embeddings.encode_cached)
            )
        )

    def listed(self, level: str, split: Split) -> Sequence[Request]:
        return self.requests[level][split]

    def draw(self, level: str, split: Split, rng: np.random.Generator) -> Request:
        raise InputError(f"the level '{level}' has no {split} requests")

    def env(self, problem: Request) -> PlanningEnv:
        return PlanningEnv(problem, self._builder(problem.catalogue, problem.text), self.verifier)

    def expert(self) -> ScriptedPolicy | None:
        return partial(follow, lambda env: env.request.reference) if self._training_plans else None

    def baselines(self) -> Mapping[str, ScriptedPolicy]:
        copying = {"nearest": partial(follow, self._nearest)} if self._training_plans else {}
        return {"heuristic": partial(follow, lambda env: heuristic(env.builder.matches)), **copying}

    def text(self) -> TextView:
        return text_view.VIEW

    def network(self) -> PlanningNetwork:
        ids = [digest(name) for tools in self.catalogues.values() for name in tools]
        network = PlanningNetwork(ids if self.memory else None)
        if self.start is not None:
            earlier = load_policy(self.start).network.state_dict()
            same = self.memory and "memory.known" in earlier
            same = same and earlier["memory.known"].equal(network.state_dict()["memory.known"])
            kept = {name: value for name, value in earlier.items() if same or not name.startswith("memory.")}
            network.load_state_dict(kept, strict=False)
        return network

    @cached_property
    def _training_plans(self) -> dict[str, tuple[list[Request], TfIdfIndex]]:
        """Map each catalogue to its training requests that have plans, and to an index of their words."""
        known = [each for splits in self.requests.values() for each in splits["train"] if each.reference]
        owned = {name: [each for each in known if each.catalogue == name] for name in self.catalogues}
        return {
            name: (own, TfIdfIndex(stems(each.text) for each in own)) for name, own in owned.items() if own
        }

    def _nearest(self, env: PlanningEnv) -> Skeleton | None:
        """Return the plan of the training request that is most like this one, by TF-IDF."""
        if env.request.catalogue not in self._training_plans:
            return None
        known, tf_idf = self._training_plans[env.request.catalogue]
        return known[int(tf_idf.cosines(tf_idf.indicators([stems(env.request.text)])).argmax())].reference


class TeamPlanning(Planning):
    """`plans` holds requests, with or without tasks, and `feedback` is what `plan feedback` wrote. `check`
    says whether a plan passes. `generated` requests are made from the tools' types: by default 600 if no
    others are given. With `simulate`, a sound plan is also paid its simulated score."""

    def __init__(
        self,
        tools: Path | None = None,
        plans: Path | None = None,
        feedback: Path | None = None,
        check: str | None = None,
        generated: Annotated[int, Field(ge=0, le=100_000)] | None = None,
        simulate: bool = False,
        start: str | None = "shipped",
        memory: bool = True,
    ) -> None:
        own = catalogue(tools)
        given, corrected = user_data.from_files(own, plans, feedback, judged=check is not None)
        requests = {_OWN: user_data.split_requests(_OWN, given, corrected)} if given or corrected else {}
        if count := 600 * (not requests) if generated is None else generated:
            known = {said.lower() for said in given | corrected}
            made = {said: skeleton for said, skeleton in generate(own, count) if said.lower() not in known}
            if not made:
                raise InputError(
                    f"{tools}: no tool's output suits another's input, so give task.plans to learn from"
                )
            requests["generated"] = user_data.split_requests(_OWN, made)
        if not requests:
            raise InputError(
                "there is nothing to learn from: give task.plans, task.feedback or task.generated"
            )
        judge: Callable[[Plan], Any] | None = None if check is None else import_named(check, "the check")
        super().__init__({_OWN: own}, requests, Verifier(judge, simulate), start, memory)
