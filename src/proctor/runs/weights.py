"""Loading a network's weights, whether they ship in a package or come from a user's run."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from torch import Tensor, nn

from proctor.core.errors import InputError
from proctor.core.nets.device import seeded
from proctor.runs.folder import RunFolder
from proctor.runs.serialization import load_data

Network = TypeVar("Network", bound=nn.Module)


def find_weights(source: str | Path | None, shipped: Path, stage: str | None = None) -> Path:
    """Return the `shipped` file for None or "shipped", a run's best checkpoint, or the file that `source`
    names.

    In a run, the checkpoint is that of `stage`, or by default of the last stage that trained the policy.
    """
    if source is None or source == "shipped":
        return shipped
    if not Path(source).is_dir():
        return Path(source)
    run = RunFolder(Path(source))
    return run.best(stage) if stage else run.best_policy()


def read_weights(path: Path) -> dict[str, Tensor]:
    """Return the weights in a checkpoint, by name."""
    content = load_data(path)
    if not isinstance(content, dict) or not isinstance(content.get("weights"), dict):
        raise InputError(f"{path}: holds no network's weights")
    return dict(content["weights"])


def load_network(make: Callable[[], Network], path: Path, prefix: str = "") -> Network:
    """Build a network without disturbing torch's random state, and give it the weights under `prefix`."""
    with seeded("replaced by the file's weights"):
        network = make()
    weights = {
        name.removeprefix(prefix): each
        for name, each in read_weights(path).items()
        if name.startswith(prefix)
    }
    set_weights(network, weights, path)
    return network.eval()


def load_weights(path: Path, network: nn.Module) -> None:
    set_weights(network, read_weights(path), path)


def set_weights(network: nn.Module, weights: Mapping[str, Tensor], source: Path) -> None:
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        detail = str(error).splitlines()[-1].strip()[:200]
        raise InputError(f"{source}: these weights are for another network ({detail})") from None
