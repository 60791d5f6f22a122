"""The acting half of an agent: its networks, and how it turns observations into actions."""

import secrets
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from proctor.agents.envs.action_codec import ActionCodec, stack_actions
from proctor.agents.envs.make import EnvSource, find_source
from proctor.agents.envs.observation_encoder import Array, ObservationEncoder, TooManyCandidates
from proctor.agents.envs.supported_spaces import check_suitable
from proctor.agents.manual.layers import ACTIVATIONS
from proctor.agents.nets.encoders import Encoder, Inputs
from proctor.agents.nets.mlp import Mlp
from proctor.agents.nets.task_encoder import TaskEncoder
from proctor.agents.settings import AgentSettings, lift_policy_kwargs, preset_in_force
from proctor.core.errors import InputError
from proctor.core.nets.actions import ActionLayout
from proctor.core.nets.device import choose_device, seeded, threads
from proctor.core.nets.observations import entry
from proctor.core.rollouts.step_info import MASK
from proctor.core.spaces import Choice
from proctor.core.splits import generator
from proctor.runs.recipes import validate

Config = TypeVar("Config", bound=AgentSettings)


class Actor(ABC, Generic[Config]):
    """Acts in an environment's spaces. Inside, an observation is a row of numbers and an action a row of
    tokens."""

    name: ClassVar[str]
    schema: type[Config]
    _has_logits: ClassVar[bool] = True
    """Whether the agent can act on the outputs of a task's policy network."""
    _remembers_in_predict: ClassVar[bool] = False
    """Whether `predict` of one observation, given no state, goes on from its last call."""

    def __init__(
        self,
        env: Any,
        seed: int | None,
        device: str | torch.device,
        network: Any,
        preset: bool | None,
        settings: Mapping[str, Any],
    ) -> None:
        self._source = source = find_source(env)
        check_suitable(self.name, source.action_space)
        self._given_settings = lift_policy_kwargs(settings)
        # An off-policy agent's updates are counted in steps of each environment, so their number is a
        # setting.
        counts = (
            {"n_envs": source.count}
            if (source.count or 1) > 1 and "train_freq" in self.schema.model_fields
            else {}
        )
        self.preset = preset_in_force(self.name, lambda: source.env_id, preset, counts | self._given_settings)
        """The tuned settings that the agent started from. It is empty if it started from the defaults."""
        defaults = self.preset | ({} if source.count is None else {"n_envs": source.count})
        self.settings = validate(self.schema, defaults | self._given_settings, type(self).__name__)
        if source.count not in (None, 1, self.settings.n_envs):
            raise InputError(f"n_envs is {self.settings.n_envs}, but the VectorEnv holds {source.count}")
        self.seed = secrets.randbits(31) if seed is None else seed
        self.device = choose_device(str(device))
        self.steps = 0
        self.networks = nn.ModuleDict()
        self._on_cpu = self.device.type == "cpu"
        self._network = network
        self._acting_rng = generator(self.seed, "acting")
        self._is_manual = False
        self._memory = self._blank_memory(1)
        self._wider: Actor[Config] | None = None
        """A copy with room for more candidates, for acting on larger problems than training has."""
        self._build_all()

    @property
    def observation_space(self) -> spaces.Space[Any]:
        return self._source.observation_space

    @property
    def action_space(self) -> spaces.Space[Any]:
        return self._source.action_space

    def act(self, observation: Any, deterministic: bool = True, *, action_mask: Any = None) -> Any:
        """Return the action for one observation."""
        self._check_mask_is_given(observation, action_mask)
        return self._actions_for([observation], [action_mask], self._memory, deterministic)[0]

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """Return the action for one observation or a batch, and a state to pass back, as Stable-Baselines3
        does."""
        count = self._observations.batch_size(observation)
        memory = self._blank_memory(count or 1) if state is None else np.array(state)
        if count is None and state is None and self._remembers_in_predict:
            memory = self._memory
        if episode_start is not None:
            memory[np.asarray(episode_start, bool).ravel()] = 0
        self._check_mask_is_given(observation, action_masks)
        if count is None:
            action = self._actions_for([observation], [action_masks], memory, deterministic)[0]
            has_state = memory.size and memory is not self._memory
            return np.asarray(action) if isinstance(action, int) else action, memory if has_state else None
        if self._source.capacities:
            masks = [None] * count if action_masks is None else action_masks
            actions = stack_actions(
                self.action_space, self._actions_for(observation, masks, memory, deterministic)
            )
        else:
            rows = self._observations.rows(observation, count, action_masks)
            actions = self._actions.batched(self._checked_tokens(rows, memory, deterministic))
        return actions, memory if memory.size else None

    def reset_memory(self) -> None:
        """Tell an agent with a memory that the next call of `act` begins an episode."""
        self._memory = self._blank_memory(1)

    def action_probabilities(self, observation: Any, action_mask: Any = None) -> Array:
        """Return the chance of each value of a `Discrete` action, or of each candidate, while the agent
        explores. A batch gives a row for each observation."""
        if not isinstance(self.action_space, spaces.Discrete | Choice):
            raise InputError(
                f"only a Discrete action or a Choice has a list of probabilities, and not {self.action_space}"
            )
        count = self._observations.batch_size(observation)
        observations = [observation] if count is None else observation
        masks = [action_mask] * (count or 1) if count is None or action_mask is None else action_mask
        if count is None or self._source.capacities:
            try:
                rows = self._rows(observations, masks)
            except TooManyCandidates as excess:
                return self._with_room_for(excess).action_probabilities(observation, action_mask)
        else:
            rows = self._observations.rows(observation, count, action_mask)
        with threads(1), self._acting():
            scores = self._action_scores(self._tensor(rows)).cpu().double()
        if isinstance(self.action_space, Choice):
            among = self.action_space.among
            scores = scores[
                :, : max(len(entry(self.observation_space, each, among)) for each in observations)
            ]
        elif action_mask is not None:
            scores = scores.masked_fill(torch.tensor(np.asarray(action_mask) == 0), -torch.inf)
        probabilities = self._probabilities(scores)
        return probabilities[0] if count is None else probabilities

    def sample_action(self, observation: Any, rng: np.random.Generator) -> tuple[Any, float]:
        """Draw an exploring action, and return it with its probability.

        For a continuous action that is a density, on bounds that are scaled to [−1, 1].
        """
        rows = self._tensor(self._rows([observation], [None]))
        with threads(1), self._acting():
            tokens, log_prob = self._sample(rows, rng)
        return self._actions.each(tokens.numpy(force=True))[0], float(log_prob.double().exp())

    @abstractmethod
    def _build(self) -> None:
        """Add the networks and their optimisers."""

    @abstractmethod
    def _decide(self, rows: Tensor, memory: Array, rng: np.random.Generator | None) -> Tensor:
        """Return tokens for these rows: sampled with `rng`, or the best without it. `memory` changes in
        place."""

    @abstractmethod
    def _cloning_objective(self, rows: Tensor, tokens: Tensor) -> Tensor:
        """Return what behaviour cloning maximises for each pair of an observation and an action."""

    def _blank_memory(self, count: int) -> Array:
        """Return the memory of episodes that have just begun. It has no columns if the agent keeps none."""
        return np.zeros((count, 0), np.float32)

    def _greedy(self, rows: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Return the best tokens and the next memory by tensor operations alone, so that it can be
        exported."""
        return self._decide(rows, self._blank_memory(1), None), memory

    def _action_scores(self, rows: Tensor) -> Tensor:
        raise InputError(f"the {self.name} agent gives no probabilities; use its act as a fixed policy")

    def _probabilities(self, scores: Tensor) -> Array:
        return np.asarray(scores.softmax(dim=1).numpy())

    def _sample(self, rows: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        raise InputError(f"the {self.name} agent gives no densities; use its act as a fixed policy")

    def _build_all(self) -> None:
        source = self._source
        layout = ActionLayout(source.action_space)
        self._observations = ObservationEncoder(
            source.observation_space, source.mask_size, source.capacities, layout
        )
        self._actions = ActionCodec(source.action_space, source.mask_size, self._observations.choices)
        is_policy_network = source.is_task and self._has_logits and self._network is None
        self._reads_like_a_task = bool(source.capacities) or is_policy_network
        self._is_plain = self._network is None and not self._reads_like_a_task
        # One thread, because orthogonal initialisation rounds differently with more.
        with seeded(self.seed, "weights"), threads(1):
            inputs = Inputs(
                self._observations,
                normalise=self.settings.normalize_observations,
                raw=self._reads_like_a_task,
                min_side=self.settings.min_image_side,
            )
            self._inputs = self._add("inputs", inputs)
            self._build()
        for layers in self.networks.modules():
            if isinstance(layers, Mlp):
                layers.uses_numpy &= self.settings.manual_gradients

    def _suits_manual_gradients(self, encoder: Encoder | TaskEncoder) -> bool:
        """Say whether the networks behind this encoder are plain perceptrons on a CPU."""
        settings = self.settings
        is_plain = isinstance(encoder, Encoder) and encoder.passes and settings.activation in ACTIVATIONS
        return is_plain and self._on_cpu and settings.manual_gradients

    def _add(self, name: str, network: Any) -> Any:
        self.networks[name] = network.to(self.device)
        return network

    def _encoder(self, *, logits: bool = False) -> Encoder | TaskEncoder:
        """Make a new encoder. With `logits`, that of a task also holds the task's policy network."""
        if not self._reads_like_a_task:
            return Encoder(self._observations, self._network, self.settings.min_image_side)
        task = self._source.task
        return TaskEncoder(
            self._observations, self._actions, self._network, task if logits else None, logits=logits
        )

    def _tensor(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor if self._on_cpu else tensor.to(self.device)

    @contextmanager
    def _acting(self) -> Iterator[None]:
        """Switch off gradients, and any dropout or batch normalisation in a user's network."""
        switch = not self._is_plain and self.networks.training
        if switch:
            self.networks.eval()
        try:
            with torch.inference_mode():
                yield
        finally:
            if switch:
                self.networks.train()

    def _rows(self, observations: Sequence[Any], masks: Sequence[Any]) -> Array:
        rows = np.empty((len(observations), self._observations.size), self._observations.dtype)
        for row, observation, mask in zip(rows, observations, masks, strict=True):
            self._observations.write(row, observation, mask)
        if not np.isfinite(rows).all():
            raise InputError("the observation is not finite")
        return rows

    def _actions_for(
        self, observations: Sequence[Any], masks: Sequence[Any], memory: Array, deterministic: bool
    ) -> Sequence[Any]:
        try:
            rows = self._rows(observations, masks)
        except TooManyCandidates as excess:
            return self._with_room_for(excess)._actions_for(observations, masks, memory, deterministic)
        return self._actions.each(self._checked_tokens(rows, memory, deterministic))

    def _with_room_for(self, excess: TooManyCandidates) -> "Actor[Config]":
        if self._wider is None:
            self._wider = self._copy(self._widened_source(excess), self.device)
        self._wider.networks.load_state_dict(self.networks.state_dict())
        return self._wider

    def _copy(self, source: EnvSource, device: str | torch.device) -> "Actor[Config]":
        """Return an agent with these weights that is only for acting."""
        settings = self.settings.model_dump()
        settings |= {"buffer_size": 1} if "buffer_size" in settings else {}
        kind: Any = type(self)
        copy: Actor[Config] = kind(
            source, seed=self.seed, device=device, network=self._network, preset=False, **settings
        )
        copy.networks.load_state_dict(self.networks.state_dict())
        copy.steps = self.steps
        return copy

    def _widened_source(self, excess: TooManyCandidates) -> EnvSource:
        return replace(self._source, capacities={**self._source.capacities, excess.key: 2 * excess.count})

    def _check_mask_is_given(self, observation: Any, mask: Any) -> None:
        if not self._source.mask_size:
            if mask is not None and not self._observations.choices:
                raise InputError("this agent was trained without action masks")
        elif mask is None and not _holds_mask(observation):
            warnings.warn("this agent was trained with action masks, and none was given", stacklevel=3)

    def _checked_tokens(self, rows: Array, memory: Array, deterministic: bool) -> Array:
        if not np.isfinite(rows).all():
            raise InputError("the observation is not finite")
        if self._observations.mask_size and self._actions.dead_ends(rows[:, self._observations.mask]).any():
            raise InputError("the action mask is empty")
        with self._acting():
            tokens = self._decide(self._tensor(rows), memory, None if deterministic else self._acting_rng)
        return tokens.numpy(force=True)


def _holds_mask(observation: Any) -> bool:
    first = observation[0] if isinstance(observation, list) and observation else observation
    return isinstance(first, dict) and MASK in first
