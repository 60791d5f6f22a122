"""This module opens a user's model, from a file or from any tool, and makes edits in a tool's own object."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from proctor import InputError
from proctor.apps.lp.formats.files import checked, naming_errors, open_file
from proctor.apps.lp.formats.highs_models import HighsModel
from proctor.apps.lp.formats.mps_writer import mps_text
from proctor.apps.lp.formats.source_text import Document, Unreadable
from proctor.apps.lp.model.model import Edit, Model
from proctor.apps.lp.model.names import plain_name
from proctor.apps.lp.objects.adapter import Adapter
from proctor.apps.lp.objects.gurobipy_models import GurobipyModel
from proctor.apps.lp.objects.linopy_models import LinopyModel
from proctor.apps.lp.objects.pulp_models import PulpModel
from proctor.apps.lp.objects.pyomo_models import PyomoModel

_TOOLS: dict[str, tuple[str, Callable[[Any], Adapter]]] = {
    "highspy": ("getLp", HighsModel),
    "pyomo": ("component_data_objects", PyomoModel),
    "pulp": ("constraints", PulpModel),
    "gurobipy": ("getConstrs", GurobipyModel),
    "linopy": ("constraints", LinopyModel),
}
"""Each package has an attribute that only its models have, and an adapter."""


def open_model(source: Any) -> tuple[Document, Adapter | None]:
    """Open a model from a path, or from the object of a modelling tool, which then has an adapter too."""
    if isinstance(source, str | os.PathLike):
        return open_file(Path(source), str(source)), None
    label = f"the {type(source).__name__}"
    with naming_errors(label):
        adapter = _adapter(source)
        model, nonlinear, notes = checked(adapter.parsed)
    return Document(model, nonlinear, notes, partial(mps_text, nonlinear=nonlinear), label=label), adapter


def apply_edits(source: Any, before: Model, after: Model) -> None:
    """Make in a tool's object the edits that lead from `before` to `after`, finding its lines by name."""
    document, adapter = open_model(source)
    if adapter is None:
        raise InputError(
            f"{source}: apply edits a model in memory; the repaired file is the result's `output`"
        )
    own = document.model
    places = _places(before, own)
    edits = []
    for line in before.changed_lines(after):
        terms = before.changed_terms(after, line)
        found = places[line]
        columns = [places[before.rows + column] - own.rows for column in terms]
        olds = [*before.limits(line), *(old for old, _ in terms.values())]
        if min([found, *columns]) < 0 or not np.allclose(
            olds, [*own.limits(found), *(own.coefficient(found, each) for each in columns)], 1e-9, 0
        ):
            raise InputError(
                f"{document.label}: '{before.names[line]}' is not as it was when it was repaired, "
                "so nothing was changed"
            )
        edits += [Edit("lower", found, after.lower[line]), Edit("upper", found, after.upper[line])]
        edits += [
            Edit("coefficient", found, new, column)
            for column, (_, new) in zip(columns, terms.values(), strict=True)
        ]
        edits += [Edit("type", found, after.integer[line - after.rows])] if line >= after.rows else []
    with naming_errors(document.label):
        adapter.write(own.edited(edits))


def names_of(components: Any, adapter: Adapter | None) -> Iterator[str]:
    """Yield the name of each variable, constraint or family that is given, alone or in any container."""
    if isinstance(components, str):
        yield components
    elif (
        isinstance(adapter, PyomoModel)
        and getattr(getattr(components, "ctype", None), "__name__", "") == "Param"
    ):
        yield from adapter.lines_using(components)
    elif hasattr(components, "tolist") and hasattr(components, "shape") and not hasattr(components, "labels"):
        yield from names_of(components.tolist(), adapter)
    elif name := next(
        filter(
            None,
            (getattr(components, key, None) for key in ("name", "VarName", "ConstrName", "GenConstrName")),
        ),
        None,
    ):
        yield name
    elif isinstance(components, Iterable):
        for each in components.values() if isinstance(components, Mapping) else components:
            yield from names_of(each, adapter)
    else:
        raise InputError(
            f"protect: a {type(components).__name__} has no name; give names, variables or constraints"
        )


def _adapter(source: Any) -> Adapter:
    for kind in type(source).__mro__:
        attribute, adapter = _TOOLS.get(kind.__module__.partition(".")[0], ("", None))
        if adapter and hasattr(source, attribute):
            try:
                return adapter(source)
            except UnicodeDecodeError:
                raise Unreadable(
                    "has a name that its own tool cannot read back; use labels in ASCII"
                ) from None
    raise Unreadable("is not a path, a highspy.Highs, or a model of Pyomo, PuLP, gurobipy or linopy")


def _places(model: Model, other: Model) -> list[int]:
    """Return each line's number in another model, or -1. A file spells names otherwise than its tool does."""
    if model.names == other.names:
        return list(range(len(model.names)))
    places: dict[tuple[bool, str], int] = {}
    for line, name in enumerate(other.names):
        key = line < other.rows, plain_name(name)
        places[key] = -1 if key in places else line
    return [places.get((line < model.rows, plain_name(name)), -1) for line, name in enumerate(model.names)]
