"""Running jobs as Ray tasks."""

import logging
import pickle
import socket
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import ray
from ray import cloudpickle
from ray.exceptions import RayError, RayTaskError

from proctor.core.errors import InputError
from proctor.core.parallel.pool import PREFETCH, call, prefetch

Result = TypeVar("Result")
_RETRIES = 10


@contextmanager
def connected(address: str, imports: Path | None) -> Iterator[None]:
    """Join a running cluster, and send along the user's modules in `imports`. No cluster is ever started."""
    if ray.is_initialized():
        yield
        return
    _check_listening(address)
    code = _loaded_from(imports) if imports else []
    try:
        ray.init(address, runtime_env={"py_modules": code} if code else None, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(f"--ray {address}: {str(error).splitlines()[0]:.300}") from None
    try:
        yield
    finally:
        ray.shutdown()


class RayPool:
    """A pool whose jobs each take one CPU of the cluster."""

    def __init__(self) -> None:
        self._task = ray.remote(call).options(max_retries=_RETRIES, scheduling_strategy="SPREAD")

    def map(
        self, work: Callable[..., Result], shared: Sequence[Any], items: Iterable[Any]
    ) -> Iterator[Result]:
        # Ray would hand arrays over read-only, and a job must see what it would in any other process.
        common = ray.put(cloudpickle.dumps((work, shared)))  # type: ignore[no-untyped-call]
        submitted = (self._task.remote(cloudpickle.dumps, common, item) for item in items)
        for pending in prefetch(submitted, PREFETCH * max(1, int(ray.cluster_resources().get("CPU", 0)))):
            try:
                yield pickle.loads(ray.get(pending))
            except RayError as error:
                cause = error.cause if isinstance(error, RayTaskError) else None
                if isinstance(cause, ImportError):
                    raise InputError(f"a node of the cluster lacks a package: {cause}") from None
                if isinstance(cause, InputError | OSError):
                    raise cause from None
                if cause is None:
                    raise OSError(f"the cluster gave up on a job: {str(error).splitlines()[0]}") from None
                raise

    def close(self) -> None:
        """Do nothing, as the tasks end with the connection."""


def _check_listening(address: str) -> None:
    """Fail at once if nothing listens at the address, which Ray itself would go on trying for many
    minutes."""
    if address == "auto":
        return
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), 10).close()
    except ValueError:
        raise InputError(
            f"--ray {address}: write auto, or the HOST:PORT that `ray start --head` printed"
        ) from None
    except OSError as error:
        raise InputError(f"--ray {address}: no cluster answers there ({error.strerror or error})") from None


def _loaded_from(folder: Path) -> list[str]:
    """Return the top-level modules and packages that have been imported from this folder."""
    names = {name for name in sys.modules if "." not in name and name != "proctor"}
    places = (place for name in sorted(names) for place in (folder / name, folder / f"{name}.py"))
    return [str(place) for place in places if place.exists() and _is_home(place)]


def _is_home(place: Path) -> bool:
    module = sys.modules[place.stem]
    homes = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
    return any(home and Path(home).resolve() == place for home in homes)
