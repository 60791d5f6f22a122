"""The policy that a run trained on a task, ready to act, and loading it without that task's code."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate

from proctor.agents.envs.action_codec import stack_actions
from proctor.agents.envs.make import mask_layout
from proctor.agents.envs.observation_encoder import Array, batch_size, leaves
from proctor.agents.envs.space_json import describe, rebuild
from proctor.agents.envs.task_env import TaskEnv, TrainingMix
from proctor.agents.export.policies import export_policy
from proctor.agents.export.signature import Signature
from proctor.agents.nets.encoders import built_network
from proctor.core.episode import EpisodeState
from proctor.core.errors import InputError
from proctor.core.nets.device import seeded
from proctor.core.parallel import distributed
from proctor.core.policy import NetworkPolicy, Policy
from proctor.core.spaces import Choice
from proctor.core.task import Task
from proctor.runs.folder import RunFolder
from proctor.runs.serialization import load_data, save_data
from proctor.runs.weights import load_weights
from proctor.runtime.task_and_policy import TaskAndPolicy

_SPACES = "spaces.safetensors"


class TrainedPolicy:
    """The best policy of a run. `signature` gives its spaces and masks when it is exported."""

    def __init__(self, policy: Policy, signature: Callable[[], Signature] | None = None) -> None:
        self.policy = policy
        self._signature = signature
        self._rng = np.random.default_rng()

    def act(self, observation: Any, deterministic: bool = True, *, action_mask: Any = None) -> Any:
        rngs = None if deterministic else [self._rng]
        return self.policy.act_in([EpisodeState(observation, action_mask)], rngs)[0].action

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """Return the action for one observation or a batch, and no state, as an agent's `predict` does."""
        policy = self.policy
        if not isinstance(policy, NetworkPolicy) or not (batch := _batch(policy, observation, action_masks)):
            return self.act(observation, deterministic, action_mask=action_masks), None
        turns = policy.act_in(batch, None if deterministic else [self._rng] * len(batch))
        return stack_actions(policy.layout.space, [turn.action for turn in turns]), None

    def action_probabilities(self, observation: Any, action_mask: Any = None) -> Array:
        """Return the chance of each value of a `Discrete` action, or of each candidate. A batch gives a row
        for each observation."""
        policy = self.policy
        if not (
            isinstance(policy, NetworkPolicy) and isinstance(policy.layout.space, spaces.Discrete | Choice)
        ):
            raise InputError("only a network's Discrete action or Choice has a list of probabilities")
        batch = _batch(policy, observation, action_mask)
        probabilities = policy.first_probabilities(batch or [EpisodeState(observation, action_mask)]).numpy(
            force=True
        )
        return probabilities if batch else probabilities[0]

    def export(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the deterministic policy as an ONNX file, once that has been seen to act as the policy
        does."""
        if not (isinstance(self.policy, NetworkPolicy) and self._signature):
            raise InputError(
                "only a small network is exported as ONNX; a language model is in the run's model/"
            )
        export_policy(self.policy, self._signature(), Path(path), overwrite=overwrite)


def keep_spaces(run: RunFolder, task_and_policy: TaskAndPolicy, levels: Sequence[str]) -> None:
    """Store what `load_policy` needs in place of the task, if the spaces are of kinds that can be stored."""
    if not isinstance(policy := task_and_policy.policy, NetworkPolicy) or not _is_known(
        policy.observation_space
    ):
        return
    signature = _signature_of(task_and_policy.task, levels)
    content = {
        "spaces": [describe(signature.observation_space), describe(signature.action_space)],
        "masks": [signature.mask_size, signature.masks_candidates],
        "own_network": policy.has_own_network,
    }
    distributed.on_rank_zero(save_data)(run.path / _SPACES, content)


def load_policy(run: RunFolder, from_task: Callable[[], TaskAndPolicy], network: Any) -> TrainedPolicy:
    """Load a network policy. The task is built only if its own network is needed, or the run has no
    spaces."""
    content = load_data(run.path / _SPACES) if (run.path / _SPACES).exists() else None
    if content and (network is not None or not content["own_network"]):
        observations, actions = map(rebuild, content["spaces"])
        with seeded("replaced by the file's weights"):
            own = None if network is None else built_network(network, observations)
            policy = NetworkPolicy(observations, actions, own).eval()
        load_weights(run.best_policy(), policy)
        return TrainedPolicy(policy, lambda: Signature(observations, actions, *content["masks"]))
    if network is not None:
        raise InputError(
            f"{run.path}: does not hold its spaces, so it loads with its task and not with network="
        )
    try:
        built = from_task()
    except InputError as error:
        if content:
            error.add_note(
                "The task has a network of its own. To do without the task, pass that as network=."
            )
        raise
    load_weights(run.best_policy(), built.policy)
    return TrainedPolicy(built.policy, lambda: _signature_of(built.task, built.task.levels))


def _signature_of(task: Task[Any], levels: Sequence[str]) -> Signature:
    with closing(TaskEnv(task, TrainingMix(levels[:1]))) as env:
        assert env.episode is not None
        masks = mask_layout(env, env.episode.observation, env.episode.action_mask)
        return Signature(env.observation_space, env.action_space, *masks)


def _is_known(space: spaces.Space[Any]) -> bool:
    with suppress(InputError):
        return bool(list(leaves(space, ())))
    return False


def _batch(policy: NetworkPolicy, observations: Any, masks: Any) -> list[EpisodeState] | None:
    """Return the states in a batch, or None if this is a single observation."""
    space = policy.observation_space
    if not _is_known(space) or (count := batch_size(space, observations)) is None:
        return None
    if isinstance(observations, dict) or isinstance(space, spaces.Tuple):
        observations = iterate(batch_space(space, count), observations)
    return list(map(EpisodeState, observations, [None] * count if masks is None else masks))
