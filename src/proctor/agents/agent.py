"""The learning half of an agent, which every algorithm shares: `learn`, `learn_from`, `metrics` and
`save`."""

import math
import sys
import warnings
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from proctor.agents.actor import Actor, Config
from proctor.agents.curves import Curves
from proctor.agents.envs.make import EnvSource
from proctor.agents.envs.observation_encoder import Array, TooManyCandidates
from proctor.agents.envs.vector import Environments, open_environments
from proctor.agents.export.agents import export_agent
from proctor.agents.nets.cuda_graph import CudaGraphUpdate, Update
from proctor.agents.nets.flat_adam import FlatAdam
from proctor.agents.saving import SavedFolders, load_agent
from proctor.agents.settings import Schedule
from proctor.core.episode import Group
from proctor.core.errors import InputError
from proctor.core.nets.device import one_blas_thread, threads
from proctor.core.splits import generator
from proctor.runs.ui import terminal

Callback: TypeAlias = Callable[[Any], bool | None]
Figures: TypeAlias = Tensor | Sequence[float]
_SMALL_NETWORK = 100_000
_RECORDS_KEPT = 2000


class Transition(NamedTuple):
    """One step of an episode that the agent did not collect itself.

    `probability` is that with which the action was chosen. PPO and A3C learn only where they have it.
    """

    observation: Any
    action: Any
    reward: float
    probability: float | None = None
    action_mask: Any = None


class EncodedEpisode(NamedTuple):
    """A given episode as arrays of [steps, ...]. `log_probs` is None if a step lacks its probability."""

    rows: Array
    tokens: Array
    rewards: Array
    log_probs: Array | None
    final_row: Array
    terminated: bool


class Agent(Actor[Config]):
    """Learns from step rewards. `env` is an id, `module:factory`, a factory, an Env, a VectorEnv or a Task.

    Other keywords are hyperparameters. Without any, an environment that has a tuned preset gets it. With
    `preset=True` they are laid over the preset, and with `preset=False` it is never used. `network` turns
    observations into features. It is a torch module, or a function from the observation space to one.
    """

    def __init__(
        self,
        env: Any,
        *,
        seed: int | None = None,
        device: str | torch.device = "auto",
        network: Any = None,
        preset: bool | None = None,
        **settings: Any,
    ) -> None:
        self._optimisers: dict[str, FlatAdam] = {}
        super().__init__(env, seed, device, network, preset, settings)
        self.updates = 0
        self.episodes = 0
        self._rng = generator(self.seed, "learning")
        self._goal = 0
        """The step at which `learn` stops."""
        self._learning_rate = 0.0
        self._lr_scale = 1.0
        self._recent: deque[tuple[float, int]] = deque(maxlen=100)
        self._records: deque[Group] = deque(maxlen=_RECORDS_KEPT)
        """A task's finished episodes, for the monitor to take."""
        self._figures: dict[str, float] = {}
        self._unread_figures: dict[Sequence[str], list[Any]] = {}
        self._curves = Curves()
        self._opened: Environments | None = None
        self._episodes_to_restore: dict[str, Any] | None = None
        self._folders = SavedFolders(self)

    @property
    def num_timesteps(self) -> int:
        return self.steps

    @property
    def curves(self) -> dict[str, Array]:
        """Each of `metrics` over all that the agent has learned, at up to 1,000 evenly spread `steps`."""
        return self._curves.columns()

    def learn(
        self,
        total_timesteps: int,
        callback: Callback | Sequence[Callback] | None = None,
        *,
        progress_bar: bool | None = None,
    ) -> Self:
        """Learn for this many more environment steps. A rollout's overshoot counts towards the next call.

        Each callback gets the agent after every rollout, or every 200 off-policy steps. It returns False to
        stop. A bar shows the progress if standard error is a terminal, unless `progress_bar` says otherwise.
        """
        if total_timesteps < 0:
            raise InputError(f"cannot learn for {total_timesteps} steps")
        callbacks = [] if callback is None else [callback] if callable(callback) else callback
        self._goal += int(total_timesteps)
        is_small = sum(len(optimiser.weights) for optimiser in self._optimisers.values()) < _SMALL_NETWORK
        try:
            with (
                threads(self.settings.threads or (1 if is_small else torch.get_num_threads())),
                one_blas_thread(),
                self._progress(progress_bar) as shown,
            ):
                while True:
                    try:
                        self._train_until_goal([*shown, *callbacks])
                        return self
                    except TooManyCandidates as excess:
                        self._rebuild(self._widened_source(excess))
        finally:
            self._goal = min(self._goal, self.steps)

    def learn_from(self, episode: Sequence[Transition], final_observation: Any = None) -> None:
        """Learn from a whole episode that was played elsewhere, by the same update that `learn` uses.

        Pass the `final_observation` if the episode was cut short and did not terminate.
        """
        if not episode:
            raise InputError("an episode needs at least one transition")
        terminated = final_observation is None
        last = episode[-1]
        observations = [
            *(step.observation for step in episode),
            last.observation if terminated else final_observation,
        ]
        masks = [*(step.action_mask for step in episode), last.action_mask if terminated else None]
        rows = self._rows_with_room(observations, masks)
        tokens = np.array([self._actions.layout.encode(step.action) for step in episode], np.float32)
        rewards = np.array([step.reward for step in episode], np.float32)
        if not np.isfinite(rewards).all():
            raise InputError("a transition's reward is not finite")
        probabilities = [step.probability or 0.0 for step in episode]
        log_probs = np.log(probabilities) if all(probabilities) else None
        with threads(1), torch.enable_grad():
            self._learn_from(EncodedEpisode(rows[:-1], tokens, rewards, log_probs, rows[-1:], terminated))
        self._count_episodes([(float(rewards.sum()), len(episode))])
        self._flush_metrics()
        self._curves.offer(self.steps, self.metrics)
        self._goal = self.steps
        if self._opened is not None:
            self._opened.steps = self.steps

    def metrics(self) -> dict[str, float]:
        """Return the counts, the mean return and length of the last 100 episodes, and the latest losses."""
        counts = {name: float(getattr(self, name)) for name in ("steps", "updates", "episodes")}
        means = np.mean(self._recent, axis=0).tolist() if self._recent else []
        return counts | dict(zip(("reward", "episode_length"), means, strict=False)) | self._figures

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write a run folder that `proctor.load` opens. One that another agent wrote needs `overwrite`."""
        self._folders.save(Path(folder), overwrite=overwrite)

    @classmethod
    def load(cls, folder: str | Path, env: Any = None, **options: Any) -> Self:
        """Load an agent of this kind. The arguments are those of `proctor.load`."""
        agent = load_agent(Path(folder), env, **options)
        if not isinstance(agent, cls):
            raise InputError(f"{folder}: holds {type(agent).__name__}, not {cls.__name__}")
        return agent

    def export(self, path: str | Path, *, overwrite: bool = False, max_candidates: int = 256) -> None:
        """Write the deterministic policy as an ONNX file, once that has been seen to act as the agent
        does."""
        export_agent(self, Path(path), overwrite=overwrite, max_candidates=max_candidates)

    def close(self) -> None:
        """Close the training environments."""
        if self._opened is not None:
            self._opened.close()
            self._opened = None

    @abstractmethod
    def _train_iteration(self) -> None:
        """Collect some experience, and learn from it."""

    def _learn_from(self, episode: EncodedEpisode) -> None:
        raise InputError(f"the {self.name} agent cannot learn from given episodes")

    @contextmanager
    def _learning(self) -> Iterator[None]:
        """Hold whatever has to live for as long as `learn` does."""
        yield

    def _forget_episodes(self) -> None:
        """Take note that the episodes that were under way will not go on."""

    def _reseed(self, seed: int) -> None:
        self.seed = seed
        self._rng = generator(seed, "learning")
        self._acting_rng = generator(seed, "acting")

    def _weights_were_restored(self) -> None:
        """Put back whatever among the weights is fixed by a setting."""

    @contextmanager
    def _progress(self, wanted: bool | None) -> Iterator[list[Callback]]:
        """Show a progress bar if one is wanted, and yield the callbacks that move it."""
        if not (sys.stderr and sys.stderr.isatty() if wanted is None else wanted):
            yield []
            return
        shown = self.steps
        with terminal.progress(self.name, max(0, self._goal - self.steps)) as advance:

            def move(agent: Self) -> None:
                nonlocal shown
                reached = min(self.steps, self._goal)
                advance(reached - shown, f"reward {self.metrics()['reward']:.4g}" if self._recent else "")
                shown = reached

            yield [move]

    def _train_until_goal(self, callbacks: Sequence[Callback]) -> None:
        with self._learning():
            while self.steps < self._goal:
                self._check_networks()
                self._train_iteration()
                self._flush_metrics()
                self._curves.offer(self.steps, self.metrics)
                answers = [callback(self) for callback in callbacks]
                if any(map(_is_false, answers)):
                    break

    def _rows_with_room(self, observations: Sequence[Any], masks: Sequence[Any]) -> Array:
        while True:
            try:
                return self._rows(observations, masks)
            except TooManyCandidates as excess:
                self._rebuild(self._widened_source(excess))

    def _rebuild(self, source: EnvSource) -> None:
        """Make room for more candidates. The weights and optimisers are kept, and buffered steps are not."""
        weights = self.networks.state_dict()
        optimisers = {name: optimiser.state for name, optimiser in self._optimisers.items()}
        self._build_anew(source)
        self.networks.load_state_dict(weights)
        self._restore_optimisers(optimisers)

    def _build_anew(self, source: EnvSource) -> None:
        self.close()
        self._source = source
        self._episodes_to_restore = None
        self._learning_rate = 0.0
        self._wider = None
        self._build_all()

    def _optimiser(self, name: str, network: nn.Module, eps: float = 1e-8) -> FlatAdam:
        self._optimisers[name] = FlatAdam(network.parameters(), self.settings.max_grad_norm, eps)
        return self._optimisers[name]

    def _as_cuda_graph(self, update: Update) -> CudaGraphUpdate:
        # A user's network may do things that cannot be recorded.
        return CudaGraphUpdate(update, self.device, enabled=self.settings.cuda_graphs and self._is_plain)

    def _scheduled(self, name: str, schedule: Schedule) -> float:
        """Return the present value of a setting that falls on a schedule."""
        return float(getattr(self.settings, name)) * self.settings.remaining(schedule, self.steps)

    def _follow_schedule(self) -> None:
        rate = self._scheduled("learning_rate", self.settings.schedule) * self._lr_scale
        if rate != self._learning_rate:
            self._learning_rate = rate
            for optimiser in self._optimisers.values():
                optimiser.rate.fill_(rate)

    @property
    def _environments(self) -> Environments:
        if self._opened is None:
            opened = self._open_environments()
            opened.steps = self.steps
            if self._episodes_to_restore is None or len(self._episodes_to_restore["rows"]) != opened.count:
                opened.reset()
                self._forget_episodes()
            elif not opened.restore(self._episodes_to_restore):
                warnings.warn("the environment could not be restored, so new episodes begin", stacklevel=4)
                self._forget_episodes()
            self._opened = opened
            self._episodes_to_restore = None
        return self._opened

    def _open_environments(self) -> Environments:
        return open_environments(
            self._source, self.settings.n_envs, self._observations, self._actions, self.seed
        )

    def _record(self, names: Sequence[str], figures: Figures) -> None:
        """Keep an update's figures. On a GPU they are read later, together, so that nothing waits."""
        if isinstance(figures, Tensor) and figures.is_cpu:
            figures = figures.tolist()
        self._unread_figures.setdefault(names, []).append(figures)
        if not isinstance(figures, Tensor) and not math.isfinite(sum(figures)):
            self._check_finite(names, figures)

    def _check_finite(self, names: Sequence[str], values: Sequence[float]) -> None:
        for name, value in zip(names, values, strict=True):
            if not math.isfinite(value):
                raise InputError(
                    f"step {self.steps}: {self.name}'s {name} is {str(value).replace('nan', 'NaN')}; "
                    "lower the learning rate, or scale the rewards and observations"
                )

    def _flush_metrics(self) -> None:
        unread = self._unread_figures
        self._unread_figures = {}
        for names, figures in unread.items():
            rows = torch.stack(figures).tolist() if isinstance(figures[0], Tensor) else figures
            means = [float(sum(column)) / len(rows) for column in zip(*rows, strict=True)]
            self._check_finite(names, means)
            self._figures |= dict(zip(names, means, strict=True))
        if self._opened is not None:
            self._count_episodes(self._opened.finished)
            self._records.extend(self._opened.records)
            self._opened.finished.clear()
            self._opened.records.clear()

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
            optimiser.follow_freezing()
            # The optimiser updates a flat tensor, which a parameter leaves if it is moved or cast.
            if optimiser.parameters[0].data_ptr() != optimiser.weights.data_ptr():
                raise InputError(
                    f"step {self.steps}: '{name}' was moved off {self.device}; pass device= instead"
                )

    def _state(self) -> dict[str, Any]:
        """Return all that learning on needs, besides the weights."""
        return {
            "counts": [self.steps, self.updates, self.episodes, min(self._goal, self.steps)],
            "recent": list(self._recent),
            "figures": self._figures,
            "curves": self._curves.state(),
            "random": self._rng.bit_generator.state,
            "optimisers": {name: optimiser.state for name, optimiser in self._optimisers.items()},
            "environments": self._episodes_to_restore if self._opened is None else self._opened.state(),
        }

    def _restore(self, state: Mapping[str, Any]) -> None:
        self.steps, self.updates, self.episodes, self._goal = state["counts"]
        self._recent.extend(state["recent"])
        self._figures = state["figures"]
        if "curves" in state:
            self._curves.restore(state["curves"])
        self._rng.bit_generator.state = state["random"]
        self._restore_optimisers(state["optimisers"])
        self._episodes_to_restore = state["environments"]

    def _restore_optimisers(self, states: Mapping[str, Mapping[str, Tensor]]) -> None:
        for name, optimiser in self._optimisers.items():
            for key, tensor in optimiser.state.items():
                tensor.copy_(states[name][key])


def _is_false(answer: Any) -> bool:
    """Say whether a callback returned False, as Python's, NumPy's or torch's boolean."""
    return (answer.item() if hasattr(answer, "item") and math.prod(answer.shape) == 1 else answer) is False
