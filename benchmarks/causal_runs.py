"""The training runs that the causal benchmarks share."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.figures import in_parallel
from benchmarks.runs import SEEDS, finished

FOLDER = Path("runs/bench-causal")


@cache
def full_runs() -> list[Path]:
    return trained({f"seed-{seed}": ("causal", {"seed": seed, "exam": False}) for seed in SEEDS})


def policy_runs() -> list[Path]:
    return trained({f"policy-{seed}": ("causal-policy", {"seed": seed, "exam": False}) for seed in SEEDS})


def trained(recipes: Mapping[str, tuple[Any, Mapping[str, Any]]]) -> list[Path]:
    """Each name's run of a recipe with overrides. One that has been started is resumed."""
    return in_parallel(finished, [(FOLDER / name, *given) for name, given in recipes.items()])
