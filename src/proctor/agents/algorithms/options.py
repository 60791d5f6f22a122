"""A two-level agent: a chooser picks an option, and a worker acts under it until it ends.

Both learn by PPO's objective. Left alone, options stay alike and add nothing. So the worker also earns
a bonus for moves that reveal its option to a discriminator (as in DIAYN, arXiv 1802.06070, but on the
change in the observation), and each option comes to head its own way. Holding to one for several steps
then carries the agent much further than random actions would. The chooser is rewarded for reaching places
that it has seldom seen. Both bonuses fade as the run goes on.

Where the options are the environment's own (`option_key`), they differ already. The bonus then goes to the
chooser, for the options that it seldom picks, so that none is dropped before the worker can use it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from proctor.agents.algorithms.novelty import VisitCounts
from proctor.agents.algorithms.on_policy import ActorCritic, evaluate_actions
from proctor.agents.algorithms.ppo import ClippedPolicyAgent
from proctor.agents.algorithms.ppo_updater import PPOSettings, PPOUpdater
from proctor.agents.envs.action_codec import ActionCodec
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.settings import Activation
from proctor.core.errors import InputError
from proctor.core.splits import generator
from proctor.ops.returns import generalised_advantages


class OptionsSettings(PPOSettings):
    n_options: int = Field(default=4, ge=2)
    option_steps: PositiveInt = 8
    """An option ends after this many steps, or with its episode or rollout."""
    option_key: str | None = None
    """The entry of a masked `Dict` action space that tells the environment the option."""
    diversity: NonNegativeFloat = 0.1
    """The weight of the bonus that makes options differ."""
    novelty: NonNegativeFloat = 0.03
    """The weight of the chooser's reward for reaching rarely seen observations. It fades as `diversity`
    does."""
    diversity_fraction: float = Field(default=0.5, gt=0, le=1)
    """The share of `schedule_steps` over which the bonus fades. The rest is for the real reward alone."""
    ent_coef: NonNegativeFloat = 0.01
    n_envs: int = Field(default=32, ge=1, le=4096)
    n_steps: PositiveInt | None = 64
    batch_size: PositiveInt = 256
    n_epochs: PositiveInt = 4
    learning_rate: PositiveFloat = 3e-3
    activation: Activation = "relu"
    normalize_advantage: bool = False
    """Whether to standardise advantages. In a rollout that found no reward, that would magnify noise."""


class Options(ClippedPolicyAgent[OptionsSettings]):
    """A two-level agent. `act` remembers the running option, so begin an episode with `predict(...,
    episode_start=True)`.
    """

    name = "options"
    schema = OptionsSettings
    _has_logits = False
    _remembers_in_predict = True

    def _build(self) -> None:
        super()._build()
        settings = self.settings
        mask = self._observations.mask if self._observations.mask_size else None
        self._offered = None if settings.option_key is None else self._option_columns(settings.option_key)
        choices = ActionCodec(spaces.Discrete(settings.n_options), settings.n_options if self._offered else 0)
        self._chooser = ActorCritic(self._inputs, self._encoder(), choices, self._offered, settings)
        # Only a network that scores each candidate can choose among any number of them.
        chooses = self._actions.layout.choice is not None
        self._worker = ActorCritic(
            self._inputs,
            self._encoder(logits=chooses),
            self._actions,
            mask,
            settings,
            settings.n_options,
            own_logits=chooses,
        )
        for network in (self._chooser, self._worker):
            # Until a reward is found, whatever the critics say is noise, and the policies would follow it.
            nn.init.zeros_(list(network.critic.parameters())[-2])
        self._chooser_updater = PPOUpdater(self, "chooser", self._add("chooser", self._chooser), "chooser_")
        self._worker_updater = PPOUpdater(self, "worker", self._add("worker", self._worker))
        self._discriminator = self._add(
            "discriminator", nn.Linear(self._inputs.pooled_width, settings.n_options, bias=False)
        )
        nn.init.orthogonal_(self._discriminator.weight, 3.0)
        self._discriminating = self._optimiser("discriminator", self._discriminator)
        self._visits = VisitCounts(self._inputs.pooled_width, generator(self.seed, "novelty"))

    def _blank_memory(self, count: int) -> Array:
        return np.zeros((count, 2), np.int64)

    def _option_columns(self, key: str) -> slice:
        """Return the columns of a row's mask that say which options are allowed."""
        space = self._actions.space
        count = self.settings.n_options
        entries = space.spaces if isinstance(space, spaces.Dict) else {}
        sizes = [int(each.n) for each in entries.values() if isinstance(each, spaces.Discrete)]
        if (
            entries.get(key) != spaces.Discrete(count)
            or len(sizes) < len(entries)
            or not self._observations.mask_size
        ):
            raise InputError(
                f"option_key needs a masked Dict of Discrete actions, whose '{key}' has {count} values"
            )
        start = self._observations.width + sum(sizes[: list(entries).index(key)])
        return slice(start, start + count)

    def _needs_option(self, rows: Tensor, memory: Array) -> Array:
        """Say which episodes need a new option, as theirs has run out or is no longer allowed."""
        due: Array = memory[:, 1] == 0
        if self._offered is not None:
            due |= rows[:, self._offered].cpu().numpy()[np.arange(len(memory)), memory[:, 0]] == 0
        return due

    def _decide(self, rows: Tensor, memory: Array, rng: np.random.Generator | None) -> Tensor:
        """Act under each episode's option. The memory holds that option, and the steps that it has left."""
        if (due := self._needs_option(rows, memory)).any():
            memory[due, 0] = self._chooser.choose(rows, rng)[:, 0].cpu().numpy()[due]
            memory[due, 1] = self.settings.option_steps
        memory[:, 1] -= 1
        return self._worker.choose(self._with_option(rows, self._tensor(memory[:, 0].copy())), rng)

    def _greedy(self, rows: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        option, left = memory.unbind(1)
        due = left == 0
        if self._offered is not None:
            due = due | (rows[:, self._offered].gather(1, option.unsqueeze(1)).squeeze(1) == 0)
        option = torch.where(due, self._chooser.choose(rows, None)[:, 0].long(), option)
        left = torch.where(due, self.settings.option_steps, left) - 1
        return self._worker.choose(self._with_option(rows, option), None), torch.stack([option, left], dim=1)

    def _cloning_objective(self, rows: Tensor, tokens: Tensor) -> Tensor:
        """Every option is taught the demonstrated action, unless the action itself names the option."""
        options = torch.arange(len(rows), device=rows.device) % self.settings.n_options
        chosen = torch.zeros(len(rows), device=rows.device)
        if self.settings.option_key is not None:
            assert isinstance(self.action_space, spaces.Dict)
            options = tokens[:, list(self.action_space).index(self.settings.option_key)].long()
            chosen = self._chooser.actions.log_prob(self._chooser.policy(rows), options.unsqueeze(1))
        return chosen + self._actions.log_prob(self._worker.policy(self._with_option(rows, options)), tokens)

    def _with_option(self, rows: Tensor, options: Tensor) -> Tensor:
        running = functional.one_hot(options, self.settings.n_options).to(rows.dtype)
        worker_rows = torch.cat([rows, running], dim=-1)
        if self._offered is not None:
            # With every other option masked, the worker hands this one on and learns nothing about it.
            worker_rows[..., self._offered] = running
        return worker_rows

    def _train_iteration(self) -> None:
        buffer = self._buffer
        settings = self.settings
        environments = self._environments
        self._follow_schedule()
        memory = self._blank_memory(settings.n_envs)
        running = np.zeros(buffer.rewards.shape, np.int64)
        begins = np.zeros(buffer.rewards.shape, bool)

        def choose(step: int, rows: Array) -> Array:
            if step:
                memory[buffer.ended[step - 1] | ~buffer.valid[step - 1]] = 0
            begins[step] = self._needs_option(torch.from_numpy(rows), memory)
            tokens = self._decide(self._tensor(rows), memory, self._rng)
            running[step] = memory[:, 0]
            return tokens.cpu().numpy()

        with self._acting():
            rollout = buffer.collect(environments, choose)
        rows, tokens, _, terminated, ended, _, needs_bootstrap, final_rows = map(self._tensor, rollout[:8])
        options = self._tensor(running)
        picks = options.unsqueeze(-1).float()
        worker_rows = self._with_option(rows, options)
        with self._acting():
            chooser_values = evaluate_actions(self._chooser, rows, picks, needs_bootstrap, final_rows)
            worker_values = evaluate_actions(
                self._worker,
                worker_rows,
                tokens,
                needs_bootstrap,
                self._with_option(final_rows, options[needs_bootstrap]),
            )
        self.steps = environments.steps
        rewards = self._scaled_rewards(rollout)
        finishes = self._tensor(np.roll(begins, -1, axis=0))
        next_rows = rows.roll(-1, 0).masked_scatter(needs_bootstrap.unsqueeze(-1), final_rows)
        chooser_rewards = rewards
        if self._offered is None and (weight := self._faded(settings.novelty)):
            novelty = self._visits.novelty(self._inputs.pooled(next_rows.flatten(0, 1)).numpy(force=True))
            chooser_rewards = rewards + weight * self._tensor(novelty).view_as(rewards)

        # With λ = 1 inside an option, the values in between cancel: the chooser is judged option by option.
        lam = torch.where(finishes, settings.gae_lambda, 1.0)
        advantages = generalised_advantages(
            chooser_rewards,
            chooser_values.values,
            chooser_values.next_values,
            terminated,
            ended,
            settings.gamma,
            lam,
        )
        if self._offered is not None:
            rarity = self._faded(self.settings.diversity) * (
                -chooser_values.log_probs - chooser_values.entropies
            )
            chooser_values = chooser_values._replace(values=chooser_values.values - rarity)
            advantages = advantages + rarity
        self._chooser_updater.update(rows, picks, chooser_values, advantages, begins & rollout.valid)

        # The bonus is kept from the critic. As a return, it would be a reason never to end an episode.
        advantages = generalised_advantages(
            rewards,
            worker_values.values,
            worker_values.next_values,
            terminated,
            ended,
            settings.gamma,
            settings.gae_lambda,
        )
        if self._offered is None:
            bonus = self._diversity_bonus(rows, next_rows, options)
            worker_values = worker_values._replace(values=worker_values.values - bonus)
            advantages = advantages + bonus
        self._worker_updater.update(worker_rows, tokens, worker_values, advantages, rollout.valid)
        self._inputs.update(self._tensor(rollout.rows[rollout.valid]))

    def _diversity_bonus(self, rows: Tensor, next_rows: Tensor, options: Tensor) -> Tensor:
        """Return the log-probability that q gives the option from the move, centred, and train q once."""
        moves = functional.normalize(
            self._inputs.pooled(next_rows.flatten(0, 1)) - self._inputs.pooled(rows.flatten(0, 1))
        )
        surprise = functional.cross_entropy(self._discriminator(moves), options.flatten(), reduction="none")
        loss = surprise[self._tensor(self._buffer.valid.ravel())].mean().nan_to_num()
        self._discriminating.minimise(loss)
        self._record(("discriminator_loss",), loss.detach().unsqueeze(0))
        return self._faded(self.settings.diversity) * (surprise.mean() - surprise).detach().view_as(options)

    def _faded(self, weight: float) -> float:
        faded = self.steps / (self.settings.diversity_fraction * self.settings.schedule_steps)
        return weight * max(0.0, 1 - faded)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"visits": self._visits.counts}

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        self._visits.counts[:] = state.get("visits", 0)
