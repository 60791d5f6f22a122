"""The tuner on a real PostgreSQL server: its indexes beside greedy selection, and its settings beside TPE."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import psycopg

from benchmarks import database_indexes
from benchmarks.figures import Figure, main
from benchmarks.runs import SEEDS
from proctor.apps.database import PostgreSQLOptimizer
from proctor.apps.database.knobs import Setting, setting_at
from proctor.apps.database.trials import Trial, TrialRunner
from proctor.exam.bootstrap import Scores, contrast
from tests import servers

POOR: Mapping[str, float | str] = {"work_mem": "64kB", "parallel_workers": 8, "pool_size": 1}
_TRIALS, _SECONDS, _ROUNDS = 100, 0.5, 12


@contextmanager
def shop() -> Iterator[str]:
    with servers.postgres() as url:
        with psycopg.connect(url, autocommit=True) as connection:
            database_indexes.make_shop(connection)
            connection.execute("CREATE INDEX ON orders (customer)")
        yield url


def _searched(runner: TrialRunner, sampler: Any) -> Setting:
    """The same knobs, trials and reward as the tuner's. Nothing is spent on confirming."""

    def reward(trial: optuna.Trial) -> float:
        point = np.array([trial.suggest_float(knob.name, 0, 1) for knob in runner.server.knobs])
        return runner.reward(runner.trial(setting_at(runner.server.knobs, point)))

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(reward, _TRIALS - runner.spent)
    return setting_at(runner.server.knobs, np.array(list(study.best_params.values())))


def _examined(start: Mapping[str, float | str], *, peers: bool) -> tuple[dict[str, Any], list[Any]]:
    """By method, [seeds][rounds] of new trials, which no search has seen; and what each seed chose."""
    found: dict[str, list[list[Trial]]] = {}
    chosen = []
    with shop() as url:
        for seed in SEEDS:
            optimizer = PostgreSQLOptimizer(
                url, database_indexes.SHOP, seconds=_SECONDS, start=start, seed=seed, indexes=False
            )
            tuning = optimizer.tune(_TRIALS)
            settings = {"start": tuning.start, "ours": tuning.keep}
            samplers = {"tpe": optuna.samplers.TPESampler, "random": optuna.samplers.RandomSampler}
            for name, sampler in samplers.items() if peers else ():
                with optimizer._runner(dry_run=False) as runner:
                    settings[name] = _searched(runner, sampler(seed=seed))
            with optimizer._runner(dry_run=False) as runner:
                for name, own in zip(
                    settings, runner.interleaved(list(settings.values()), _ROUNDS, "exam"), strict=True
                ):
                    found.setdefault(name, []).append(own)
            chosen.append({name: list(setting.values()) for name, setting in settings.items()})
    return found, chosen


def _ratio(ours: Sequence[Sequence[Trial]], theirs: Sequence[Sequence[Trial]], measure: str) -> list[float]:
    def logs(trials: Sequence[Sequence[Trial]]) -> Scores:
        return np.log([[getattr(each, measure) for each in own] for own in trials])

    lead = contrast(logs(ours), logs(theirs), same_seeds=True).difference
    return [float(np.exp(each or 0)) for each in (lead.mean, lead.low, lead.high)]


def _beside(name: str, found: Mapping[str, Any], baseline: str, most: float | None, chosen: Any) -> Figure:
    """With no bound on p95, it is only to be no worse: neither interval lies wholly on the wrong side."""
    p95, throughput = (_ratio(found["ours"], found[baseline], each) for each in ("p95", "throughput"))
    met = p95[1] <= 1 <= throughput[2] if most is None else p95[0] <= most and throughput[0] >= 1
    details = {
        "p95": p95,
        "throughput": throughput,
        "settings": [(each["ours"], each[baseline]) for each in chosen],
    }
    return Figure(
        name, p95[0], 1, "no worse" if most is None else f"≤ {most} at no less throughput", met, details
    )


def from_poor(data: Path) -> Iterator[Figure]:
    found, chosen = _examined(POOR, peers=True)
    for baseline, most in (("start", 0.7), ("tpe", None), ("random", None)):
        yield _beside(f"p95_over_{baseline}", found, baseline, most, chosen)


def from_defaults(data: Path) -> Iterator[Figure]:
    found, chosen = _examined({}, peers=False)
    yield _beside("p95_over_defaults", found, "start", None, chosen)


if __name__ == "__main__":
    main(
        __doc__,
        {
            ("p95_over_start", "p95_over_tpe", "p95_over_random"): from_poor,
            ("p95_over_defaults",): from_defaults,
            ("tpch_time", "tpch_agent_over_greedy"): database_indexes.tpch,
            ("shop_time", "shop_agent_over_greedy"): database_indexes.shop,
        },
    )
