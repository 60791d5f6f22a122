"""This module generates requests with known plans, from tools that have typed inputs and outputs."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import TypeVar

import numpy as np

from proctor.apps.planning.language.clauses import ORDINALS, spaced, verb_kinds
from proctor.apps.planning.plans.skeleton import Skeleton
from proctor.apps.planning.tools import type_matching
from proctor.apps.planning.tools.catalogue import Port, Tool
from proctor.extend import generator

Item = TypeVar("Item")
_TRIES = 30
_SUBJECTS = """a REST API for invoices|a mobile app for runners|the checkout page|a chat service|our billing
system|a web shop|the login flow|a search feature|a command-line client|a booking site with payments|the
payroll module|a recommendation engine|customer churn|electric bicycles|last year's sales|a newsletter
platform|remote work|the warehouse scanner|a photo gallery|an internal wiki|a dashboard for support
tickets|the pricing of rivals|a SaaS product with user accounts|a landing page|the export to CSV|a
multiplayer game|solar panels|a blog"""
_OPENERS = (". Then ", ", then ", ". Next, ", ". Also ", ", and ", ", ", ". After that, ", ". ", " and ")
_APART = (". Meanwhile, ", ". Separately, ", ". At the same time, ")


def generate(
    tools: Mapping[str, Tool], count: int, seed: int = 0, *, loose: bool = False
) -> list[tuple[str, Skeleton]]:
    """Generate up to `count` different requests, or none if no tool's output suits another's input.

    Where every tool lists `skills`, a request names goals and leaves what they need unsaid, and its plan may
    be a chain. Otherwise it spells out each step, and its plan always branches. A `loose` request may pass a
    result to an input of another name, as people do, and may be a chain.
    """
    return list(
        islice(
            _distinct(_RequestGenerator(list(tools.values()), generator("requests", seed), loose), count),
            count,
        )
    )


def _distinct(source: "_RequestGenerator", count: int) -> Iterator[tuple[str, Skeleton]]:
    seen = set()
    for _ in range(count * _TRIES if source.consumers.keys() & source.producers.keys() else 0):
        made = source.implied() if source.skilled else source.stated()
        if made and made[0] not in seen:
            seen.add(made[0])
            yield made


def _noun(port: Port) -> str:
    return spaced(type_matching.kind(port) or port.name).lower()


class _RequestGenerator:
    def __init__(self, tools: Sequence[Tool], rng: np.random.Generator, loose: bool) -> None:
        self.loose = loose
        self.tools = tools
        self.rng = rng
        self.skilled = all(tool.skills for tool in tools)
        self.producers = defaultdict[str, list[Tool]](list)
        self.consumers = defaultdict[str, list[Tool]](list)
        for tool in tools:
            for port in tool.outputs:
                self.producers[_noun(port)].append(tool)
            for port in tool.inputs or ():
                self.consumers[_noun(port)].append(tool)

    def stated(self) -> tuple[str, Skeleton] | None:
        steps = list[Tool]()
        after = list[list[int]]()
        text = ""
        for at in range(int(self.rng.integers(2, 5) if self.loose else self.rng.integers(3, 7))):
            made = [(_noun(port), step) for step, tool in enumerate(steps) for port in tool.outputs]
            consumers = [tool for noun, _ in made for tool in self.consumers.get(noun, ())]
            follows = bool(consumers) and self.rng.random() < (0.35 if self.loose else 0.7)
            if (tool := self._any(consumers if follows else self.tools)) in steps:
                return None
            earlier = list[int]()
            said = []
            loosely = self.loose and made and not follows and self.rng.random() < 0.5
            for port in tool.inputs or ():
                sources = [step for noun, step in made if noun == _noun(port) and step not in earlier]
                if loosely and not earlier:
                    noun, step = self._any(made[-3:])
                    earlier.append(step)
                    said.append(self._reference(noun, step, steps, only=True))
                    continue
                if follows and sources:
                    earlier.append(self._any(sources))
                    said.append(self._reference(_noun(port), earlier[-1], steps, len(sources) == 1))
                elif port.required and not (self.loose and len(said) > 1):
                    said.append(
                        f"the {_noun(port)} '{self._any(['demo', 'sample', 'draft'])}{self.rng.integers(99)}'"
                    )
            opener = self._any(_OPENERS[:5] + (() if earlier else _APART)) if at else ""
            using = f" {self._any(['using', 'for', 'with'])} {' and '.join(said)}" if said else ""
            text += opener + self._action(tool) + using
            steps.append(tool)
            after.append(earlier)
        skeleton = Skeleton.of([tool.name for tool in steps], after)
        branches = any(len(each) < at for at, each in enumerate(skeleton.ancestors))
        return (_sentence(text), skeleton) if self.loose or (branches and skeleton.links) else None

    def implied(self) -> tuple[str, Skeleton] | None:
        goals = [self._any(self.tools)]
        for _ in range(int(self.rng.integers(0, 5))):
            near = self._neighbours(self._any(goals))
            goals.append(self._any(near if near and self.rng.random() < 0.85 else self.tools))
        needed = list(dict.fromkeys(goals))
        for tool in needed:
            for noun in (_noun(port) for port in tool.inputs or () if port.required):
                if (producers := self.producers.get(noun)) and not any(each in needed for each in producers):
                    needed.append(producers[0])
        steps = sorted(needed, key=self.tools.index)
        wants = [{_noun(port) for port in tool.inputs or ()} for tool in steps]
        after = [
            [
                at
                for at, producer in enumerate(steps[:step])
                if wants[step] & set(map(_noun, producer.outputs))
            ]
            for step in range(len(steps))
        ]
        subject = " ".join(self._any(_SUBJECTS.split("|")).split())
        text = ""
        for at, tool in enumerate(each for each in steps if each in goals):
            what = (
                subject if not at or self.rng.random() < 0.15 else self._any(["it", "it", "it", "the result"])
            )
            text += f"{self._any(_OPENERS) if at else ''}{self._any(tool.skills)} {what}"
        return _sentence(text), Skeleton.of([tool.name for tool in steps], after)

    def _neighbours(self, tool: Tool) -> list[Tool]:
        """Return the tools that this one feeds, that feed it, or that take the same inputs."""
        taken = [_noun(port) for port in tool.inputs or () if _noun(port) in self.producers]
        consumers = [
            each for noun in [*taken, *map(_noun, tool.outputs)] for each in self.consumers.get(noun, ())
        ]
        return consumers + [each for noun in taken for each in self.producers[noun]]

    def _action(self, tool: Tool) -> str:
        name = spaced(tool.name).lower()
        opening = re.split(r"[.,(]| (?:using|based|for|from|by) ", tool.description)[0].split()
        if not (1 < len(opening) < 12 and any(verb_kinds(opening[0]))) or self.rng.random() < 0.15:
            return f"{self._any(['run', 'perform', 'apply'])} {name}"
        verb = re.sub(r"(?<=ch|sh)es$|(?<!s)s$", "", re.sub(r"ies$", "y", opening[0].lower()))
        return " ".join([verb, *(word for word in opening[1:] if word != "given")])

    def _reference(self, noun: str, step: int, steps: Sequence[Tool], only: bool) -> str:
        ways = [
            f"the {noun} from the {ORDINALS[step]} step",
            f"the {noun} from {spaced(steps[step].name).lower()}",
        ]
        if self.loose:
            verb, *rest = spaced(steps[step].name).lower().split()
            done = "retrieved" if verb == "get" else f"{verb.removesuffix('e')}ed"
            ways = [
                f"the {noun}",
                f"the {done} {noun}",
                f"the {done} {' '.join(rest)}",
                f"the {' '.join(rest[-2:])}",
            ]
            ways += ["it", "it"] * (step == len(steps) - 1)
        ways += [f"that {noun}", f"the resulting {noun}"] if only or step == len(steps) - 1 else []
        return self._any(ways + ["the result"] * (step == len(steps) - 1))

    def _any(self, items: Sequence[Item]) -> Item:
        return items[int(self.rng.integers(len(items)))]


def _sentence(text: str) -> str:
    return re.sub(r"(^|\. )(\w)", lambda match: match[1] + match[2].upper(), text) + "."
