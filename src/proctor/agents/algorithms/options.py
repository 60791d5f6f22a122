"""A two-level agent: a chooser picks an option, and a worker acts under it until it ends.

Both learn by PPO's objective. Left alone, options stay alike and add nothing. So the worker also earns
a bonus for moves that reveal its option to a discriminator (as in DIAYN, arXiv 1802.06070, but on the
change in the observation), and each option comes to head its own way. Holding to one for several steps
then carries the agent much further than random actions would. The bonus fades as the run goes on.

Where the options are the environment's own (`option_key`), they differ already. The bonus then goes to the
chooser, for the options that it seldom picks, so that none is dropped before the worker can use it.
"""

import numpy as np
import torch
from gymnasium import spaces
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from proctor.agents.agent import blank_memory
from proctor.agents.algorithms.on_policy import ActorCritic, evaluate_actions
from proctor.agents.algorithms.ppo import ClippedPolicyAgent, PPOSettings
from proctor.agents.envs.action_codec import ActionCodec
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.settings import Activation
from proctor.core.errors import InputError
from proctor.ops.returns import generalised_advantages


class OptionsSettings(PPOSettings):
    n_options: int = Field(default=4, ge=2)
    option_steps: PositiveInt = 8
    """An option ends after this many steps, or with its episode or rollout."""
    option_key: str | None = None
    """The entry of a masked `Dict` action space that tells the environment the option."""
    diversity: NonNegativeFloat = 0.1
    """The weight of the bonus that makes options differ."""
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
    """In a rollout that found no reward, it would blow noise up to full size."""


class Options(ClippedPolicyAgent[OptionsSettings]):
    """`act` remembers the running option. Begin an episode with `predict(..., episode_start=True)`."""

    name = "options"
    schema = OptionsSettings

    def _build(self) -> None:
        super()._build()
        settings = self.settings
        mask = self._observations.mask if self._observations.mask_size else None
        self._offered = None if settings.option_key is None else self._option_columns(settings.option_key)
        choices = ActionCodec(spaces.Discrete(settings.n_options), settings.n_options if self._offered else 0)
        self._chooser = ActorCritic(self._inputs, self._encoder(), choices, self._offered, settings)
        self._worker = ActorCritic(
            self._inputs, self._encoder(), self._actions, mask, settings, settings.n_options
        )
        for network in (self._chooser, self._worker):
            # Until a reward is found, whatever the critics say is noise, and the policies would follow it.
            nn.init.zeros_(list(network.critic.parameters())[-2])
        self._learners = (
            self._learner("chooser", self._chooser, "chooser_"),
            self._learner("worker", self._worker),
        )
        self._discriminator = self._add(
            "discriminator", nn.Linear(self._observations.width, settings.n_options, bias=False)
        )
        nn.init.orthogonal_(self._discriminator.weight, 3.0)
        self._discriminating = self._optimiser("discriminator", self._discriminator)

    def _option_columns(self, key: str) -> slice:
        """Where a row's mask says which options are allowed."""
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

    def _due(self, rows: Tensor, memory: Array) -> Array:
        """Which episodes need a new option: theirs has run out, or is no longer allowed."""
        due: Array = memory[:, 1] == 0
        if self._offered is not None:
            due |= rows[:, self._offered].cpu().numpy()[np.arange(len(memory)), memory[:, 0]] == 0
        return due

    def _decide(self, rows: Tensor, memory: Array, rng: np.random.Generator | None) -> Tensor:
        """Memory holds each episode's option, and the steps that it has left."""
        if (due := self._due(rows, memory)).any():
            memory[due, 0] = self._chooser.choose(rows, rng)[:, 0].cpu().numpy()[due]
            memory[due, 1] = self.settings.option_steps
        memory[:, 1] -= 1
        return self._worker.choose(self._under(rows, self._tensor(memory[:, 0].copy())), rng)

    def _under(self, rows: Tensor, options: Tensor) -> Tensor:
        running = functional.one_hot(options, self.settings.n_options).to(rows.dtype)
        under = torch.cat([rows, running], dim=-1)
        if self._offered is not None:
            # With every other option masked, the worker hands this one on and learns nothing about it.
            under[..., self._offered] = running
        return under

    def _train_iteration(self) -> None:
        rollout = self._rollout
        settings = self.settings
        environments = self._environments
        self._follow_schedule()
        memory = blank_memory(settings.n_envs)
        running = np.zeros(rollout.rewards.shape, np.int64)
        begins = np.zeros(rollout.rewards.shape, bool)

        def choose(step: int, rows: Array) -> Array:
            if step:
                memory[rollout.ended[step - 1] | ~rollout.valid[step - 1]] = 0
            begins[step] = self._due(torch.from_numpy(rows), memory)
            tokens = self._decide(self._tensor(rows), memory, self._rng)
            running[step] = memory[:, 0]
            return tokens.cpu().numpy()

        with self._acting():
            rollout.collect(environments, choose)
        rows, tokens, terminated, ended, places, tails = map(self._tensor, rollout.arrays())
        options = self._tensor(running)
        picks = options.unsqueeze(-1).float()
        under = self._under(rows, options)
        with self._acting():
            above = evaluate_actions(self._chooser, rows, picks, places, tails)
            below = evaluate_actions(self._worker, under, tokens, places, self._under(tails, options[places]))
        self.steps = environments.steps
        rewards = self._rewards()
        finishes = self._tensor(np.roll(begins, -1, axis=0))

        # With λ = 1 inside an option, the values in between cancel: the chooser is judged option by option.
        lam = torch.where(finishes, settings.gae_lambda, 1.0)
        advantages = generalised_advantages(
            rewards, above.values, above.next_values, terminated, ended, settings.gamma, lam
        )
        if self._offered is not None:
            rarity = self._diversity() * (-above.log_probs - above.entropies)
            above = above._replace(values=above.values - rarity)
            advantages = advantages + rarity
        self._learners[0].update_on(rows, picks, above, advantages, begins & rollout.valid)

        # The bonus is kept from the critic. As a return, it would be a reason never to end an episode.
        advantages = generalised_advantages(
            rewards, below.values, below.next_values, terminated, ended, settings.gamma, settings.gae_lambda
        )
        if self._offered is None:
            next_rows = rows.roll(-1, 0).masked_scatter(places.unsqueeze(-1), tails)
            bonus = self._diversity_bonus(rows, next_rows, options)
            below = below._replace(values=below.values - bonus)
            advantages = advantages + bonus
        self._learners[1].update_on(under, tokens, below, advantages, rollout.valid)
        self._inputs.update(self._tensor(rollout.rows[rollout.valid]))

    def _diversity_bonus(self, rows: Tensor, next_rows: Tensor, options: Tensor) -> Tensor:
        """log q(option | direction of the move), centred on the rollout's mean. Trains q once."""
        moves = functional.normalize(self._inputs(next_rows.flatten(0, 1)) - self._inputs(rows.flatten(0, 1)))
        surprise = functional.cross_entropy(self._discriminator(moves), options.flatten(), reduction="none")
        loss = surprise[self._tensor(self._rollout.valid.ravel())].mean().nan_to_num()
        self._discriminating.minimise(loss)
        self._record(("discriminator_loss",), loss.detach().unsqueeze(0))
        return self._diversity() * (surprise.mean() - surprise).detach().view_as(options)

    def _diversity(self) -> float:
        faded = self.steps / (self.settings.diversity_fraction * self.settings.schedule_steps)
        return self.settings.diversity * max(0.0, 1 - faded)
