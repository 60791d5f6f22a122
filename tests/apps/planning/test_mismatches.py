import datetime
import json

import pytest

from proctor import InputError
from proctor.apps.planning import HTDAGPlanner
from proctor.apps.planning.language.dates import dates
from proctor.apps.planning.tools.catalogue import catalogue

TODAY = datetime.date(2026, 12, 29)
PET = ("integer", "Id of the pet")
ACCOUNT = ("string", "Name of the account")


def tool(name, description, **parameters):
    properties = {key: {"type": kind, "description": text} for key, (kind, text) in parameters.items()}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return {"name": name, "description": description, "inputSchema": schema}


TOOLS = [
    tool("get_pet", "Get a pet's record.", pet_id=PET),
    tool("list_appointments", "List the appointments of a pet.", pet_id=PET),
    tool(
        "book_appointment", "Book an appointment for a pet.", pet_id=PET, date=("string", "Day, YYYY-MM-DD")
    ),
    tool("cancel_appointment", "Cancel an appointment.", appointment_id=("integer", "Id of the appointment")),
    tool("record_weight", "Record a pet's weight.", pet_id=PET, weight=("number", "Weight in kilograms")),
    tool("delete_zone", "Delete a zone.", zone_id=("integer", "Id of the zone")),
    tool("set_temperature", "Set the temperature.", celsius=("number", "Degrees Celsius")),
    tool("set_alarm", "Set the alarm.", time=("string", "Time, HH:MM")),
    tool("freeze_card", "Freeze a card.", card_id=("string", "Id of the card")),
    tool("set_alerts", "Turn alerts on or off.", account=ACCOUNT, enabled=("boolean", "Whether they are on")),
    tool(
        "transfer_money", "Transfer money.", from_account=ACCOUNT, to_account=ACCOUNT, amount=("number", "")
    ),
]


@pytest.fixture(scope="module")
def planner():
    return HTDAGPlanner(tools=TOOLS, today=TODAY)


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("Confirm appointment 501", "says 'confirm'"),
        ("Archive zone 3", "says 'archive'"),
        ("Activate card C-1", "says 'activate'"),
        ("Unblock card C-1", "says 'unblock'"),
        ("Mark appointment 501 as done", "says 'mark'"),
        ("Set the humidity to 60 degrees", "about the 'humidity'"),
        ("Add 2 kg to the weight of pet 11", "a change by 2"),
        ("Vaccinate pet 11", "says 'vaccinate'"),
        ("Cancel the appointment for pet 12", "id of something else"),
        ("Delete the watering schedule of zone 3", "acts on the whole"),
        ("Delete zone 3 history", "acts on the whole"),
        ("Delete all zones except zone 3", "leaves out '3'"),
        ("List the appointments of pet 11 and cancel all the missed ones", "by 'missed'"),
        ("Record a weight of 9 lbs for pet 12", "is in 'kilogram'"),
        ("Record a weight of 4,2 kg for pet 12", "part of the number"),
        ("Raise the temperature by 2 degrees", "a change by 2"),
        ("Cancel appointment 501 next week", "'next week'"),
        ("Book an appointment for pet 11 every Monday", "'every'"),
        ("Book an appointment for pet 11 a week from Friday", "'week from'"),
        ("Book an appointment for pet 11 on 03/04/2027", "needs 'date'"),
    ],
)
def test_a_call_that_departs_from_the_request_is_asked_about(planner, text, question):
    assert question in " ".join(planner.plan(text).questions)


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("Call off appointment 502", {"appointment_id": 502}),
        ("Delete zone 3 permanently", {"zone_id": 3}),
        ("Record a weight of 4.2 kg for pet 12", {"pet_id": 12, "weight": 4.2}),
        ("Set the temperature to minus 4 degrees", {"celsius": -4}),
        ("Set the alarm for 3pm", {"time": "15:00"}),
        ("Turn off alerts for savings", {"account": "savings", "enabled": False}),
    ],
)
def test_a_call_that_follows_the_request_is_not(planner, text, arguments):
    plan = planner.plan(text)
    assert [task.arguments for task in plan.leaves] == [arguments] and not plan.questions


def test_text_leaves_the_only_number_to_the_parameter_that_needs_one(planner):
    assert planner.plan("Transfer $1,250.50 from checking to savings").leaves[0].arguments["amount"] == 1250.5


def test_calls_of_one_tool_keep_their_stated_order(planner):
    plan = planner.plan("Cancel appointment 999 and then cancel appointment 501")
    assert [task.depends_on for task in plan.leaves] == [(), ("1",)]


@pytest.mark.parametrize(
    ("text", "days"),
    [
        ("from 1 March to 31 March 2026", ["2026-03-01", "2026-03-31"]),
        ("from 1 December 2024 to 31 January", ["2024-12-01", "2025-01-31"]),
        ("between 20 December and 5 January 2025", ["2024-12-20", "2025-01-05"]),
    ],
)
def test_the_ends_of_a_range_share_a_year(text, days):
    assert [str(day) for *_, day in dates(text, TODAY)] == days


def test_a_yaml_catalogue_nests_as_deep_as_a_json_one_and_no_alias_makes_it_endless(tmp_path):
    schema = {"type": "string"}
    for _ in range(30):
        schema = {"type": "object", "properties": {"inner": schema}}
    text = json.dumps([{"name": "deep", "description": "Go deep", "inputSchema": schema}])
    for name in ("tools.json", "tools.yaml"):
        (tmp_path / name).write_text(text)
    assert catalogue(tmp_path / "tools.yaml") == catalogue(tmp_path / "tools.json")
    for endless, cause in (("&a [*a]", "nested more than 150 deep"), ("&a [*a, *a]", "more than 2,000,000")):
        (tmp_path / "tools.yaml").write_text(endless)
        with pytest.raises(InputError, match=cause):
            catalogue(tmp_path / "tools.yaml")
