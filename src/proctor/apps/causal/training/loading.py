"""Finding trained weights: those that ship, or a run's."""

from pathlib import Path

from proctor import InputError
from proctor.apps.causal.discovery.surrogate import Surrogate
from proctor.apps.causal.training.env import Campaign
from proctor.extend import NetworkPolicy, RunFolder
from proctor.runs.weights import load_weights

SHIPPED = Path(__file__).parent.with_name("weights")
SURROGATE_STAGES = ("surrogate", "transfer_1", "transfer_2", "transfer_3")


def surrogate_weights(source: str | Path) -> Path:
    """`shipped`, a checkpoint, or a run: its last stage that trained one, or else what it started from."""
    if source == "shipped":
        return SHIPPED / "surrogate.safetensors"
    if Path(source).suffix == ".safetensors":
        return Path(source)
    run = RunFolder(Path(source))
    recipe = _recipe(source)
    if trained := [stage for stage in SURROGATE_STAGES if run.checkpoints(stage).exists()]:
        return run.best(trained[-1])
    return surrogate_weights(recipe["surrogate"]) if recipe["surrogate"] else run.best("surrogate")


def load_surrogate(source: str | Path) -> Surrogate:
    load_weights(surrogate_weights(source), surrogate := Surrogate())
    return surrogate.eval()


def load_policy(source: str | Path, stage: str = "grpo") -> NetworkPolicy:
    policy = NetworkPolicy(Campaign.observation_space, Campaign.action_space)
    if source == "shipped":
        load_weights(SHIPPED / f"{stage}.safetensors", policy)
    else:
        run = RunFolder(Path(source))
        _ = _recipe(source)
        load_weights(run.best_policy() if stage == "grpo" else run.best(stage), policy)
    return policy.eval()


def _recipe(source: str | Path) -> dict[str, str]:
    task: dict[str, str] = RunFolder(Path(source)).recipe().get("task", {})
    if task.get("name") != "causal":
        raise InputError(f"{source}: is not a run of the task 'causal'")
    return task
