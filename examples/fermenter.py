"""A made-up fermenter. `python examples/fermenter.py` prints examples/fermenter.csv.

Yield depends on temperature, sugar and dissolved oxygen, which follows the stirring. Foam is an effect of the
yield, and pH has no part in it. The best mean yield is about 67, at 33 °C, 60 g/L and 600 rpm.
"""

import numpy as np
import pandas as pd


def run(rng, settings=None):
    """One batch, with some columns set."""
    row = dict(settings or {})
    row.setdefault("temperature (°C)", round(rng.uniform(26, 38), 1))
    row.setdefault("sugar (g/L)", round(rng.uniform(20, 60), 1))
    row.setdefault("pH", round(rng.uniform(4.5, 6.5), 2))
    row.setdefault("stirring (rpm)", int(rng.integers(20, 61)) * 10)
    row["oxygen (%)"] = round(row["stirring (rpm)"] / 10 + rng.normal(0, 5), 1)
    warmth = -0.3 * (row["temperature (°C)"] - 33) ** 2
    row["yield (%)"] = round(
        28 + warmth + 0.3 * row["sugar (g/L)"] + 0.35 * row["oxygen (%)"] + rng.normal(0, 2), 1
    )
    row["foam (cm)"] = round(0.2 * row["yield (%)"] + rng.normal(0, 0.6), 1)
    return row | {"intervened": "+".join(settings or {})}


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    rows = [run(rng) for _ in range(56)]
    rows += [run(rng, {"stirring (rpm)": speed}) for speed in (200, 600)]
    rows += [run(rng, {"pH": ph, "sugar (g/L)": 60.0}) for ph in (4.5, 6.5)]
    table = pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1, name="batch"))
    print(table.to_csv(), end="")
