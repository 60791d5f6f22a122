"""Acting and PPO's update, for one categorical action or one box of continuous ones."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from proctor.agents.envs.observation_encoder import Array
from proctor.agents.manual.layers import ArrayMlp, filled
from proctor.core.nets.distributions import MASKED

_HALF_LOG_TAU = 0.5 * math.log(2 * math.pi)
Backward = Callable[[Array, float], Array]
"""Maps the gradients of the log-probabilities, and of each row's entropy, to that of the outputs."""


class CategoricalHead:
    """The distribution of one categorical action. It works on [actions, batch], where sums are quick."""

    def sampler(self, noise: Array) -> Callable[[int, Array], Array]:
        """Given a rollout's Gumbel noise, return a function from a step and its logits to its tokens."""
        return lambda step, logits: (logits + noise[step]).argmax(1)[:, None]

    def evaluate(self, logits: Array, tokens: Array) -> tuple[Array, Callable[[], Array], Backward]:
        """Return the log-probabilities, a function that gives the entropies, and the backward pass."""
        logs = logits.T.copy()
        logs -= np.maximum.reduce(logs)
        chances = np.exp(logs)
        totals = np.add.reduce(chances)
        chances /= totals
        logs -= np.log(totals)
        chosen = np.arange(len(logs), dtype=np.float32)[:, None] == tokens.T

        def entropies() -> Array:
            return np.asarray(-np.add.reduce(chances * logs))

        def backward(of_log_probs: Array, of_entropy: float) -> Array:
            gradient = (chosen - chances) * of_log_probs
            if of_entropy:
                gradient -= of_entropy * chances * (logs + entropies())
            return np.ascontiguousarray(gradient.T)

        return np.add.reduce(logs * chosen), entropies, backward


class NormalHead:
    """A normal distribution that is clipped to [−1, 1], as `ClippedNormal` is.

    `log_std` holds the free log-deviations and their gradient. Without it, the network's outputs give them.
    The means are the outputs times `unit`, plus `origin`.
    """

    def __init__(self, log_std: tuple[Array, Array] | None, unit: Array | None, origin: Array | None) -> None:
        self.log_std = log_std
        self.unit = unit
        self.origin = origin

    def sampler(self, noise: Array) -> Callable[[int, Array], Array]:
        normal = special.ndtri(noise)

        def sample(step: int, outputs: Array) -> Array:
            mean, log_std = self._moments(outputs)
            tokens: Array = np.minimum(np.maximum(mean + np.exp(log_std) * normal[step], -1), 1)
            return tokens

        return sample

    def evaluate(self, outputs: Array, tokens: Array) -> tuple[Array, Callable[[], Array], Backward]:
        mean, log_std = self._moments(outputs)
        precision = np.exp(-log_std)
        deviations = (tokens - mean) * precision
        logs = -0.5 * np.square(deviations) - (log_std + _HALF_LOG_TAU)
        # This is minus the derivative of the log-probability by the deviation.
        pull = deviations.copy()
        inside = np.abs(tokens) < 1
        if len(edge := np.flatnonzero(~inside)):
            side = np.sign(tokens.take(edge))
            beyond = -side * deviations.take(edge).astype(np.float64)
            tails = special.log_ndtr(beyond)
            logs.put(edge, tails)
            pull.put(edge, side * np.exp(-0.5 * beyond * beyond - _HALF_LOG_TAU - tails))

        def entropies() -> Array:
            return np.broadcast_to((log_std + (_HALF_LOG_TAU + 0.5)).sum(axis=-1), len(tokens))

        def backward(of_log_probs: Array, of_entropy: float) -> Array:
            of_mean: Array = pull * precision * of_log_probs[:, None]
            of_log_std = pull * deviations - inside
            if self.log_std is not None:
                self.log_std[1][:] = of_log_probs.dot(of_log_std) + of_entropy * len(tokens)
                return of_mean if self.unit is None else of_mean * self.unit
            share = (log_std + 4) / 4.5
            of_spread = (of_log_std * of_log_probs[:, None] + of_entropy) * (4.5 * share * (1 - share))
            return np.concatenate([of_mean, of_spread], axis=1)

        return logs.dot(filled((1, logs.shape[1]), 1)[0]), entropies, backward

    def _moments(self, outputs: Array) -> tuple[Array, Array]:
        if self.log_std is not None:
            return outputs if self.unit is None else outputs * self.unit + self.origin, self.log_std[0]
        half = outputs.shape[1] // 2
        return outputs[:, :half], 4.5 * special.expit(outputs[:, half:] + 1) - 4


class ManualActorCritic:
    """An actor and a critic. `masks` are [batch, actions], and have no columns where nothing is masked."""

    def __init__(self, actor: ArrayMlp, critic: ArrayMlp, head: CategoricalHead | NormalHead) -> None:
        self.actor = actor
        self.critic = critic
        self.head = head

    def outputs(self, inputs: Array, masks: Array) -> Array:
        return _masked(self.actor(inputs), masks)

    def differentiate_ppo_loss(
        self,
        inputs: Array,
        masks: Array,
        tokens: Array,
        targets: Array,
        *,
        clip: float,
        value_clip: float | None,
        normalize_advantage: bool,
        vf_coef: float,
        ent_coef: float,
    ) -> tuple[float, float, float, float]:
        """Write the gradients, and return the policy loss, the value loss, the KL and the clipped share.

        The rows of `targets` are the old log-probabilities, the advantages, the returns and the old values.
        """
        old_log_probs, advantages, returns, old_values = targets
        count = len(inputs)
        means = filled((1, count), 1 / count)[0]
        if normalize_advantage and count > 1:
            advantages = advantages - means.dot(advantages)
            advantages *= (float(advantages.dot(advantages)) / count + 1e-16) ** -0.5
        outputs, trail = self.actor.traced(inputs)
        log_probs, _, backward = self.head.evaluate(_masked(outputs, masks), tokens)
        log_ratio = log_probs - old_log_probs
        ratio = np.exp(log_ratio)
        plain = ratio * advantages
        clipped = np.minimum(np.maximum(ratio, 1 - clip), 1 + clip) * advantages
        binds = clipped < plain
        policy_loss = -float(means.dot(np.minimum(plain, clipped)))
        plain[binds] = 0
        self.actor.backward(backward(plain * (-1 / count), -ent_coef / count), trail)

        outputs, trail = self.critic.traced(inputs)
        values = outputs[:, 0]
        slope: Array | float = 2 * vf_coef / count
        if value_clip is not None:
            slope = (np.abs(values - old_values) <= value_clip) * np.float32(slope)
            values = old_values + (values - old_values).clip(-value_clip, value_clip)
        errors = values - returns
        self.critic.backward((errors * slope)[:, None], trail)
        approx_kl = float(means.dot(ratio - log_ratio)) - 1
        return policy_loss, float(errors.dot(errors)) / count, approx_kl, np.count_nonzero(binds) / count


def _masked(outputs: Array, masks: Array) -> Array:
    if masks.shape[1]:
        outputs[masks == 0] = MASKED
    return outputs
