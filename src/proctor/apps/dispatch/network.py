"""The policy is one small network that scores every node alike, so it serves any number of nodes."""

from math import log
from pathlib import Path

import numpy as np
from gymnasium import spaces
from torch import Tensor, nn

from proctor.apps.dispatch.heuristics import PATIENCE, Policy
from proctor.apps.dispatch.scheduling.node_stats import COLD, DELAY, FEATURES, Features
from proctor.extend import find_weights, load_network, read_weights

SHIPPED = Path(__file__).parent / "weights" / "policy.safetensors"
_WIDTH = 32
_SHARPNESS = 6.0
_PREFIX = "policy.encoder.own."


class NodeScorer(nn.Module):
    """The network maps [batch, nodes, FEATURES] to logits [batch, nodes] and the critic's input.

    It corrects the rule `warm-first`, which for jobs without a cache key is shortest expected delay.
    """

    def __init__(self, space: spaces.Box | None = None) -> None:
        super().__init__()
        inputs = len(FEATURES) if space is None else space.shape[-1]
        self.read = nn.Linear(inputs, _WIDTH)
        self.compare = nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.weigh = nn.Linear(_WIDTH, _WIDTH)
        self.score = nn.Linear(_WIDTH, 1, bias=False)
        self.survey = nn.Linear(inputs, _WIDTH)
        nn.init.zeros_(self.score.weight)

    def forward(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        present = nodes[..., :1]
        shares = present / present.sum(dim=1, keepdim=True).clamp_min(1)
        each = self.read(nodes).relu()
        others = self.compare((each * shares).sum(dim=1, keepdim=True))
        correction = self.score((self.weigh(each) + others).relu()).squeeze(2)
        # The sum is zero where the features are those of plain jobs, which end before this column.
        rule = nodes[..., DELAY] + log(PATIENCE) * nodes[..., COLD : COLD + 1].sum(dim=2)
        return _SHARPNESS * (correction - rule), (self.survey(nodes).relu() * shares).sum(dim=1)


def load_policy(run: Path | None = None) -> Policy:
    """Load the best policy of a run of the `dispatch` recipe, or else the shipped one."""
    path = find_weights(run, SHIPPED, "agent")
    first_layer = read_weights(path).get(f"{_PREFIX}read.weight")
    inputs = len(FEATURES) if first_layer is None else first_layer.shape[1]
    return as_policy(load_network(lambda: NodeScorer(spaces.Box(0, 1, (inputs,))), path, _PREFIX))


def as_policy(scorer: NodeScorer) -> Policy:
    """Return the policy that takes the best score. The network reads as many features as it was made for.

    It runs in NumPy. Torch gives up the interpreter's lock at each operation, and in a process with busy
    threads waits milliseconds to get it back.
    """
    weights = {name: each.numpy().T.copy() for name, each in scorer.state_dict().items()}
    inputs = scorer.read.in_features
    cold_penalty = log(PATIENCE) if inputs > COLD else 0.0

    def rule(features: Features) -> int:
        each = np.maximum(features[:, :inputs] @ weights["read.weight"] + weights["read.bias"], 0)
        others = each.sum(axis=0) / len(each) @ weights["compare.weight"]
        hidden = np.maximum(each @ weights["weigh.weight"] + weights["weigh.bias"] + others, 0)
        correction = (hidden @ weights["score.weight"])[:, 0]
        scores: list[float] = (correction - features[:, DELAY] - cold_penalty * features[:, COLD]).tolist()
        return scores.index(max(scores))

    return rule
