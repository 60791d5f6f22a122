"""The peers of the laboratory benchmark: BoTorch's qLogNEI, Optuna's TPE and random search."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import optuna
import pandas as pd
import torch
from botorch.acquisition.analytic import LogExpectedImprovement
from botorch.acquisition.logei import qLogNoisyExpectedImprovement
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim.optimize import optimize_acqf
from botorch.sampling.normal import SobolQMCNormalSampler
from gpytorch.mlls import ExactMarginalLogLikelihood

from benchmarks.causal_worlds import Array, Function, LookUp

OnFunction = Callable[[Function, pd.DataFrame, np.random.Generator], Array]
"""Given the rows so far, this returns the next four points."""
OnLookUp = Callable[[LookUp, list[int], np.random.Generator], list[int]]
"""Given the candidates that have been run, this returns the next five."""
_SHORTLIST = 300


def _fitted(points: Array, outcomes: Array, rng: np.random.Generator) -> tuple[Any, Any]:
    torch.manual_seed(int(rng.integers(2**31)))
    inputs = torch.tensor(points)
    model = SingleTaskGP(inputs, torch.tensor(outcomes)[:, None])
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model, qLogNoisyExpectedImprovement(model, inputs, SobolQMCNormalSampler(torch.Size([128])))


def botorch_points(world: Function, rows: pd.DataFrame, rng: np.random.Generator) -> Array:
    with warnings.catch_warnings(action="ignore"):
        _, acquisition = _fitted(rows[world.names].to_numpy(), rows["y"].to_numpy(), rng)
        box = torch.tensor([[0.0], [1.0]], dtype=torch.float64).expand(2, world.knobs)
        options: dict[str, Any] = {"maxiter": 50, "sample_around_best": True}
        points, _ = optimize_acqf(acquisition, box, 4, 4, 128, options, retry_on_optimization_warning=False)
    return np.asarray(points.numpy())


def botorch_rows(world: LookUp, tried: list[int], rng: np.random.Generator) -> list[int]:
    """Choose greedily by qLogNEI, among the candidates whose own expected improvement is highest."""
    if not tried:
        return random_rows(world, tried, rng)
    points = _encoded(world.candidates)
    left = np.delete(np.arange(len(points)), tried)
    chosen = list[int]()
    with warnings.catch_warnings(action="ignore"):
        model, acquisition = _fitted(points[tried], world.results[tried], rng)
        with torch.no_grad():
            alone = LogExpectedImprovement(model, world.results[tried].max())
            left = left[(-alone(torch.tensor(points[left, None]))).argsort()[:_SHORTLIST].numpy()]
            for _ in range(5):
                chosen.append(int(left[acquisition(torch.tensor(points[left, None])).argmax()]))
                left = left[left != chosen[-1]]
                acquisition.set_X_pending(torch.tensor(points[chosen]))
    return chosen


def _encoded(frame: pd.DataFrame) -> Array:
    points = pd.get_dummies(frame).to_numpy(float)
    return np.asarray((points - points.min(axis=0)) / np.ptp(points, axis=0))


def _tpe(
    space: Mapping[str, Any], rows: pd.DataFrame, count: int, rng: np.random.Generator
) -> list[dict[str, Any]]:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        seed = int(rng.integers(2**31))
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=5, multivariate=True, constant_liar=True, seed=seed
        )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for row in rows.to_dict("records"):
        values = {name: row[name] for name in space}
        study.add_trial(optuna.trial.create_trial(params=values, distributions=dict(space), value=row["y"]))
    return [study.ask(dict(space)).params for _ in range(count)]


def tpe_points(world: Function, rows: pd.DataFrame, rng: np.random.Generator) -> Array:
    space = dict.fromkeys(world.names, optuna.distributions.FloatDistribution(0, 1))
    return pd.DataFrame(_tpe(space, rows, 4, rng))[world.names].to_numpy()


def tpe_rows(world: LookUp, tried: list[int], rng: np.random.Generator) -> list[int]:
    """Each proposal is replaced by the nearest candidate that has not been run."""
    space = {
        str(name): optuna.distributions.FloatDistribution(column.min(), column.max())
        if pd.api.types.is_numeric_dtype(column)
        else optuna.distributions.CategoricalDistribution(sorted(set(column)))
        for name, column in world.candidates.items()
    }
    asked = _tpe(space, world.candidates.iloc[tried].assign(y=world.results[tried]), 5, rng)
    points = _encoded(pd.concat([world.candidates, pd.DataFrame(asked)]))
    chosen = list[int]()
    for point in points[-5:]:
        distances = ((points[:-5] - point) ** 2).sum(axis=1) + 1e-9 * rng.random(len(points) - 5)
        distances[tried + chosen] = np.inf
        chosen.append(int(distances.argmin()))
    return chosen


def random_points(world: Function, rows: pd.DataFrame, rng: np.random.Generator) -> Array:
    return rng.random((4, world.knobs))


def random_rows(world: LookUp, tried: list[int], rng: np.random.Generator) -> list[int]:
    return list(rng.permutation(np.delete(np.arange(len(world.results)), tried))[:5].tolist())


PEERS: Mapping[str, tuple[OnFunction, OnLookUp]] = {
    "botorch": (botorch_points, botorch_rows),
    "tpe": (tpe_points, tpe_rows),
    "random": (random_points, random_rows),
}
