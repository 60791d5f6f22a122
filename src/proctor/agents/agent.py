"""What every agent shares: its environments, `learn`, `act`, `metrics` and its state."""

import math
import secrets
import warnings
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from proctor.agents.envs.action_codec import ActionCodec
from proctor.agents.envs.make import find_source
from proctor.agents.envs.observation_encoder import MASK, Array, ObservationEncoder
from proctor.agents.envs.supported_spaces import check_suitable
from proctor.agents.envs.vector import Environments, open_environments
from proctor.agents.nets.cuda_graph import CudaGraphUpdate, Update
from proctor.agents.nets.encoders import Encoder, Inputs
from proctor.agents.nets.flat_adam import FlatAdam
from proctor.agents.settings import AgentSettings, preset_for
from proctor.core.errors import InputError
from proctor.core.nets.device import choose_device, one_blas_thread, seeded, threads
from proctor.core.splits import generator
from proctor.runs.recipes import validate

Config = TypeVar("Config", bound=AgentSettings)
Callback: TypeAlias = Callable[[Any], bool | None]
_SMALL_NETWORK = 100_000


class Agent(ABC, Generic[Config]):
    """`env` is an id, `module:factory`, a factory, an Env or a VectorEnv. Other keywords are hyperparameters.

    They default to the preset tuned for that id, if there is one and `preset` is true. `network` turns
    observations into features: a torch module, or a function from the observation space to one.
    """

    name: ClassVar[str]
    schema: type[Config]

    def __init__(
        self,
        env: Any,
        *,
        seed: int | None = None,
        device: str | torch.device = "auto",
        network: Any = None,
        preset: bool = True,
        **settings: Any,
    ) -> None:
        self._source = source = find_source(env)
        check_suitable(self.name, source.action_space)
        defaults = preset_for(self.name, source.name) if preset else {}
        defaults |= {} if source.count is None else {"n_envs": source.count}
        self.settings = validate(self.schema, defaults | settings, type(self).__name__)
        if source.count not in (None, 1, self.settings.n_envs):
            raise InputError(f"n_envs is {self.settings.n_envs}, but the VectorEnv holds {source.count}")
        self.seed = secrets.randbits(31) if seed is None else seed
        self.device = choose_device(str(device))
        self.steps = self.updates = self.episodes = 0
        self._on_cpu = self.device.type == "cpu"

        self._observations = ObservationEncoder(source.observation_space, source.mask_size)
        self._actions = ActionCodec(source.action_space, source.mask_size)
        self._network = network
        self._rng = generator(self.seed, "learning")
        self._acting_rng = generator(self.seed, "acting")
        self._goal = 0
        self._rate = 0.0
        self._recent: deque[tuple[float, int]] = deque(maxlen=100)
        self._figures: dict[str, float] = {}
        self._pending: dict[Sequence[str], list[Tensor]] = {}
        self._memory = blank_memory(1)
        self._opened: Environments | None = None
        self._episodes_to_restore: dict[str, Any] | None = None
        self._folders: dict[Path, int | None] = {}
        """The folders that it may write to, each with the mark of the last checkpoint if it descends from
        that."""
        self._validators: dict[Path, Callable[[Any], float]] = {}
        """How a `KeepBest` scores the agents that it keeps in each folder."""

        self.networks = nn.ModuleDict()
        self._optimisers: dict[str, FlatAdam] = {}
        # One thread, because orthogonal initialisation rounds differently with more.
        with seeded(self.seed, "weights"), threads(1):
            inputs = Inputs(self._observations, normalise=self.settings.normalize_observations)
            self._inputs = self._add("inputs", inputs)
            self._build()

    @property
    def num_timesteps(self) -> int:
        return self.steps

    def learn(self, total_timesteps: int, callback: Callback | Sequence[Callback] | None = None) -> Self:
        """Learn for this many more environment steps. A rollout's overshoot counts towards the next call.

        Each callback gets the agent after every rollout, or 200 off-policy steps. Returning False stops it.
        """
        if total_timesteps < 0:
            raise InputError(f"cannot learn for {total_timesteps} steps")
        callbacks = [] if callback is None else [callback] if callable(callback) else callback
        self._goal += int(total_timesteps)
        small = sum(len(optimiser.weights) for optimiser in self._optimisers.values()) < _SMALL_NETWORK
        try:
            with (
                threads(self.settings.threads or (1 if small else torch.get_num_threads())),
                self._learning(),
                one_blas_thread(),
            ):
                while self.steps < self._goal:
                    self._check_networks()
                    self._train_iteration()
                    self._flush_metrics()
                    if any([_is_false(each(self)) for each in callbacks]):  # noqa: C419 - every callback runs
                        break
        finally:
            self._goal = min(self._goal, self.steps)
        return self

    def act(self, observation: Any, deterministic: bool = True, *, action_mask: Any = None) -> Any:
        """The action for one observation."""
        row = np.empty((1, self._observations.size), self._observations.dtype)
        self._observations.write(row[0], observation, action_mask)
        self._check_masks(row, observation, action_mask)
        return self._actions.each(self._decide_checked(row, self._memory, deterministic))[0]

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """As in Stable-Baselines3: the action for one observation or a batch, and a state to pass back."""
        count = self._observations.batch_size(observation)
        if count is None:
            if episode_start is not None and np.any(episode_start):
                self._memory = blank_memory(1)
            action = self.act(observation, deterministic, action_mask=action_masks)
            return np.asarray(action) if isinstance(action, int) else action, None
        rows = self._observations.rows(observation, count, action_masks)
        self._check_masks(rows, observation, action_masks)
        memory = blank_memory(count) if state is None else state.copy()
        if episode_start is not None:
            memory[np.asarray(episode_start, bool)] = 0
        tokens = self._decide_checked(rows, memory, deterministic)
        return self._actions.batched(tokens), memory if memory.any() else None

    def metrics(self) -> dict[str, float]:
        """Counts, the mean return and length of the last 100 episodes, and the latest updates' figures."""
        counts = {name: float(getattr(self, name)) for name in ("steps", "updates", "episodes")}
        means = np.mean(self._recent, axis=0).tolist() if self._recent else []
        return counts | dict(zip(("reward", "episode_length"), means, strict=False)) | self._figures

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write a run folder that `proctor.load` opens. One that another agent wrote needs `overwrite`."""
        from proctor.agents.saving import save_agent

        save_agent(self, Path(folder), overwrite=overwrite)

    @classmethod
    def load(cls, folder: str | Path, env: Any = None, **options: Any) -> Self:
        """As `proctor.load`, for an agent of this kind."""
        from proctor.agents.saving import load_agent

        agent = load_agent(Path(folder), env, **options)
        if not isinstance(agent, cls):
            raise InputError(f"{folder}: holds {type(agent).__name__}, not {cls.__name__}")
        return agent

    def close(self) -> None:
        """Close the training environments."""
        if self._opened is not None:
            self._opened.close()
            self._opened = None

    @abstractmethod
    def _build(self) -> None:
        """Add the networks and their optimisers."""

    @abstractmethod
    def _train_iteration(self) -> None:
        """Collect some experience, and learn from it."""

    @abstractmethod
    def _decide(self, rows: Tensor, memory: Array, rng: np.random.Generator | None) -> Tensor:
        """Tokens for rows: the best without a generator. `memory`, the episodes' state, changes in place."""

    @contextmanager
    def _learning(self) -> Iterator[None]:
        """Holds whatever has to live for as long as `learn` does."""
        yield

    def _add(self, name: str, network: Any) -> Any:
        self.networks[name] = network.to(self.device)
        return network

    def _encoder(self) -> Encoder:
        return Encoder(self._observations, self._network)

    def _optimiser(self, name: str, network: nn.Module, eps: float = 1e-8) -> FlatAdam:
        self._optimisers[name] = FlatAdam(network.parameters(), self.settings.max_grad_norm, eps)
        return self._optimisers[name]

    def _as_cuda_graph(self, update: Update) -> CudaGraphUpdate:
        # A user's network may do things that cannot be recorded.
        return CudaGraphUpdate(
            update, self.device, enabled=self.settings.cuda_graphs and self._network is None
        )

    def _follow_schedule(self) -> None:
        rate = self.settings.learning_rate * self.settings.remaining(self.settings.schedule, self.steps)
        if rate != self._rate:
            self._rate = rate
            for optimiser in self._optimisers.values():
                optimiser.rate.fill_(rate)

    def _tensor(self, array: Array) -> Tensor:
        tensor = torch.from_numpy(array)
        return tensor if self._on_cpu else tensor.to(self.device)

    @contextmanager
    def _acting(self) -> Iterator[None]:
        """No gradients, and a user's dropout or batch normalisation switched to evaluation."""
        switch = self._network is not None and self.networks.training
        if switch:
            self.networks.eval()
        try:
            with torch.inference_mode():
                yield
        finally:
            if switch:
                self.networks.train()

    @property
    def _environments(self) -> Environments:
        if self._opened is None:
            opened = open_environments(
                self._source, self.settings.n_envs, self._observations, self._actions, self.seed
            )
            opened.steps = self.steps
            if self._episodes_to_restore is None:
                opened.reset()
                self._forget_episodes()
            elif not opened.restore(self._episodes_to_restore):
                warnings.warn("the environment could not be restored, so new episodes begin", stacklevel=4)
                self._forget_episodes()
            self._opened = opened
            self._episodes_to_restore = None
        return self._opened

    def _forget_episodes(self) -> None:
        """The episodes that were under way will not go on."""

    def _record(self, names: Sequence[str], figures: Tensor) -> None:
        """Keep an update's figures. On a GPU they are read later, together, so that nothing waits."""
        self._pending.setdefault(names, []).append(figures)
        if figures.is_cpu:
            self._check_finite(names, figures.tolist())

    def _check_finite(self, names: Sequence[str], values: Sequence[float]) -> None:
        for name, value in zip(names, values, strict=True):
            if not math.isfinite(value):
                raise InputError(
                    f"step {self.steps}: {self.name}'s {name} is {str(value).replace('nan', 'NaN')}; "
                    "lower the learning rate, or scale the rewards and observations"
                )

    def _flush_metrics(self) -> None:
        pending = self._pending
        self._pending = {}
        for names, figures in pending.items():
            means = torch.stack(figures).mean(dim=0).tolist()
            self._check_finite(names, means)
            self._figures |= dict(zip(names, means, strict=True))
        if self._opened is not None:
            self._count_episodes(self._opened.finished)
            self._opened.finished.clear()

    def _count_episodes(self, finished: Sequence[tuple[float, int]]) -> None:
        self.episodes += len(finished)
        self._recent.extend(finished)

    def _check_networks(self) -> None:
        for name, network in self.networks.items():
            if not network.training:
                raise InputError(
                    f"step {self.steps}: '{name}' is in evaluation mode; call agent.networks.train()"
                )
        for name, optimiser in self._optimisers.items():
            # The optimiser updates a flat tensor, which a parameter leaves if it is moved or cast.
            if optimiser.parameters[0].data_ptr() != optimiser.weights.data_ptr():
                raise InputError(
                    f"step {self.steps}: '{name}' was moved off {self.device}; pass device= instead"
                )

    def _check_masks(self, rows: Array, observation: Any, given: Any) -> None:
        if not self._observations.mask_size:
            if given is not None:
                raise InputError("this agent was trained without action masks")
        elif given is None and not (isinstance(observation, dict) and MASK in observation):
            warnings.warn("this agent was trained with action masks, and none was given", stacklevel=3)
        elif self._actions.dead_ends(rows[:, self._observations.mask]).any():
            raise InputError("the action mask is empty")

    def _decide_checked(self, rows: Array, memory: Array, deterministic: bool) -> Array:
        if not np.isfinite(rows).all():
            raise InputError("the observation is not finite")
        with self._acting():
            tokens = self._decide(self._tensor(rows), memory, None if deterministic else self._acting_rng)
        return tokens.numpy(force=True)

    def _state(self) -> dict[str, Any]:
        """All that learning on needs, besides the weights."""
        return {
            "counts": [self.steps, self.updates, self.episodes, min(self._goal, self.steps)],
            "recent": list(self._recent),
            "figures": self._figures,
            "random": self._rng.bit_generator.state,
            "optimisers": {name: optimiser.state for name, optimiser in self._optimisers.items()},
            "environments": self._episodes_to_restore if self._opened is None else self._opened.state(),
        }

    def _restore(self, state: Mapping[str, Any]) -> None:
        self.steps, self.updates, self.episodes, self._goal = state["counts"]
        self._recent.extend(state["recent"])
        self._figures = state["figures"]
        self._rng.bit_generator.state = state["random"]
        for name, optimiser in self._optimisers.items():
            for key, tensor in optimiser.state.items():
                tensor.copy_(state["optimisers"][name][key])
        self._episodes_to_restore = state["environments"]


def _is_false(answer: Any) -> bool:
    """Say whether a callback returned False, as Python's, NumPy's or torch's boolean."""
    return (answer.item() if hasattr(answer, "item") and math.prod(answer.shape) == 1 else answer) is False


def blank_memory(count: int) -> Array:
    """The state of episodes that have just begun. Only the options agent has any."""
    return np.zeros((count, 2), np.int64)
