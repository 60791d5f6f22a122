"""This module draws a program's sets and tables, with labels and numbers like those that people type."""

from datetime import datetime, timedelta
from typing import Any

import numpy as np

from proctor.apps.lp.model.model import Floats
from proctor.apps.lp.model.rounding import significant
from proctor.apps.lp.model.sampling import pick
from proctor.apps.lp.programs.language import Program, factor_of, parse

_WORDS = (
    "Leeds,York,Hull,Derby,Bath,Ely,Kings Lynn,Dover,Truro,Perth,Oban,St Ives,Luton,Wells",
    "oak,ash,elm,birch,red cedar,pine,fir,yew,larch,lime,beech,white poplar,alder,hazel",
    "north,south,east,west,centre,coast,harbour,hill,valley,north east,island,delta",
    "alpha,beta,gamma,kappa,sigma,omega,theta,zeta,lambda,rho,tau,phi",
    "red,blue,green,amber,black,white,grey,gold,silver,violet,teal,pink",
)
_DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


class Draft:
    """A draft collects a program's sets and tables. `size` stretches every set that may grow."""

    def __init__(self, rng: np.random.Generator, size: float) -> None:
        self.rng = rng
        self.size = size
        self.sets: dict[str, tuple[str, ...]] = {}
        self.tables: dict[str, Floats] = {}
        self.data: list[str] = []
        self.cyclic = ""
        self._words = [_WORDS[place].split(",") for place in rng.permutation(len(_WORDS))]
        self._digits = pick(rng, (2, 3, 4), (5, 4, 1))

    def members(self, letters: str, fewest: int, most: int, *, grows: bool = True) -> int:
        """Draw an unordered set, for which each of the letters stands, and return its size."""
        count = self._count(fewest, most, grows)
        words = self._words.pop() if self._words else []
        prefix = pick(self.rng, ("", letters[0].upper(), f"{letters[0]}x_"))
        numbered = [f"{prefix}{number + 1}" for number in range(count)]
        is_worded = count <= len(words) and self.rng.random() < 0.6
        self.sets |= dict.fromkeys(letters, tuple(words[:count] if is_worded else numbered))
        if len(letters) > 1:
            self.tables["differ"] = 1 - np.eye(count)
            self.tables["before"] = np.triu(np.ones((count, count)), 1)
        return count

    def periods(self, letters: str, fewest: int, most: int, *, cyclic: bool = False) -> int:
        """Draw an ordered set, with the tables `first`, `later`, `last` and `upto`, and return its size."""
        count = self._count(fewest, most, grows=True)
        steps = np.arange(count)
        hours = [str(datetime(2030, 1, 1) + timedelta(hours=step)) for step in range(count)]
        options = [steps, steps + 1, steps + 1, [f"t{step + 1}" for step in steps], hours, 2025 + steps]
        options += [names[:count] for names in (_DAYS, _MONTHS) if count <= len(names)]
        self.sets |= dict.fromkeys(letters, tuple(map(str, pick(self.rng, options))))
        self.tables |= {
            "first": (steps == 0).astype(float),
            "later": (steps > 0).astype(float),
            "last": (steps == count - 1).astype(float),
            "upto": (steps[:, None] <= steps).astype(float),
        }
        self.cyclic += letters * cyclic
        return count

    def scale(self, low: float, high: float) -> float:
        """Draw a number log-uniformly between two others."""
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def margin(self) -> float:
        """Draw the factor by which a capacity exceeds what is needed."""
        return self.scale(1.1, 2.0)

    def table(self, head: str, typical: Any, spread: float = 0.35, *, whole: bool = False) -> Floats:
        """Draw a table of data around a typical value. Each of its rows and columns has its own level."""
        factor = factor_of(head)
        shape = tuple(len(self.sets[letter]) for letter in factor.letters)
        spread *= pick(self.rng, (0.0, 0.5, 1.0, 1.7), (1, 3, 5, 2))
        noise = self.rng.normal(size=shape) * pick(self.rng, (0.2, 0.5, 1.0)) * (len(shape) > 1)
        for axis, letter in enumerate(factor.letters):
            levels = self.rng.normal(size=shape[axis])
            if letter == "t":
                wave = np.sin(self.rng.uniform(0, 6) + np.arange(shape[axis]) * self.rng.uniform(0.2, 0.9))
                levels = pick(self.rng, (0.0, 0.3, 0.6)) * levels + wave * (self.rng.random() < 0.8)
            noise = noise + levels.reshape([-1 if other == axis else 1 for other in range(len(shape))])
        values = self.rounded(typical * np.exp(spread * noise / np.sqrt(max(1, len(shape)))))
        self.tables[factor.name] = np.maximum(values.round(), 1.0) if whole else values
        self.data.append(factor.name)
        return self.tables[factor.name]

    def share(self, head: str, low: float, high: float) -> Floats:
        """Draw a table of fractions, such as efficiencies, with two decimals."""
        factor = factor_of(head)
        shape = tuple(len(self.sets[letter]) for letter in factor.letters)
        self.tables[factor.name] = np.asarray(self.rng.uniform(low, high, shape)).round(2)
        self.data.append(factor.name)
        return self.tables[factor.name]

    def mask(self, name: str, values: Any) -> Floats:
        self.tables[name] = np.asarray(values, float)
        return self.tables[name]

    def sparse(self, name: str, rows: int, columns: int, density: float) -> Floats:
        """Draw a table of 0 and 1 with at least one 1 in each row and each column."""
        values = self.rng.random((rows, columns)) < density
        steps = np.arange(max(rows, columns))
        values[steps % rows, steps % columns] = True
        return self.mask(name, values)

    def owner(self, name: str, rows: int, columns: int) -> Floats:
        """Draw a table that gives each row to one column."""
        return self.mask(name, np.eye(columns)[self.rng.permutation(rows) % columns])

    def rounded(self, values: Any) -> Floats:
        return significant(np.asarray(values, float), self._digits)

    def program(self, text: str) -> Program:
        """Finish the program. A statement that begins with `?` is left out of one program in three."""
        lines = [line.strip() for line in text.splitlines()]
        kept = [line.lstrip("? ") for line in lines if not line.startswith("?") or self.rng.random() < 0.67]
        return Program(self.sets, self.tables, self.data, cyclic=self.cyclic, **parse("\n".join(kept)))

    def _count(self, fewest: int, most: int, grows: bool) -> int:
        return round(int(self.rng.integers(fewest, most + 1)) * (self.size if grows else 1))
