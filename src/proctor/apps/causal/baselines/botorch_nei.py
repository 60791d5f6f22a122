"""This baseline is BoTorch's log noisy expected improvement, which knows nothing of causes."""

import warnings

import numpy as np
import torch
from botorch.acquisition.logei import qLogNoisyExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.sampling.normal import SobolQMCNormalSampler
from gpytorch.mlls import ExactMarginalLogLikelihood

from proctor.apps.causal.acquisition.acquisition_rules import Recommendation
from proctor.apps.causal.acquisition.local_search import Moves, Outcomes, local_search
from proctor.apps.causal.data.dataset import Array, Dataset, Setting
from proctor.apps.causal.data.space import InterventionSpace

_REFIT_EVERY = 5


class BoTorchNEI:
    """It searches the same settings as the others, and takes a variable left alone to be at its usual value.

    If it `sees_all`, it learns from every measured value as if that had been set. That uses the
    observations, and mistakes effects for causes. Otherwise it learns from what was set alone.
    """

    def __init__(
        self, observed: Dataset, space: InterventionSpace, rng: np.random.Generator, *, sees_all: bool
    ) -> None:
        self.space = space
        self.usual = observed.values.mean(axis=0)
        self.sees_all = sees_all
        self.seed = int(rng.integers(2**31))
        self.tuned: dict[str, torch.Tensor] = {}
        self.moves = Moves.of(space, space.settable, lambda variable: 1 if len(space.settable) < 5 else 10)

    def __call__(self, dataset: Dataset) -> Recommendation:
        inputs = self._inputs(np.where(dataset.was_set | self.sees_all, dataset.values, np.nan))
        gains = torch.from_numpy(-dataset.values[:, [dataset.target]])
        with warnings.catch_warnings(action="ignore"):
            model = SingleTaskGP(inputs, gains)
            model.load_state_dict(self.tuned, strict=False)
            if len(dataset.settings) % _REFIT_EVERY == 0 or not self.tuned:
                likelihood = ExactMarginalLogLikelihood(model.likelihood, model)
                fit_gpytorch_mll(likelihood, optimizer_kwargs={"options": {"maxiter": 60}})
                self.tuned = {name: value.detach() for name, value in model.named_parameters()}
            with torch.no_grad():
                sampler = SobolQMCNormalSampler(torch.Size([64]), seed=self.seed)
                acquisition = qLogNoisyExpectedImprovement(model.eval(), inputs, sampler, prune_baseline=True)
                experiment = self._best(
                    lambda each: -acquisition(self._inputs(each[0])[:, None]).numpy()[None], True
                )
                best = self._best(lambda each: -model.posterior(self._inputs(each[0])).mean.numpy().T, False)
        return Recommendation(experiment, best)

    def _best(self, costs: Outcomes, must_set: bool) -> Setting:
        def barred(settings: Setting) -> Array:
            return np.where(must_set & np.isnan(settings).all(axis=2), np.inf, costs(settings))

        return np.asarray(local_search(barred, self.space.nothing()[None], self.moves, self.space.at_most)[0])

    def _inputs(self, settings: Setting) -> torch.Tensor:
        shares = self.space.shares(np.where(np.isnan(settings), self.usual, settings))
        return torch.from_numpy(shares[:, self.space.settable])
