"""This module generates a catalogue of a business service, with the names and schemas that real ones have."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from proctor.apps.planning.tools.catalogue import catalogue
from proctor.extend import read_document

_TYPES = {"count": "integer", "minutes": "integer", "amount": "number", "flag": "boolean"}
_FORMATS = {"date": "date", "moment": "date-time"}


@cache
def material() -> Any:
    return read_document(Path(__file__).with_name("services.yaml"))


def alternatives(text: str) -> list[str]:
    return re.split(r"\|(?:(?<=\w\|) )?", text) if text else []


@dataclass(frozen=True)
class Slot:
    """A slot is a parameter of a generated tool. A handle has the `kind` "id", and the `noun` that it is
    for."""

    name: str
    kind: str
    required: bool
    phrases: str = "{}"
    noun: str = ""
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class Operation:
    """An operation is a generated tool, with its slots by role and the material for wording requests."""

    tool: str
    role: str
    noun: str
    verb: str
    slots: dict[str, Slot]
    wording: dict[str, str]
    gives: str
    """This is the noun whose handle the result holds, if it holds one."""
    lists: bool


class Service:
    """A service has `operations` on two kinds of thing. Some are `absent` from its `tools`, as hard
    negatives."""

    def __init__(self, nouns: list[str], rng: np.random.Generator) -> None:
        self.rng = rng
        self.group = self.any(material()["groups"])
        self.has_results = rng.random() < 0.6
        self.handle = self.any("id|id|id|number|key")
        self._prefix = self.any(material()["prefixes"]) + "_" if rng.random() < 0.3 else ""
        self._is_camel = rng.random() < 0.2
        self._bare_ids = rng.random() < 0.2
        self._container = self.any("space|space|unit|||")
        self._shared: dict[str, tuple[Slot, dict[str, Any]]] = {}
        made = [
            self._operation(role, own, "")
            for role, own in material()["general"].items()
            if rng.random() < 0.6
        ]
        self.nouns: list[str] = rng.choice(nouns, 2, replace=False).tolist()
        for noun in self.nouns:
            chances = {"get": 0.9, "list": 0.7, "search": 0.7, "create": 0.7, "finish": 0.8, "delete": 0.6}
            roles = [role for role in material()["operations"] if rng.random() < chances.get(role, 0.3)]
            twins = {
                "assign_by_id": "assign",
                "make_named": "create",
                "drop_named": "delete",
                "schedule": "create",
            }
            made += [
                self._operation(role, material()["operations"][role], noun)
                for role in roles
                if twins.get(role) not in roles
            ]
        distinct = list({operation.tool: (operation, entry) for operation, entry in made}.values())
        kept = rng.random(len(distinct)) < 0.9
        self.operations = [operation for (operation, _), keep in zip(distinct, kept, strict=True) if keep]
        self.absent = [operation for (operation, _), keep in zip(distinct, kept, strict=True) if not keep]
        self.tools = catalogue(
            [entry for (_, entry), keep in zip(distinct, kept, strict=True) if keep], checked=False
        )

    def any(self, text: str) -> str:
        options = alternatives(text)
        return options[int(self.rng.integers(len(options)))]

    def _operation(self, role: str, own: dict[str, str], noun: str) -> tuple[Operation, dict[str, Any]]:
        verb = self.any(own["verbs"])
        name = (
            (verb if "{}" in verb or not noun else f"{verb}_{{}}")
            .replace("{}", noun)
            .replace("{group}", self.group)
        )
        name = self._prefix + name.lower().replace(" ", "_")
        if self._is_camel:
            name = re.sub(r"_(\w)", lambda match: match[1].upper(), name)
        roles = dict.fromkeys(
            [self._container] * bool(noun and self._container) + alternatives(own.get("required", "")), True
        )
        roles |= {each: False for each in alternatives(own.get("optional", "")) if self.rng.random() < 0.45}
        slots = {}
        properties = {}
        for each, required in roles.items():
            slot, schema = self._slot(
                each, noun, required, len(roles.keys() & {"id", "group_id", "user_id"}) == 1
            )
            if slot.name not in properties:
                slots[each] = slot
                properties[slot.name] = schema
        part = re.sub(r"^(get|list)_|_?\{\}s?_?", "", verb).replace("_", " ")
        about = self.any(own["about"]).format(noun=noun, verb=verb, group=self.group, part=part)
        own = own | {"say": own["say"].replace("{part}", part)}
        gives = {"one": noun, "many": noun, "group": self.group, "groups": self.group, "user": "user"}.get(
            own.get("gives", ""), ""
        )
        lists = own.get("gives") in ("many", "groups")
        if gives and not self.has_results and self.rng.random() < 0.6:
            returned = "their ids" if lists else "the id and email address" if gives == "user" else "its id"
            about += f". Returns {returned}."
        inputs = {
            "type": "object",
            "properties": properties,
            "required": [each.name for each in slots.values() if each.required],
        }
        entry = {"name": name, "description": about[0].upper() + about[1:], "inputSchema": inputs}
        entry |= {"outputSchema": self._result(gives, lists)} if self.has_results else {}
        return Operation(name, role, noun, verb, slots, own, gives, lists), entry

    def _slot(self, role: str, noun: str, required: bool, is_only_id: bool) -> tuple[Slot, dict[str, Any]]:
        if role in ("id", "group_id", "user_id", "me"):
            owner = {"id": noun, "group_id": self.group}.get(role, "user")
            handle = self.handle if role == "id" else "id"
            name = (
                handle
                if self._bare_ids and is_only_id and role == "id"
                else f"{owner.split()[-1].lower()}_{handle}"
            )
            about = self.any(f"The {handle} of the {owner}|The {owner}'s {handle}|{owner} {handle}")
            return Slot(name, "id", True, noun=owner), {
                "type": "integer" if handle == "number" else "string",
                "description": about,
            }
        if role in self._shared:
            return self._shared[role]
        names, descriptions, kinds, phrases = material()["parameters"][role]
        name = self.any(names)
        kind = self.any(kinds)
        flag = re.sub(r"is_|_?only_?", "", name)
        schema: dict[str, Any] = {"type": _TYPES.get(kind, "string")}
        choices: tuple[str, ...] = ()
        if kind in material()["choices"]:
            choices = tuple(alternatives(str(self.rng.choice(material()["choices"][kind]))))
            schema["enum"] = list(choices)
        schema |= {"format": _FORMATS[kind]} if kind in _FORMATS else {}
        schema = {"type": "array", "items": schema} if kind.endswith("*") else schema
        schema["description"] = self.any(descriptions).format(noun=noun or "item", name=name, flag=flag)
        if not required and self.rng.random() < 0.5 and (choices or kind in ("flag", "count", "minutes")):
            schema["default"] = choices[0] if choices else False if kind == "flag" else 20
        phrases = phrases.replace("{name}", name.replace("_", " ")).replace("{flag}", flag)
        made = Slot(name, kind, required, phrases, choices=choices), schema
        if role == self._container:
            self._shared[role] = made
        return made

    def _result(self, gives: str, lists: bool) -> dict[str, Any]:
        text = {"type": "string"}
        if not gives:
            return {"type": "object", "properties": {self.any("ok|success|status"): {"type": "boolean"}}}
        handle = "id" if gives in ("user", self.group) else self.handle
        key = handle if self.rng.random() < 0.6 else f"{gives.split()[-1].lower()}_{handle}"
        fields: dict[str, Any] = {
            key: {"type": "integer"} if handle == "number" else text,
            self.any("name|title"): text,
        }
        fields |= {"email": text} if gives == "user" else {"url": text, "status": text}
        if gives != "user" and self.rng.random() < 0.3:
            fields["creator"] = {"type": "object", "properties": {"id": text, "name": text}}
        one = {"type": "object", "properties": fields}
        holder = self.any(f"items|results|{gives.split()[-1].lower()}s")
        return {"type": "object", "properties": {holder: {"type": "array", "items": one}}} if lists else one
