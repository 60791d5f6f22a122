"""The acquisition policy observes these features of each candidate. None has a unit.

Stored policies read the features by their places, so their number and order must stay as they are.
"""

import numpy as np
from numpy.typing import NDArray

from proctor.apps.causal.acquisition.candidates import CandidateSet
from proctor.apps.causal.data.dataset import Array, Setting
from proctor.apps.causal.data.space import InterventionSpace
from proctor.extend import Kernel

FEATURES = 24
_REMEMBERED = 300


def features(candidates: CandidateSet, budget: int) -> NDArray[np.float32]:
    """Return [candidates, FEATURES]. `budget` is the number of experiments left, with this one."""
    model = candidates.model
    space = model.space
    dataset = model.dataset
    tried = dataset.settings[-_REMEMBERED:]
    mean = candidates.mean
    draws = candidates.draws
    chosen = ~np.isnan(candidates.settings)
    leads = candidates.incumbent - draws
    scale = max(float(leads.clip(min=0).mean(axis=0).max()) * 5, 0.01)
    favourite = draws[:, [mean.argmin()]]
    near = Kernel()(_points(candidates.settings, space), _points(tried, space))
    uses = (chosen[:, None] == ~np.isnan(tried)).all(axis=2).sum(axis=1)
    sizes = chosen.sum(axis=1)
    times = dataset.was_set.sum(axis=0)
    columns = [
        np.arcsinh(3 * (mean - mean.min()) / scale),
        np.arcsinh(3 * leads.mean(axis=0) / scale),
        np.log1p(10 * draws.std(axis=0) / scale),
        np.log1p(30 * candidates.improvements / max(5 * candidates.improvements.max(), 1e-300)),
        np.log1p(30 * (favourite - draws).clip(min=0).mean(axis=0) / scale),
        *((leads > margin).mean(axis=0) for margin in (0.0, 0.07)),
        np.sqrt((draws == draws.min(axis=1, keepdims=True)).mean(axis=0)),
        mean == mean.min(),
        (chosen * model.parents).max(axis=1),
        np.where(chosen, model.parents, 1).min(axis=1),
        (chosen * 4 * model.parents * (1 - model.parents)).max(axis=1),
        sizes / max(1, min(space.at_most, sizes.max())),
        np.log(sizes),
        *(uses < limit for limit in (1, 2)),
        np.log(min(30, budget)) / 3,
        np.log1p(near.sum(axis=1)),
        np.log1p(np.where(chosen, times, np.inf).min(axis=1).clip(max=30)) / 2,
        np.nanmean(2 * np.abs(space.shares(candidates.settings) - 0.5), axis=1),
        candidates.improvements == candidates.improvements.max(),
        np.log1p(min(30, len(tried))) / 2,
        np.log(min(40, dataset.size)) / 2,
        np.tanh(np.log(scale) / 2),
    ]
    observation = np.stack(np.broadcast_arrays(*columns), axis=1).astype(np.float32)
    observation.flags.writeable = False
    return observation


def _points(settings: Setting, space: InterventionSpace) -> Array:
    """Place experiments so that they are far apart where their values differ or only one sets a variable."""
    shares = space.shares(settings) - 0.5
    return np.hstack([np.nan_to_num(shares) / 0.2, 1.5 * np.isnan(shares)])
