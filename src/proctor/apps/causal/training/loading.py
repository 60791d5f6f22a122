"""The surrogate and the acquisition policy are loaded here, from the package or from a run."""

from functools import partial
from pathlib import Path

from proctor import InputError
from proctor.apps.causal.discovery.surrogate import Surrogate
from proctor.apps.causal.training.env import ExperimentEnv
from proctor.extend import NetworkPolicy, RunFolder, find_weights, load_network

SHIPPED = Path(__file__).parent.with_name("weights")
SURROGATE_STAGES = ("surrogate", "transfer_1", "transfer_2", "transfer_3", "transfer_4")


def load_surrogate(source: str | Path) -> Surrogate:
    """Load `shipped`, a checkpoint, or the last surrogate that a run trained or else started from."""
    stage = "surrogate"
    if source != "shipped" and Path(source).suffix != ".safetensors":
        started_from = _recipe(source)["surrogate"]
        trained = [each for each in SURROGATE_STAGES if RunFolder(Path(source)).checkpoints(each).exists()]
        if started_from and not trained:
            return load_surrogate(started_from)
        stage = trained[-1] if trained else stage
    return load_network(Surrogate, find_weights(source, SHIPPED / "surrogate.safetensors", stage))


def load_policy(source: str | Path, stage: str = "grpo") -> NetworkPolicy:
    """Load the acquisition policy that is `shipped`, or that a run had at the end of this stage."""
    if source != "shipped":
        _recipe(source)
    path = find_weights(source, SHIPPED / f"{stage}.safetensors", None if stage == "grpo" else stage)
    spaces = ExperimentEnv.observation_space, ExperimentEnv.action_space
    return load_network(partial(NetworkPolicy, *spaces), path)


def _recipe(source: str | Path) -> dict[str, str]:
    task: dict[str, str] = RunFolder(Path(source)).recipe().get("task", {})
    if task.get("name") != "causal":
        raise InputError(f"{source}: is not a run of the task 'causal'")
    return task
