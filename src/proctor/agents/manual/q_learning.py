"""The Q-values of a discrete action, and the gradient of their TD loss."""

import numpy as np

from proctor.agents.envs.observation_encoder import Array
from proctor.agents.manual.layers import ArrayMlp, filled


class ManualQ:
    """A Q-network. With `dueling`, its first output is the state's value and the others are advantages."""

    def __init__(self, layers: ArrayMlp, *, dueling: bool) -> None:
        self.layers = layers
        self.dueling = dueling

    def __call__(self, inputs: Array) -> Array:
        return self._values(self.layers(inputs))

    def differentiate(
        self, inputs: Array, actions: Array, targets: Array, weights: Array | None, *, huber: bool
    ) -> tuple[float, float, Array]:
        """Write the gradients, and return the loss, the mean value and the TD errors."""
        count = len(inputs)
        outputs, trail = self.layers.traced(inputs)
        every = self._values(outputs)
        width = every.shape[1]
        places = np.arange(0, count * width, width) + actions
        values = every.take(places)
        errors = values - targets
        pull = np.minimum(np.maximum(errors, -1), 1) if huber else errors + errors
        costs = errors - 0.5 * pull if huber else 0.5 * errors
        pull *= 1 / count if weights is None else weights / count
        gradient = np.zeros(every.shape, np.float32)
        gradient.put(places, pull)
        if self.dueling:
            gradient = np.concatenate([pull[:, None], gradient - pull[:, None] / width], axis=1)
        self.layers.backward(gradient, trail)
        return float(pull.dot(costs)), float(values.dot(filled((1, count), 1 / count)[0])), errors

    def _values(self, outputs: Array) -> Array:
        if not self.dueling:
            return outputs
        advantages = outputs[:, 1:]
        width = advantages.shape[1]
        values: Array = advantages + (outputs[:, :1] - advantages.dot(filled((1, width), 1 / width).T))
        return values
