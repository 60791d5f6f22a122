"""The policy that a run trained on a task, ready to act."""

from typing import Any

import numpy as np

from proctor.core.episode import EpisodeState
from proctor.core.policy import Policy


class TrainedPolicy:
    """The best policy of a run, which acts on one observation at a time."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self._rng = np.random.default_rng()

    def act(self, observation: Any, deterministic: bool = True, *, action_mask: Any = None) -> Any:
        rngs = None if deterministic else [self._rng]
        return self.policy.act_in([EpisodeState(observation, action_mask)], rngs)[0].action

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """Return the action for one observation, and no state, as an agent's `predict` does."""
        return self.act(observation, deterministic, action_mask=action_masks), None
