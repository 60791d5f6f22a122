"""Ordinary Bayesian optimisation, which knows nothing of causes: BoTorch's log noisy expected improvement."""

import warnings

import numpy as np
import torch
from botorch.acquisition.logei import qLogNoisyExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.sampling.normal import SobolQMCNormalSampler
from gpytorch.mlls import ExactMarginalLogLikelihood

from proctor.apps.causal.acquisition.acquisition_rules import Counsel
from proctor.apps.causal.acquisition.local_search import Moves, Outcomes, descend
from proctor.apps.causal.data.dataset import Array, Records, Scope, Setting

_REFIT_EVERY = 5


class Bayesian:
    """It searches the same settings as the others, and takes a variable left alone to be at its usual value.

    If it `sees_all`, it learns from every measured value as if that had been set. That uses the
    observations, and mistakes effects for causes. Otherwise it learns from what was set alone.
    """

    def __init__(self, observed: Records, scope: Scope, rng: np.random.Generator, *, sees_all: bool) -> None:
        self.scope = scope
        self.usual = observed.values.mean(axis=0)
        self.sees_all = sees_all
        self.seed = int(rng.integers(2**31))
        self.tuned: dict[str, torch.Tensor] = {}
        self.moves = Moves.of(scope, scope.settable, lambda variable: 1 if len(scope.settable) < 5 else 10)

    def __call__(self, records: Records) -> Counsel:
        inputs = self._inputs(np.where(records.was_set | self.sees_all, records.values, np.nan))
        gains = torch.from_numpy(-records.values[:, [records.target]])
        with warnings.catch_warnings(action="ignore"):
            model = SingleTaskGP(inputs, gains)
            model.load_state_dict(self.tuned, strict=False)
            if len(records.settings) % _REFIT_EVERY == 0 or not self.tuned:
                likelihood = ExactMarginalLogLikelihood(model.likelihood, model)
                fit_gpytorch_mll(likelihood, optimizer_kwargs={"options": {"maxiter": 60}})
                self.tuned = {name: value.detach() for name, value in model.named_parameters()}
            with torch.no_grad():
                sampler = SobolQMCNormalSampler(torch.Size([64]), seed=self.seed)
                hope = qLogNoisyExpectedImprovement(model.eval(), inputs, sampler, prune_baseline=True)
                experiment = self._best(
                    lambda each: -hope(self._inputs(each[0])[:, None]).numpy()[None], True
                )
                best = self._best(lambda each: -model.posterior(self._inputs(each[0])).mean.numpy().T, False)
        return Counsel(experiment, best)

    def _best(self, costs: Outcomes, must_set: bool) -> Setting:
        def barred(settings: Setting) -> Array:
            return np.where(must_set & np.isnan(settings).all(axis=2), np.inf, costs(settings))

        return np.asarray(descend(barred, self.scope.nothing()[None], self.moves, self.scope.at_most)[0])

    def _inputs(self, settings: Setting) -> torch.Tensor:
        shares = self.scope.shares(np.where(np.isnan(settings), self.usual, settings))
        return torch.from_numpy(shares[:, self.scope.settable])
