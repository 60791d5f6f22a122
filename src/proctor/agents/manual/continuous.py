"""The gradients of SAC's and TD3's losses: critics of a continuous action, and actors that climb them."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from proctor.agents.envs.observation_encoder import Array
from proctor.agents.manual.layers import ArrayMlp

LOG_STD_BOUNDS = (-20, 2)


class ManualCritics:
    """Several Q functions of an observation's inputs and an action's tokens."""

    def __init__(self, members: Sequence[ArrayMlp]) -> None:
        self.members = members

    def lowest(self, inputs: Array, tokens: Array) -> Array:
        joined = np.concatenate([inputs, tokens], axis=1)
        return reduce(np.minimum, [member(joined)[:, 0] for member in self.members])

    def differentiate(self, inputs: Array, tokens: Array, targets: Array) -> float:
        """Write the gradients of the mean squared error, and return it."""
        joined = np.concatenate([inputs, tokens], axis=1)
        count = len(joined) * len(self.members)
        loss = 0.0
        for member in self.members:
            values, trail = member.traced(joined)
            errors = values[:, 0] - targets
            member.backward(errors[:, None] * (2 / count), trail)
            loss += float(errors.dot(errors))
        return loss / count

    def slope(self, inputs: Array, tokens: Array, members: int) -> tuple[Array, Array]:
        """Return the lowest value of the first few members, and its gradient by the tokens."""
        joined = np.concatenate([inputs, tokens], axis=1)
        passes = [member.traced(joined) for member in self.members[:members]]
        values = np.concatenate([outputs for outputs, _ in passes], axis=1)
        lowest = values.argmin(axis=1)
        slope = np.empty_like(tokens)
        for index, (member, (_, trail)) in enumerate(zip(self.members, passes, strict=False)):
            # Each member has a gradient only where it is the lowest.
            rows = np.flatnonzero(lowest == index)
            ones = np.ones((len(rows), 1), np.float32)
            sums = member.backward(ones, trail if len(rows) == len(joined) else trail.of_rows(rows), ())
            slope[rows] = sums.dot(member.weights[0][:, inputs.shape[1] :])
        return values[np.arange(len(values)), lowest], slope


def squashed_sample(outputs: Array, noise: Array) -> tuple[Array, Array, Array]:
    """Return the tokens and log-probabilities as `ops.squashing` gives them, and the noise as it was
    scaled."""
    size = noise.shape[1]
    log_std = np.minimum(np.maximum(outputs[:, size:], LOG_STD_BOUNDS[0]), LOG_STD_BOUNDS[1])
    scaled = np.exp(log_std) * noise
    unsquashed = outputs[:, :size] + scaled
    doubled = 2 * np.abs(unsquashed)
    terms = doubled + 2 * np.log1p(np.exp(-doubled)) - log_std - 0.5 * noise * noise
    return np.tanh(unsquashed), terms.sum(axis=1) - size * math.log(4 * math.sqrt(2 * math.pi)), scaled


def differentiate_soft_actor(
    actor: ArrayMlp, critics: ManualCritics, inputs: Array, noise: Array, temperature: float
) -> tuple[float, float]:
    """Write the gradients of the mean of α·log π − Q, and return it with the entropy."""
    count, size = noise.shape
    outputs, trail = actor.traced(inputs)
    tokens, log_probs, scaled = squashed_sample(outputs, noise)
    values, slope = critics.slope(inputs, tokens, len(critics.members))
    of_mean = 2 * temperature * tokens - slope * (1 - tokens * tokens)
    is_free = (outputs[:, size:] >= LOG_STD_BOUNDS[0]) & (outputs[:, size:] <= LOG_STD_BOUNDS[1])
    of_log_std = (of_mean * scaled - temperature) * is_free
    actor.backward(np.concatenate([of_mean, of_log_std], axis=1) / count, trail)
    entropy = -float(log_probs.sum()) / count
    return -temperature * entropy - float(values.sum()) / count, entropy


def differentiate_actor(actor: ArrayMlp, critics: ManualCritics, inputs: Array) -> float:
    """Write the gradients of minus the first critic's mean value, and return that."""
    outputs, trail = actor.traced(inputs)
    tokens = np.tanh(outputs)
    values, slope = critics.slope(inputs, tokens, 1)
    actor.backward(slope * (tokens * tokens - 1) / len(inputs), trail)
    return -float(values.sum()) / len(inputs)
