"""The price of an experiment is worked out from the user's costs."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from proctor import InputError
from proctor.apps.causal.data.columns import Value, Variable, resolve
from proctor.apps.causal.data.options import Price
from proctor.extend import numbers

RUN = "run"
"""Unless a column has this name, it is the key of the price that every run has."""


def prices(runs: pd.DataFrame, costs: Mapping[str, Price], decimal: str) -> np.ndarray:
    """Add up each run's costs: a column's value times its price, or the price of its choice."""
    total = np.zeros(len(runs))
    for given, price in costs.items():
        if given == RUN and RUN not in runs and not isinstance(price, Mapping):
            total += price
            continue
        column = runs[resolve([given], list(runs.columns), "costs")[0]]
        if isinstance(price, Mapping):
            labels: tuple[Value, ...] = tuple(price)
            codes = Variable(given, total, labels=labels).read(column, decimal)
            if (unpriced := np.isnan(codes) & column.notna().to_numpy()).any():
                raise InputError(f"costs: '{given}' has no price for {column[unpriced].iloc[0]!s:.40}")
            total += np.append(list(price.values()), 0)[np.nan_to_num(codes, nan=-1).astype(int)]
        elif len((read := numbers(column, decimal)).unread):
            raise InputError(f"costs: '{given}' is a category, so give a price for each of its choices")
        else:
            total += price * np.abs(np.nan_to_num(read.values))
    return total
