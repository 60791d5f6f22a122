"""Starting a run from another run's weights."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor, nn

from proctor.core.errors import InputError
from proctor.core.parallel import distributed
from proctor.runs.folder import RunFolder
from proctor.runs.serialization import load_data, save_data
from proctor.runs.weights import load_weights, read_weights, set_weights
from proctor.runtime.task_and_policy import TaskAndPolicy

STAGE = "start"


def start_from(parent: Path, run: RunFolder, task_and_policy: TaskAndPolicy) -> None:
    """Give the policy and the task's own networks the parent's best weights, and keep a copy in the run."""
    path = run.checkpoints(STAGE) / "best.safetensors"
    stages = task_and_policy.stages
    if not path.exists():
        source = RunFolder(parent)
        source.manifest()
        _transfer(source.best_policy(), task_and_policy.policy)
        for name, stage in stages.items():
            if source.checkpoints(name).exists():
                load_weights(source.best(name), stage.network)
        own = {name: dict(stage.network.state_dict()) for name, stage in stages.items()}
        distributed.on_rank_zero(save_data)(
            path, {"weights": dict(task_and_policy.policy.state_dict()), "stages": own}
        )
    content = load_data(path)
    set_weights(task_and_policy.policy, content["weights"], path)
    for name, weights in content["stages"].items():
        set_weights(stages[name].network, weights, path)


def _transfer(path: Path, policy: nn.Module) -> None:
    """Copy all the weights if the learners are alike, and otherwise the policy network that they share."""
    theirs = {name.removeprefix("networks."): each for name, each in read_weights(path).items()}
    ours = policy.state_dict()
    found = {name: theirs.get(name.removeprefix("networks.")) for name in ours}
    fitting = {
        name: each for name, each in found.items() if each is not None and each.shape == ours[name].shape
    }
    # The reward scaler has an entry for each environment, and acting does not need it.
    if any(not name.startswith("networks.rewards.") for name in ours.keys() - fitting.keys()):
        shared = _policy_network(theirs)
        fitting = {name: theirs[shared[key]] for key, name in _policy_network(ours).items() if key in shared}
        fitting = {name: each for name, each in fitting.items() if each.shape == ours[name].shape}
        if not fitting or len(fitting) < len(_policy_network(ours)):
            raise InputError(
                f"{path}: these weights are for another network or task, so this run cannot start from them"
            )
    set_weights(policy, {**ours, **fitting}, path)


def _policy_network(weights: Mapping[str, Tensor]) -> dict[str, str]:
    """Map each weight of a task's policy network to its full name, among GRPO's weights or an agent's."""
    names: dict[str, str] = {}
    for name in weights:
        if name.startswith("network."):
            names[name.removeprefix("network.")] = name
        elif ".policy_network." in name:
            names.setdefault(name.partition(".policy_network.")[2], name)
    return names
