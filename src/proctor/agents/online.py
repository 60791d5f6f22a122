"""An agent that acts in a system it does not step, and learns from whole episodes that it is handed."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor
from torch.nn import functional

from proctor.agents.agent import Agent
from proctor.agents.algorithms.a3c import A3C
from proctor.agents.algorithms.ddpg import DDPG
from proctor.agents.algorithms.dqn import DQN
from proctor.agents.algorithms.off_policy import OffPolicy
from proctor.agents.algorithms.on_policy import RolloutValues, evaluate_actions
from proctor.agents.algorithms.ppo import PPO
from proctor.agents.algorithms.sac import SAC
from proctor.agents.envs.observation_encoder import Array
from proctor.agents.envs.vector import Step
from proctor.core.errors import InputError
from proctor.core.nets.device import threads
from proctor.core.nets.distributions import ClippedNormal
from proctor.ops.returns import generalised_advantages
from proctor.ops.squashing import squashed_sample


class Experience(NamedTuple):
    """A discrete `action` counts from 0. `propensity` is None for a continuous one that a rule chose."""

    observation: Any
    allowed: Sequence[int] | None
    action: Any
    reward: float
    propensity: float | None


class Online:
    """`choices` is the size of a discrete action space, or None. Densities are on actions scaled to [−1,
    1]."""

    def __init__(self, agent: Agent[Any]) -> None:
        if not isinstance(agent, OffPolicy | PPO | A3C):
            raise InputError(f"the {agent.name} agent cannot learn live; pass its act as a fixed policy")
        self.agent: Any = agent
        space = agent._actions.space
        self.choices = int(space.n) if isinstance(space, spaces.Discrete) else None
        self.batch: list[list[Array]] = []
        """An on-policy agent's episodes since its last update."""

    def probabilities(self, observation: Any, allowed: Sequence[int]) -> Array:
        agent = self.agent
        open_ = np.isin(np.arange(self.choices or 0), allowed)
        rows = agent._tensor(self._rows([(observation, allowed)]))
        with threads(1), agent._acting():
            scores = agent._q(agent._inputs(rows)) if isinstance(agent, DQN) else agent._policy.policy(rows)
        scores = scores[0].cpu().double().masked_fill(torch.from_numpy(~open_), -torch.inf)
        if not isinstance(agent, DQN):
            return np.asarray(scores.softmax(dim=0).numpy())
        shares = agent._epsilon * open_ / open_.sum()
        shares[scores.argmax()] += 1 - agent._epsilon
        return np.asarray(shares)

    def sample(self, observation: Any, rng: np.random.Generator) -> tuple[Any, float]:
        agent = self.agent
        rows = agent._tensor(self._rows([(observation, None)]))
        with threads(1), agent._acting():
            if isinstance(agent, SAC):
                mean, log_std = agent._policy(agent._critics.encoder(agent._inputs(rows)))
                tokens, log_prob = squashed_sample(
                    mean, log_std, agent._normal_noise(rng, 1).to(agent.device)
                )
            elif isinstance(agent, DDPG):
                tokens = agent._decide(rows, None, rng)
                log_prob = _clipped_density(
                    agent._decide(rows, None, None), agent.settings.action_noise, tokens
                )
            else:
                tokens = agent._policy.choose(rows, rng)
                log_prob = agent._actions.log_prob(agent._policy.policy(rows), tokens)
        return agent._actions.each(tokens.numpy(force=True))[0], float(log_prob.double().exp())

    def learn(self, episode: Sequence[Experience]) -> None:
        agent = self.agent
        rows = self._rows([(each.observation, each.allowed) for each in episode])
        encode = agent._actions.layout.encode if self.choices is None else lambda action: [action]
        tokens = np.array([encode(each.action) for each in episode], np.float32)
        rewards = np.array([each.reward for each in episode], np.float32)
        ended = np.arange(len(episode)) == len(episode) - 1
        with threads(1), torch.enable_grad():
            if isinstance(agent, OffPolicy):
                self._replay(rows, tokens, rewards, ended)
            elif all(each.propensity for each in episode):
                self.batch.append(
                    [rows, tokens, rewards, ended, np.log([each.propensity or 1 for each in episode])]
                )
                self._improve()
            agent._count_episodes([(float(rewards.sum()), len(episode))])
            agent._flush_metrics()

    def state(self) -> dict[str, Any]:
        state = self.agent._state() | {"environments": None}
        return {"weights": dict(self.agent.networks.state_dict()), "state": state, "batch": self.batch}

    def restore(self, state: Mapping[str, Any]) -> None:
        try:
            self.agent.networks.load_state_dict(state["weights"])
        except RuntimeError:
            raise InputError(
                "the store holds an agent with other networks; use a new store or name"
            ) from None
        self.agent._restore(state["state"])
        self.batch = state["batch"]

    def _rows(self, seen: Sequence[tuple[Any, Sequence[int] | None]]) -> Array:
        encoding = self.agent._observations
        rows = np.empty((len(seen), encoding.size), encoding.dtype)
        for row, (observation, allowed) in zip(rows, seen, strict=True):
            mask = None if allowed is None else np.isin(np.arange(self.choices or 0), allowed)
            encoding.write(row, observation, mask)
        if not np.isfinite(rows).all():
            raise InputError("the observation is not finite")
        return rows

    def _replay(self, rows: Array, tokens: Array, rewards: Array, ended: Array) -> None:
        agent = self.agent
        settings = self.agent.settings
        next_rows = np.vstack([rows[1:], rows[-1:]])
        agent._forget_episodes()
        for at in range(len(rows)):
            own = slice(at, at + 1)
            step = Step(next_rows[own], rewards[own], ended[own], ended[own], np.ones(1, bool))
            agent.steps += 1
            agent._collected(agent._replay.add(rows[own], tokens[own], step))
            # A trained agent may come without its buffer, and a few outcomes must not undo what it knows.
            if len(agent._replay) > settings.learning_starts and agent.steps % settings.train_freq == 0:
                agent._follow_schedule()
                for _ in range(
                    settings.train_freq if settings.gradient_steps == -1 else settings.gradient_steps
                ):
                    agent.updates += 1
                    agent._train()
        if settings.normalize_observations:
            agent._inputs.update(agent._tensor(rows))

    def _improve(self) -> None:
        """Once there is a rollout's worth. Ratios are against the logged propensities, so late rewards
        count."""
        agent = self.agent
        settings = self.agent.settings
        wanted = agent._rollout.rewards.size if isinstance(agent, PPO) else settings.n_steps * settings.n_envs
        if sum(len(episode[0]) for episode in self.batch) < wanted:
            return
        arrays = [np.concatenate(part)[:, None] for part in zip(*self.batch, strict=True)]
        self.batch = []
        rows, tokens, rewards, ended, logged = map(agent._tensor, arrays)
        agent.steps += len(rows)
        agent._follow_schedule()
        with torch.set_grad_enabled(isinstance(agent, A3C)):
            seen = evaluate_actions(agent._policy, rows, tokens, ended, rows[ended])
        with torch.no_grad():
            advantages = generalised_advantages(
                self._scaled(rewards, ended),
                seen.values,
                seen.next_values,
                ended,
                ended,
                settings.gamma,
                settings.gae_lambda,
            )
        if isinstance(agent, PPO):
            used = np.ones(ended.shape, bool)
            agent._updater.update_on(rows, tokens, seen._replace(log_probs=logged.float()), advantages, used)
            agent._inputs.update(rows[:, 0])
        else:
            self._actor_critic_step(seen, advantages, logged)

    def _scaled(self, rewards: Tensor, ended: Tensor) -> Tensor:
        settings = self.agent.settings
        if isinstance(self.agent, A3C) or not settings.normalize_rewards:
            return rewards * getattr(settings, "reward_scale", 1.0)
        blank = torch.zeros_like(rewards)
        statistics = self.agent._scaler.statistics
        statistics.update(generalised_advantages(rewards, blank, blank, ended, ended, settings.gamma, 1.0))
        return (rewards * statistics.gain).clamp(-10, 10)  # type: ignore[no-any-return]

    def _actor_critic_step(self, seen: RolloutValues, advantages: Tensor, logged: Tensor) -> None:
        settings = self.agent.settings
        weights = (seen.log_probs.detach() - logged).exp().clamp(max=1).float()
        value_loss = functional.mse_loss(seen.values, advantages + seen.values.detach())
        loss = settings.vf_coef * value_loss - (weights * advantages * seen.log_probs).mean()
        self.agent._adam.minimise(loss - settings.ent_coef * seen.entropies.mean())
        self.agent.updates += 1


def _clipped_density(mean: Tensor, deviation: float, tokens: Tensor) -> Tensor:
    if not deviation:
        return torch.zeros(())
    return ClippedNormal.log_density(mean, torch.full_like(mean, deviation).log(), tokens).sum()
