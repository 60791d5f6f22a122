"""This module generates requests for generated services, with the calls that are right for them.

They hold what the public sets lack: ids, implied look-ups, pronouns, lists, conditions and missing values.
"""

import datetime
import re
from typing import Any

import numpy as np

from proctor.apps.planning.call_training.cases import TODAY, Case, ResultOf, RightCall
from proctor.apps.planning.call_training.generated_tools import (
    Operation,
    Service,
    Slot,
    alternatives,
    material,
)
from proctor.extend import Split, generator

_REQUESTS_OF_A_SERVICE = 10
_LISTED = ("id", "room", "email", "word", "date", "place", "path")
_SLOT = re.compile(r"\{([=~^_]?)(\w+)\}")


def generated(count: int) -> dict[Split, list[Case]]:
    """Generate `count` training cases, and a sixth as many for each other split, about other things."""
    found: dict[Split, list[Case]] = {"train": [], "validation": [], "exam": []}
    for split, cases in found.items():
        nouns = alternatives(material()["nouns"]["train" if split == "train" else "validation"])
        wanted = count if split == "train" else count // 6
        while len(cases) < wanted:
            service = Service(nouns, generator("service", split, len(cases)))
            cases += [
                _Writer(service).case() for _ in range(min(_REQUESTS_OF_A_SERVICE, wanted - len(cases)))
            ]
    return found


class _Writer:
    """A writer composes one request, clause by clause, and notes the right calls as it goes."""

    def __init__(self, service: Service) -> None:
        self.service = service
        self.rng = service.rng
        self.any = service.any
        self.text = ""
        self.calls: list[RightCall] = []
        self.known: dict[str, Any] = {}
        """This maps a noun to the handle by which the request has named one, and a container to its name."""
        self.listed: set[str] = set()
        self.last: Operation | None = None

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def case(self) -> Case:
        service = self.service
        unsupported = []
        self.text = f"{self.any(material()['asides'])}. " * self.chance(0.06)
        testable = [each for each in service.operations if "test" in each.wording]
        if testable and self.chance(0.08):
            self.text += self.any("if |if |when |once ")
            self._clause(testable[int(self.rng.integers(len(testable)))], "test")
            self.text += ", "
        for number in range(int(self.rng.choice([1, 2, 3], p=[0.55, 0.35, 0.1]))):
            self.text += self.any(material()["joins" if number else "leads"])
            if service.absent and self.chance(0.07):
                unsupported.append(len(self.text) + 1)
                made = len(self.calls)
                self._clause(service.absent[int(self.rng.integers(len(service.absent)))], "say")
                del self.calls[made:]
                break
            self._clause(self._next_operation(), "say")
        self.text += f". {self.any(material()['asides'])}" * self.chance(0.06) + self.any("||.")
        if self.chance(0.85):
            self.text = re.sub(r"(^|\. )(\w)", lambda match: match[1] + match[2].upper(), self.text)
        return Case(self.text, service.tools, self.calls, unsupported)

    def _next_operation(self) -> Operation:
        options = [
            each for each in self.service.operations if each.tool not in {call.tool for call in self.calls}
        ]
        related = [each for each in options if any(slot.noun in self.known for slot in each.slots.values())]
        options = related if related and self.chance(0.6) else options
        weights = np.array([2.0 if each.gives or "text" in each.slots else 1.0 for each in options])
        return options[int(self.rng.choice(len(options), p=weights / weights.sum()))]

    def _clause(self, operation: Operation, kind: str) -> None:
        self.at = len(self.text) + 1
        self.arguments: dict[str, list[Any]] = {}
        self.several: dict[str, list[Any]] = {}
        self.container = next(
            (slot for role, slot in operation.slots.items() if role in ("space", "unit")), None
        )
        template = self.any(operation.wording[kind]).replace("{it}", "{id}").replace("{verb}", operation.verb)
        template = template.replace("{noun}", operation.noun).replace("{group}", self.service.group)
        adjectives = ""
        extras = []
        for role, slot in operation.slots.items():
            if slot is self.container and slot.name in self.known:
                self.arguments[slot.name] = self.known[slot.name]
            elif role == "me":
                self.arguments[slot.name] = self._look_up("me", {})
            elif slot is self.container or (not slot.required and kind == "say" and self.chance(0.35)):
                phrases = [each for each in alternatives(slot.phrases) if "{@}" in template or each[0] != "<"]
                phrase = self.any("|".join(phrases)).replace("{}", self._value(slot))
                adjectives += f"{phrase[1:]} " * phrase.startswith("<")
                extras += [phrase] * (not phrase.startswith("<"))
        if self.container:
            self.known[self.container.name] = self.arguments[self.container.name]
        text = _SLOT.sub(
            lambda match: self._phrase(operation.slots.get(match[2]), match[1]),
            template.replace("{@}", adjectives),
        )
        head, *tail = re.split(r"(?= saying |: | that (?!are|mention))", text, maxsplit=1)
        text = " ".join([head, *self.rng.permutation(extras).tolist()]) + "".join(tail)
        self.text += " ".join(text.split()).replace(" ,", ",")
        for more in [{name: [each]} for name, own in self.several.items() for each in own] or [{}]:
            self.calls.append(RightCall(operation.tool, self.arguments | more, self.at))
        if operation.gives and "id" not in operation.slots:
            self.known[operation.gives] = [ResultOf(operation.tool)]
            self.listed |= {operation.gives} if operation.lists else set()
        self.last = operation

    def _phrase(self, slot: Slot | None, manner: str) -> str:
        """State a slot's value. `manner` is = for the bare value, and ~, ^ or _ for kinds of unquoted
        message."""
        if slot is None or (self.chance(0.03) and slot.kind != "id"):
            return ""
        if slot.kind == "id":
            return self._thing(slot)
        if (
            slot.kind == "sentence"
            and self.last
            and self.last.gives
            and not self.last.lists
            and not manner
            and self.chance(0.3)
        ):
            self.arguments[slot.name] = [ResultOf(self.last.tool, "url")]
            return self.any("its link|the link|its URL|the URL")
        if slot.kind == "email" and self._finder("person") and self.chance(0.35):
            return self._person(slot, "email")
        value = self._value(slot, quoted=0.25 if manner in ("~", "^", "_") and manner else None)
        if manner:
            return {"~": self.any("saying |saying |that says "), "^": "that "}.get(manner, "") + value
        return self.any("|".join(each for each in alternatives(slot.phrases) if each[0] != "<")).replace(
            "{}", value
        )

    def _value(self, slot: Slot, quoted: float | None = None) -> str:
        """Draw a slot's value, or a list of them, note it as right, and return it as it is typed."""
        is_list = slot.kind.endswith("*")
        makes_calls = slot.required and slot.kind in _LISTED and not self.several and self.chance(0.2)
        count = (
            int(self.rng.integers(1, 4)) if is_list else int(self.rng.integers(2, 4)) if makes_calls else 1
        )
        drawn = dict(self._draw(slot, quoted) for _ in range(count))
        values = list(drawn.values())
        self.arguments[slot.name] = [values] if is_list else values[:1]
        if not is_list and len(values) > 1:
            self.several[slot.name] = values
        *others, final = drawn
        return f"{', '.join(others)} and {final}" if others else final

    def _draw(self, slot: Slot, quoted: float | None) -> tuple[str, Any]:
        kind = slot.kind.removesuffix("*")
        number = int(self.rng.integers(2, 60))
        if kind == "id":
            return self._handle(slot)
        if slot.choices:
            choice = self.any("|".join(slot.choices))
            return choice.lower() if self.chance(0.5) else choice, choice
        if kind in ("date", "moment"):
            return self._date(kind == "moment")
        if kind in ("count", "amount", "minutes", "flag"):
            options: dict[str, list[tuple[str, Any]]] = {
                "count": [(str(number), number), (str(number), number), ("five", 5)],
                "amount": [(f"{number}.50", number + 0.5), (str(10 * number), 10 * number)],
                "minutes": [(f"{number} minutes", number), ("two hours", 120), (f"{number} minute", number)],
                "flag": [("", True)],
            }
            return options[kind][number % len(options[kind])]
        value = self.any(material()["values"][kind])
        if kind in ("title", "topic", "word", "tag", "room", "slug", "path") and self.chance(0.6):
            value = self._varied(value, kind)
        usual = {"title": 0.75, "sentence": 1.0, "topic": 0.4, "word": 0.1, "tag": 0.15}.get(kind, 0)
        mark = self.any("'|\"") * self.chance(usual if quoted is None else quoted)
        return f"{mark}{value}{mark}", value.removeprefix("@")

    def _varied(self, value: str, kind: str) -> str:
        """Put another word into a value, so that the values cannot be learned by heart."""
        word = self.any(material()["words"])
        last = list(re.finditer(r"[A-Za-z]+", value))[0 if kind == "path" else -1]
        return value[: last.start()] + (word.title() if last[0][0].isupper() else word) + value[last.end() :]

    def _date(self, has_time: bool) -> tuple[str, str]:
        day = TODAY + datetime.timedelta(
            int(self.rng.choice([1, int(self.rng.integers(2, 7)), int(self.rng.integers(7, 90))]))
        )
        near = "tomorrow|" if (day - TODAY).days == 1 else f"{day:%A}|" if (day - TODAY).days < 7 else ""
        text = self.any(
            f"{near * 3}{day:%B} {day.day}|{day.day} {day:%B %Y}|{day}|{day:%b} {day.day}, {day.year}"
        )
        if not has_time:
            return text, str(day)
        hour = int(self.rng.integers(13, 19))
        clock, minute = [(f"{hour - 12}pm", 0), (f"{hour}:30", 30), (f"{hour - 12}:15 PM", 15)][day.day % 3]
        return f"{text} at {clock}", f"{day}T{hour}:{minute:02}:00"

    def _handle(self, slot: Slot) -> tuple[str, Any]:
        number = int(self.rng.integers(2, 10 ** int(self.rng.integers(1, 5))))
        style = "id" if slot.noun in ("user", self.service.group) else self.service.handle
        if style == "number":
            return f"{'#' * self.chance(0.25)}{number}", number
        letters = slot.noun.replace(" ", "")
        typed = (
            f"{letters[:3].upper()}-{number}"
            if style == "key"
            else self.any(
                f"{letters[:2]}{number}|{letters[0].upper()}{number}|{number}|{letters[:3]}_{number}x"
            )
        )
        return typed, typed

    def _finder(self, role: str, noun: str = "") -> Operation | None:
        return next(
            (each for each in self.service.operations if each.role == role and each.noun == noun), None
        )

    def _look_up(
        self, role: str, values: dict[str, Any], noun: str = "", field: str | None = None
    ) -> list[Any]:
        if (operation := self._finder(role, noun)) is None:
            return [None]
        arguments = {
            operation.slots[key].name if key in operation.slots else key: [each]
            for key, each in values.items()
        }
        if noun and self.container:
            arguments[self.container.name] = self.arguments[self.container.name]
        self.calls.append(RightCall(operation.tool, arguments, self.at, implied=True))
        return [ResultOf(operation.tool, field)]

    def _person(self, slot: Slot, field: str | None) -> str:
        if self.last and self.last.role == "person":
            self.arguments[slot.name] = [ResultOf(self.last.tool, field)]
            return self.any("him|her|them")
        name = self.any(material()["values"]["person"])
        self.arguments[slot.name] = self._look_up("person", {"who": name}, field=field)
        return name

    def _thing(self, slot: Slot) -> str:
        """Name a thing by a pronoun, by a name that must be looked up, or by its handle."""
        noun = slot.noun
        if noun == "user":
            return (
                self._person(slot, None) if self._finder("person") and self.chance(0.6) else self._value(slot)
            )
        if noun in self.known and self.chance(0.9):
            self.arguments[slot.name] = self.known[noun]
            return self.any(
                "each of them|all of them|them|it|the first one"
                if noun in self.listed
                else f"it|it|it|that {noun}"
            )
        roles = ("groups",) if noun == self.service.group else ("search", "list")
        owner = "" if noun == self.service.group else noun
        role = next((each for each in roles if self._finder(each, owner)), None)
        if role and self.chance(0.8 if role == "groups" else 0.3):
            title = self._varied(self.any(material()["values"]["title"]), "title")
            self.known[noun] = self.arguments[slot.name] = self._look_up(
                role, {"query" if role == "search" else "$name": title}, owner
            )
            plain = f"|the {title} {noun}|{title}" if title.istitle() else ""
            return self.any(
                f"the '{title}' {noun}|the {noun} \"{title}\"|my {noun} '{title}'"
                f"|the {noun} called '{title}'|'{title}'{plain}"
            )
        if self.chance(0.03):
            return f"the {noun}"
        typed = self._value(slot)
        if slot.name not in self.several:
            self.known[noun] = self.arguments[slot.name]
        named = f"{noun}{'s' * (slot.name in self.several)} {typed}"
        return self.any(
            f"{named}|{named}|the {named}"
            + f"|{typed}" * 3 * (noun == self.service.nouns[0] and not typed[0].isdigit())
        )
