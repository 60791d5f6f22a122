"""A made-up coupling reaction. `python examples/coupling.py` prints examples/coupling.csv.

Heat, time and catalyst raise the conversion, and heat also makes an impurity. THF is the best solvent.
"""

import numpy as np
import pandas as pd

SOLVENTS = {"DMF": 0.75, "THF": 1.0, "toluene": 0.55, "water": 0.3}


def run(rng, settings):
    """Return one reaction's row of the table."""
    warmth = (settings["temperature"] - 80) / 20
    rate = np.exp(0.8 * warmth) * (settings["catalyst"] / 0.003) ** 0.4 * (settings["minutes"] / 30) ** 0.5
    impurity = 2.5 * np.exp(0.7 * warmth) + 40 * settings["catalyst"]
    product = (95 - 2 * impurity) * SOLVENTS[settings["solvent"]] * (1 - np.exp(-rate))
    measured = {
        "yield": round(product + rng.normal(0, 1.5), 1),
        "impurity": round(impurity + rng.normal(0, 0.1), 2),
    }
    return settings | measured | {"intervened": "+".join(settings)}


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    runs = [
        {
            "temperature": round(rng.uniform(40, 120), 1),
            "catalyst": float(f"{10 ** rng.uniform(-4, -1):.2g}"),
            "solvent": solvent,
            "minutes": rng.choice([10, 30, 60]),
        }
        for solvent in [*SOLVENTS] * 8
    ]
    print(pd.DataFrame([run(rng, each) for each in runs]).to_csv(index=False), end="")
