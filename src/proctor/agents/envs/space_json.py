"""Gymnasium spaces as plain data, so that a saved agent can act without its environment."""

from typing import Any

import numpy as np
from gymnasium import spaces

from proctor.core.spaces import Choice


def describe(space: spaces.Space[Any]) -> dict[str, Any]:
    match space:
        case spaces.Dict():
            return {"dict": {key: describe(child) for key, child in space.items()}}
        case spaces.Tuple():
            return {"tuple": [describe(child) for child in space]}
        case spaces.Sequence():
            return {"set": describe(space.feature_space), "stack": space.stack}
        case Choice():
            return {"among": space.among}
        case spaces.Box():
            return {"low": space.low, "high": space.high}
        case spaces.Discrete():
            return {"n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {"nvec": space.nvec, "start": space.start}
    return {"flags": space.shape}


def rebuild(description: dict[str, Any]) -> spaces.Space[Any]:
    match description:
        case {"dict": children}:
            # As a list of pairs, whose order Dict keeps.
            return spaces.Dict([(key, rebuild(child)) for key, child in children.items()])
        case {"tuple": children}:
            return spaces.Tuple(map(rebuild, children))
        case {"set": member, "stack": stack}:
            return spaces.Sequence(rebuild(member), stack=stack)
        case {"among": among}:
            return Choice(among)
        case {"low": low, "high": high}:
            return spaces.Box(low, high, low.shape, low.dtype)
        case {"n": n, "start": start}:
            return spaces.Discrete(n, start=start)
        case {"nvec": nvec, "start": start}:
            return spaces.MultiDiscrete(nvec, nvec.dtype, start=start)
    shape = description["flags"]
    return spaces.MultiBinary(shape[0] if len(shape) == 1 else np.array(shape))
