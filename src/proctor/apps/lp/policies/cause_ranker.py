"""This module learns how likely each hypothesis is to be the true cause, given the checks made so far."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from proctor.apps.lp.causes.diagnosis import FEATURES, Diagnosis
from proctor.apps.lp.causes.features import PRIOR_FEATURES
from proctor.apps.lp.model.model import Floats
from proctor.apps.lp.policies.network import MoveScorer
from proctor.extend import MASKED

_MEMBERS = 4
_TEMPERATURES = np.geomspace(0.6, 3, 25)
Examples = Sequence[dict[str, Any]]
"""An example has the `features` with every check made, the hypotheses' `places`, and their `merits`."""


class CauseRanker(nn.Module):
    """The ranker is an ensemble. It is trained with checks hidden at random, so it serves after any of
    them."""

    def __init__(self) -> None:
        super().__init__()
        self.scorers = nn.ModuleList(MoveScorer(dropout=0.1, features=FEATURES) for _ in range(_MEMBERS))
        self.temperature = nn.Buffer(torch.tensor(1.0))
        self.eval()

    def forward(self, features: Tensor, places: Tensor, is_real: Tensor) -> Tensor:
        """Return each network's log-probabilities. [batch, hypotheses, FEATURES] -> [networks, batch,
        hypotheses]."""
        batch = {"moves": features, "lines": places, "moves_mask": is_real}
        logits = torch.stack([scorer(batch)[..., 0] for scorer in self.scorers])
        return logits.masked_fill(~is_real, MASKED).log_softmax(dim=2)

    def loss(self, examples: Examples) -> Tensor:
        """Return the log loss of the right places together, plus half that of the best values."""
        features, places, merits, is_real = self._padded(examples)
        if self.training:
            shares = (3 * torch.rand(len(examples), 1) - 1).to(features)
            features = _with_checks_hidden(features, torch.rand(is_real.shape).to(features) > shares)
        log_probs = self(features, places, is_real)
        is_best = merits >= merits.amax(dim=1, keepdim=True) - 0.05
        return _log_loss(log_probs, merits > 0) + 0.5 * _log_loss(log_probs, is_best)

    @torch.no_grad()
    def calibrate(self, examples: Examples) -> None:
        """Choose the temperature on validation problems, whose programs training never saw."""
        losses = np.zeros(len(_TEMPERATURES))
        for start in range(0, len(examples), 256):
            features, places, merits, is_real = self._padded(examples[start : start + 256])
            members = self(features, places, is_real)
            losses += [
                float(_log_loss(_pooled(members, each)[None], merits > 0)) * len(merits)
                for each in _TEMPERATURES
            ]
        self.temperature.fill_(_TEMPERATURES[losses.argmin()])

    @torch.no_grad()
    def probabilities(self, diagnosis: Diagnosis, checked: Collection[int]) -> Floats:
        features = torch.from_numpy(diagnosis.features(checked))[None].to(self.temperature.device)
        places = torch.from_numpy(diagnosis.places)[None].to(features.device)
        members = self(features, places, torch.ones_like(places, dtype=torch.bool))
        return _pooled(members, float(self.temperature))[0].exp().double().cpu().numpy()

    def _padded(self, examples: Examples) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        features, places, merits = (
            pad_sequence([torch.tensor(example[key]) for example in examples], batch_first=True).to(
                self.temperature.device
            )
            for key in ("features", "places", "merits")
        )
        counts = places.new_tensor([len(example["places"]) for example in examples])
        return (
            features.float(),
            places,
            merits,
            torch.arange(places.shape[1], device=places.device) < counts[:, None],
        )


def _with_checks_hidden(features: Tensor, is_hidden: Tensor) -> Tensor:
    """Make some checked hypotheses look as they did before their checks."""
    is_hidden = is_hidden & (features[..., PRIOR_FEATURES] > 0)
    features = features.clone()
    features[..., PRIOR_FEATURES:-1] *= ~is_hidden[..., None]
    features[..., -1] = is_hidden
    return features


def _pooled(members: Tensor, temperature: float) -> Tensor:
    """Average the networks' probabilities, so that where they disagree the ensemble is unsure."""
    return (members / temperature).log_softmax(dim=2).logsumexp(dim=0) - math.log(len(members))


def _log_loss(log_probs: Tensor, wanted: Tensor) -> Tensor:
    return -log_probs.masked_fill(~wanted, MASKED).logsumexp(dim=2).mean()
