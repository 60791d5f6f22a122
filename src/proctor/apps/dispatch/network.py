"""The policy is one small network that scores every node alike, so it serves any number of nodes."""

from pathlib import Path

import torch
from torch import Tensor, nn

from proctor.apps.dispatch.heuristics import Policy
from proctor.apps.dispatch.node_stats import DELAY, FEATURES, Features
from proctor.extend import find_weights, load_network

SHIPPED = Path(__file__).parent / "weights" / "policy.safetensors"
_WIDTH = 32
_SHARPNESS = 6.0
_PREFIX = "policy.encoder.own."


class NodeScorer(nn.Module):
    """The network maps [batch, nodes, FEATURES] to logits [batch, nodes] and the critic's input.

    It corrects the expected delay, so untrained it is the rule of shortest expected delay.
    """

    def __init__(self, space: object = None) -> None:
        super().__init__()
        self.read = nn.Linear(len(FEATURES), _WIDTH)
        self.compare = nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.weigh = nn.Linear(_WIDTH, _WIDTH)
        self.score = nn.Linear(_WIDTH, 1, bias=False)
        self.survey = nn.Linear(len(FEATURES), _WIDTH)
        nn.init.zeros_(self.score.weight)

    def forward(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        present = nodes[..., :1]
        shares = present / present.sum(dim=1, keepdim=True).clamp_min(1)
        each = self.read(nodes).relu()
        others = self.compare((each * shares).sum(dim=1, keepdim=True))
        correction = self.score((self.weigh(each) + others).relu()).squeeze(2)
        return _SHARPNESS * (correction - nodes[..., DELAY]), (self.survey(nodes).relu() * shares).sum(dim=1)


def load_policy(run: Path | None = None) -> Policy:
    """Load the best policy of a run of the `dispatch` recipe, or else the shipped one."""
    scorer = load_network(NodeScorer, find_weights(run, SHIPPED, "agent"), _PREFIX)

    def rule(features: Features) -> int:
        with torch.inference_mode():
            return int(scorer(torch.from_numpy(features)[None])[0].argmax())

    return rule
