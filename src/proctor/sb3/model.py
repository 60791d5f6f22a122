"""What every algorithm of the layer shares: `learn`, `predict`, `save`, `load` and their companions."""

import inspect
import random
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from gymnasium import spaces

from proctor.agents.envs.observation_encoder import Array
from proctor.agents.envs.space_json import rebuild
from proctor.agents.envs.vector import Step
from proctor.agents.export.agents import Standardise, export_agent
from proctor.agents.saving import AgentState
from proctor.agents.settings import check_changeable
from proctor.core.errors import InputError, did_you_mean
from proctor.runs.recipes import validate
from proctor.runs.weights import set_weights
from proctor.sb3 import archive
from proctor.sb3.envs import normalisers_of, observed_space, source_of, vec_normalize_in, wrapped
from proctor.sb3.learning import Learning, Stopped
from proctor.sb3.logs import make_logger
from proctor.sb3.policies import PolicyView, network_settings, policy_name

_LACKING = {
    "use_sde": False,
    "use_sde_at_warmup": False,
    "rollout_buffer_class": None,
    "rollout_buffer_kwargs": None,
    "replay_buffer_class": None,
    "replay_buffer_kwargs": None,
}
"""The arguments that are taken only at these values."""
_FIXED_ONCE_BUILT = ("n_steps", "buffer_size", "policy_kwargs", "seed")
_USUAL_INTERVAL = -1
_NOT_STORED = ("policy", "env", "device", "_init_setup_model")
_OWN = (*_NOT_STORED, "n_envs", "start_time")
"""Any other attribute that holds plain data is the script's, and is saved."""


class Model(ABC):
    """An agent behind Stable-Baselines3's methods. Each argument is also an attribute, as it is there."""

    _kind: ClassVar[Any]
    _is_on_policy: ClassVar[bool] = False
    _agent: Any = None
    _learning: Learning
    action_noise: Any = None
    learning_rate: float | Callable[[float], float]
    stats_window_size = 100
    tensorboard_log: str | None
    policy_kwargs: dict[str, Any]
    verbose: int
    seed: int | None

    def _setup(self, arguments: Mapping[str, Any]) -> None:
        """Build the model from the `locals()` of its constructor."""
        self._names = [
            name
            for name in inspect.signature(type(self)._signature_owner()).parameters
            if name not in _NOT_STORED
        ]
        for name, usual in _LACKING.items():
            if (arguments.get(name) or usual) != usual:
                raise InputError(f"proctor.sb3 does not support {name}; remove it")
        vars(self).update({name: arguments[name] for name in self._names})
        self.policy_kwargs = dict(arguments["policy_kwargs"] or {})
        for name in ("learning_rate", "clip_range"):
            if not (
                callable(value := arguments.get(name, 0)) or (isinstance(value, Real) and float(value) >= 0)
            ):
                raise InputError(f"{name} is a number from 0 up, or a function of the remaining progress")
        self._policy_name = policy_name(arguments["policy"], self._kind.name)
        self._device = arguments["device"]
        self._logger: Any = None
        self._has_own_logger = False
        self._steps_before = 0
        """The agent's steps when `num_timesteps` was last 0."""
        self._total_timesteps = 0
        self._episode_num = 0
        self._trained_under: dict[str, list[Any]] | None = {}
        self.start_time = 0
        self.ep_info_buffer: deque[Any] = deque(maxlen=self.stats_window_size)
        self.ep_success_buffer: deque[Any] = deque(maxlen=self.stats_window_size)
        self.env = None if arguments["env"] is None else wrapped(arguments["env"])
        if self.env is not None:
            self._build(observed_space(self.env), self.env.action_space, getattr(self.env, "num_envs", 1))
        elif arguments["_init_setup_model"]:
            raise InputError("a model needs an environment; only load does without one")

    @classmethod
    def _signature_owner(cls) -> type:
        """Return the class of this layer that a script's own subclass derives from."""
        return next(each for each in cls.__mro__ if each.__module__.startswith("proctor.sb3."))

    @abstractmethod
    def _settings(self) -> dict[str, Any]:
        """Return the agent's hyperparameters, apart from those of its networks."""

    def _same(self, names: str) -> dict[str, Any]:
        """Return the arguments that the agent takes under the same names."""
        values = {name: getattr(self, name) for name in names.split()}
        return {name: each.item() if isinstance(each, np.generic) else each for name, each in values.items()}

    def _build(
        self, observation_space: spaces.Space[Any], action_space: spaces.Space[Any], count: int
    ) -> None:
        self._agent = None
        self.observation_space = observation_space
        self.action_space = action_space
        self.n_envs = count
        if self.seed is not None:
            self.set_random_seed(self.seed)
        networks = network_settings(self._kind.name, self._policy_name, self.policy_kwargs, observation_space)
        # Without a seed, a script that has seeded the global generators still repeats itself.
        seed = random.getrandbits(31) if self.seed is None else int(self.seed)
        source = source_of(observation_space, action_space)
        agent = self._kind(
            source, seed=seed, device=self._device, preset=False, n_envs=count, **self._settings() | networks
        )
        agent.host = self
        self.device = agent.device
        self.policy = PolicyView(agent.networks, self.predict)
        self._agent = agent

    def __setattr__(self, name: str, value: Any) -> None:
        """Pass a changed hyperparameter on to the agent, as scripts change them between and during calls."""
        is_setting = self._agent is not None and name in self._names
        if is_setting and (name in _FIXED_ONCE_BUILT or name in _LACKING):
            raise InputError(f"{name} cannot be changed on a model; save it, and pass {name}= to load")
        if self._agent is not None and name == "policy":
            self.set_parameters({"policy": value.state_dict()})
            return
        if self._agent is not None and name == "env" and value is not self.env:
            self._begin_new_episodes()
        super().__setattr__(name, value)
        if is_setting and name == "action_noise":
            self._agent._take_noise()
        if is_setting:
            self._pass_settings_on()

    def _pass_settings_on(self) -> None:
        agent = self._agent
        agent.settings = validate(
            agent.schema, agent.settings.model_dump() | self._settings(), type(self).__name__
        )
        agent._weights_were_restored()
        for optimiser in agent._optimisers.values():
            optimiser.max_norm = agent.settings.max_grad_norm

    @property
    def num_timesteps(self) -> int:
        return int((self._agent._opened or self._agent).steps - self._steps_before)

    @num_timesteps.setter
    def num_timesteps(self, steps: int) -> None:
        self._steps_before += self.num_timesteps - steps
        self._pass_settings_on()

    @property
    def _n_updates(self) -> int:
        """Stable-Baselines3 counts PPO's updates in epochs."""
        settings = self._agent.settings
        per_epoch = -(-settings.n_steps * self.n_envs // settings.batch_size) if self._is_on_policy else 1
        return int(-(-self._agent.updates // per_epoch))

    @property
    def _current_progress_remaining(self) -> float:
        return max(0.0, 1 - self.num_timesteps / self._total_timesteps) if self._total_timesteps else 1.0

    @property
    def lr_schedule(self) -> Callable[[float], float]:
        rate = self.learning_rate
        return rate if callable(rate) else lambda _: rate

    @lr_schedule.setter
    def lr_schedule(self, schedule: Callable[[float], float]) -> None:
        self.learning_rate = schedule

    @property
    def logger(self) -> Any:
        self._logger = self._logger or make_logger(self.verbose, None, "", is_new_run=False)
        return self._logger

    def set_logger(self, logger: Any) -> None:
        self._logger = logger
        self._has_own_logger = True

    def learn(
        self,
        total_timesteps: int,
        callback: Any = None,
        log_interval: int | None = _USUAL_INTERVAL,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Learn for this many steps. The log is written after each rollout of PPO, or else each 4
        episodes."""
        agent = self._agent
        if self.env is None:
            raise InputError("this model has no environment; pass env= to load, or call set_env")
        if reset_num_timesteps:
            self._begin_new_episodes()
            self._steps_before = agent.steps
            self._episode_num = 0
            self.ep_info_buffer.clear()
            self.ep_success_buffer.clear()
            self._pass_settings_on()
        self._total_timesteps = self.num_timesteps + int(total_timesteps)
        if not self._has_own_logger:
            name = tb_log_name or self._signature_owner().__name__
            self._logger = make_logger(
                self.verbose, self.tensorboard_log, name, is_new_run=reset_num_timesteps
            )
        interval = (1 if self._is_on_policy else 4) if log_interval == _USUAL_INTERVAL else log_interval
        self._learning = learning = Learning(self, callback, interval, self._total_timesteps)
        self._trained_under = {}
        self.start_time = time.time_ns()
        learning.begin()
        agent._goal = agent.steps
        agent.networks.train()
        try:
            with suppress(Stopped):
                agent.learn(int(total_timesteps), progress_bar=progress_bar)
        finally:
            # A stop or an interrupt can fall in the middle of a rollout.
            if agent._opened is not None and agent.steps != agent._opened.steps:
                agent.steps = agent._opened.steps
                agent._forget_episodes()
        self._trained_under = normalisers_of(self.env)
        learning.record_figures()
        learning.tell("on_training_end")
        return self

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, Any]:
        seen = _channels_first(self.observation_space, observation)
        return self._agent.predict(seen, state, episode_start, deterministic)  # type: ignore[no-any-return]

    def action_probabilities(self, observation: Any) -> Array:
        """Return the chance of each value of a `Discrete` action, for one observation or a batch."""
        return self._agent.action_probabilities(_channels_first(self.observation_space, observation))  # type: ignore[no-any-return]

    def export(self, path: str | Path, *, overwrite: bool = False) -> None:
        """Write the deterministic policy as an ONNX file. A `VecNormalize`'s statistics go inside it."""
        if (found := self._normalisers()) is None:
            raise InputError(
                "export takes in a VecNormalize only if no wrapper around it changes observations"
            )
        normalisers = {name: Standardise(*each) for name, each in found.items()}
        export_agent(self._agent, Path(path), overwrite=overwrite, max_candidates=0, normalisers=normalisers)

    def _normalisers(self) -> dict[str, list[Any]] | None:
        """Return those of the environment or, if it has none, those that the model was last trained under."""
        own = normalisers_of(self.env)
        return self._trained_under if own == {} else own

    def get_env(self) -> Any:
        return self.env

    def get_vec_normalize_env(self) -> Any:
        return vec_normalize_in(self.env)

    def set_env(self, env: Any, force_reset: bool = True) -> None:
        env = wrapped(env)
        for ours, theirs in (
            (self.observation_space, observed_space(env)),
            (self.action_space, env.action_space),
        ):
            if ours != theirs:
                raise InputError(f"the model was built for {ours}, and this environment has {theirs}")
        self.env = env
        if force_reset:
            self._begin_new_episodes()
        if (count := getattr(env, "num_envs", 1)) != self.n_envs:
            content = AgentState(self._agent).checkpoint(resumable=True)
            self._build(self.observation_space, self.action_space, count)
            AgentState(self._agent).restore(content, Path("the model"))

    def set_random_seed(self, seed: int | None = None) -> None:
        """Seed the global generators, which scripts and action noise rely on, and the agent's own."""
        if seed is None:
            return
        random.seed(int(seed))
        np.random.seed(seed)  # noqa: NPY002
        torch.manual_seed(seed)
        self.action_space.seed(int(seed))
        if self._agent is not None:
            self._agent._reseed(int(seed))

    def get_parameters(self) -> dict[str, dict[str, torch.Tensor]]:
        return {"policy": self.policy.state_dict()}

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto") -> None:
        given = load_path_or_dict
        weights = (
            given["policy"]
            if isinstance(given, Mapping)
            else archive.read_archive(given, ".zip")["agent"]["weights"]
        )
        set_weights(
            self.policy,
            weights if exact_match else self.policy.state_dict() | weights,
            Path("set_parameters"),
        )

    def save(
        self, path: Any, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None
    ) -> None:
        """Write the model as `path`, with `.zip` added if it has no suffix. The replay buffer is left out."""
        if include:
            raise InputError(
                "proctor.sb3 does not support save's include; for the buffer, use save_replay_buffer"
            )
        agent = AgentState(self._agent).checkpoint(resumable=True)
        agent["state"].pop("replay", None)
        agent["state"]["counts"][0] = self._steps_before + self.num_timesteps
        content = {
            "algorithm": self._signature_owner().__name__,
            "policy": self._policy_name,
            "arguments": {
                name: archive.stored(name, getattr(self, name))
                for name in self._names
                if name not in (exclude or ())
            },
            "counts": [self.n_envs, self._steps_before, self._total_timesteps, self._episode_num],
            "agent": agent,
            "normalisers": self._normalisers(),
            "attributes": {
                name: value
                for name, value in vars(self).items()
                if name not in (*self._names, *_OWN, *(exclude or ()))
                and name[0] != "_"
                and archive.is_plain(value)
            },
        }
        archive.write_archive(path, content, ".zip")

    @classmethod
    def load(
        cls,
        path: Any,
        env: Any = None,
        device: str | torch.device = "auto",
        custom_objects: Mapping[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Load a saved model. Keywords and `custom_objects` replace the arguments that it was built with."""
        content = archive.read_archive(path, ".zip")
        owner: Any = cls._signature_owner()
        if content.get("algorithm") != owner.__name__:
            raise InputError(f"{path}: holds {content.get('algorithm', 'no model')}, not {owner.__name__}")
        known = inspect.signature(owner).parameters
        # Scripts fill `custom_objects` with whatever any algorithm's pickles might need.
        changes = {key: value for key, value in (custom_objects or {}).items() if key in known} | kwargs
        for key in changes.keys() - (known.keys() - set(_NOT_STORED)):
            raise InputError(f"load: {owner.__name__} has no argument '{key}'; {did_you_mean(key, known)}")
        arguments = {
            name: archive.restored(name, value)
            for name, value in content["arguments"].items()
            if name not in changes
        }
        model = cls.__new__(cls)
        owner.__init__(
            model, content["policy"], None, device=device, _init_setup_model=False, **arguments | changes
        )
        count, model._steps_before, model._total_timesteps, model._episode_num = content["counts"]
        model._trained_under = content.get("normalisers", {})
        vars(model).update(content.get("attributes", {}))
        observations, actions, _ = content["agent"]["spaces"]
        model._build(
            rebuild(observations), rebuild(actions), count if env is None else getattr(env, "num_envs", 1)
        )
        check_changeable(model._agent.settings.model_dump(), content["agent"]["architecture"])
        if env is not None:
            model.set_env(env)
        if force_reset:
            content["agent"]["state"]["environments"] = None
        AgentState(model._agent).restore(content["agent"], path)
        return model

    def _begin_new_episodes(self) -> None:
        """Let go of the environments without closing them, since they are the script's."""
        self._agent._opened = self._agent._episodes_to_restore = None

    def _scheduled(self, name: str) -> float:
        value = getattr(self, name)
        return float(value(self._current_progress_remaining) if callable(value) else value)

    def _rollout_begins(self) -> None:
        self._learning.tell("on_rollout_start")

    def _stepped(self, tokens: Array, step: Step) -> None:
        self._learning.stepped(tokens, step)

    def _rollout_ends(self) -> None:
        self._learning.rollout_ends()


def _channels_first(space: spaces.Space[Any], observation: Any) -> Any:
    """Transpose the images of an observation that has not been through `VecTransposeImage`."""
    if isinstance(observation, tuple) and len(observation) == 2 and isinstance(observation[1], dict):
        raise InputError(
            "predict got the pair that an Env's reset returns; pass its first part, the observation"
        )
    if isinstance(space, spaces.Dict) and isinstance(observation, Mapping):
        return {key: _channels_first(space.spaces.get(key, space), each) for key, each in observation.items()}
    shape = space.shape or ()
    given = np.shape(observation)[-3:]
    return (
        np.moveaxis(observation, -1, -3)
        if len(shape) == 3 and shape != given == (*shape[1:], shape[0])
        else observation
    )
