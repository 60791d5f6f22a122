import asyncio
import json
import sys
from pathlib import Path

import pytest

from examples import library
from proctor import InputError
from proctor.apps.planning import Plan, mcp_tools, openapi_tools, run_plan
from proctor.apps.planning.tools.catalogue import catalogue
from proctor.apps.planning.training.public_datasets import read_set
from tests import servers
from tests.conftest import ROOT

PAGED = str(Path(__file__).with_name("paged_server.py"))
PET = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "friend": {"$ref": "#/components/schemas/Pet"}},
}
JSON_PET = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Pet"}}}}
TAGS = {
    "name": "tags",
    "in": "query",
    "explode": False,
    "schema": {"type": "array", "items": {"type": "string"}},
}
API = {
    "openapi": "3.0.3",
    "info": {"title": "Pet shop"},
    "security": [{"token": []}],
    "paths": {
        "/pets/{id}": {
            "parameters": [{"name": "id", "in": "path", "schema": {"type": "string"}}],
            "get": {"operationId": "showPet", "parameters": [TAGS], "responses": {"200": JSON_PET}},
            "put": {"operationId": "renamePet", "requestBody": JSON_PET},
        }
    },
    "components": {
        "schemas": {"Pet": {"allOf": [PET, {"required": ["name"]}]}},
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    },
}


def test_servers_on_stdio_and_http_are_paged_through_and_is_error_is_a_failure():
    port = servers.free_port()
    listed = {"a": {"command": sys.executable, "args": [PAGED]}, "b": {"url": f"http://127.0.0.1:{port}/mcp"}}
    tasks = [{"id": 1, "tool": "a.peek", "arguments": {"number": "8"}}]
    tasks += [
        {
            "id": at,
            "tool": "b.close_case",
            "depends_on": at - 1,
            "arguments": {"number": f"${{{at - 1}.next}}"},
        }
        for at in (2, 3)
    ]
    asked = []

    async def run():
        async with mcp_tools({"mcpServers": listed}) as tools:
            assert set(catalogue(tools)) == {"a.peek", "b.peek", "a.close_case", "b.close_case"}
            return await run_plan(
                Plan.of(tasks), tools, approve=lambda task: not asked.append(task.id), retries=2
            )

    with (
        servers.program([sys.executable, PAGED, port], port),
        pytest.warns(UserWarning, match="broken.*left out"),
    ):
        report = asyncio.run(run())
    assert report.results == {"1": {"next": 9}, "2": {"next": 10}} and asked == ["2", "3"]
    assert "no such case" in report.tasks["3"].error and report.tasks["3"].attempts == 1


def test_a_server_that_does_not_start_is_named(proctor_command, tmp_path):
    (tmp_path / "mcp.json").write_text(
        json.dumps({"mcpServers": {"gone": {"command": str(tmp_path / "nothing")}}})
    )
    result = proctor_command("plan", "make", "Do it", "--mcp", "mcp.json")
    assert result.returncode == 2 and "cannot connect to the server 'gone'" in result.stderr


def test_a_request_is_planned_and_run_on_a_real_server(proctor_command, tmp_path):
    server = {"command": sys.executable, "args": [str(ROOT / "examples" / "library.py")]}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"library": server}}))
    request = "Find the member Ann Lee and notify her that the book has arrived"
    assert not proctor_command("plan", "make", request, "--mcp", "mcp.json", "--out", "p.json").returncode
    assert (
        "To 31: the book has arrived"
        in proctor_command("plan", "run", "p.json", "--mcp", "mcp.json", "--yes").stdout
    )


def test_operations_are_called_with_the_key_which_no_error_shows(monkeypatch):
    def answer(request):
        return (
            (401, {"error": request.headers["Authorization"]}, {})
            if "bad" in request.path
            else {"name": "Rex"}
        )

    tasks = [{"id": 1, "tool": "showPet", "arguments": {"id": "a/b?c", "tags": ["x", "y"]}}]
    tasks += [{"id": 2, "tool": "renamePet", "depends_on": 1, "arguments": {"id": 7, "name": "${1.name} II"}}]
    tasks += [
        {"id": name, "tool": "showPet", "depends_on": 2, "arguments": {"id": name}} for name in ("bad", "..")
    ]
    with servers.scripted(answer) as server:
        tools = openapi_tools(API, server.url)
        assert "PROCTOR_KEY_PET_SHOP_TOKEN" in asyncio.run(run_plan(Plan.of(tasks), tools)).tasks["1"].error
        monkeypatch.setenv("PROCTOR_KEY_PET_SHOP_TOKEN", "s3cret")
        report = asyncio.run(run_plan(Plan.of(tasks), tools))
    assert [(method, path, body) for method, path, _, body in server.requests] == [
        ("GET", "/pets/a%2Fb%3Fc?tags=x%2Cy", None),
        ("PUT", "/pets/7", {"name": "Rex II"}),
        ("GET", "/pets/bad", None),
    ]
    assert server.requests[0][2]["Authorization"] == "Bearer s3cret"
    assert "HTTP 401" in report.tasks["bad"].error and "s3cret" not in report.tasks["bad"].error


def test_a_document_is_a_catalogue_with_effects_and_needs_a_server_to_be_called():
    tools = catalogue(API)
    assert [(each.effect, each.signature.needs) for each in tools.values()] == [
        ("read_only", ["id"]),
        ("writes", ["id", "name"]),
    ]
    with pytest.raises(InputError, match="--base-url"):
        openapi_tools(API)


def test_every_operation_of_spotify_is_read(data):
    tools = catalogue(read_set(data / "planning" / "spotify_openapi.json.gz"))
    assert len(tools) == 40 and tools["search"].signature.needs == ["q", "type"]


def test_functions_and_deep_schemas_are_catalogues(tmp_path):
    tools = catalogue(library)
    assert tools["find_member"].parameters[0].description == "The member's name."
    assert tools["list_loans"].results[2].choices == ("open", "overdue", "returned")
    assert tools["renew_loan"].parameters[1].format == "date" and tools["get_loan"].effect == "read_only"
    schema = {"type": "string"}
    for _ in range(12):
        schema = {"type": "object", "properties": {"in": schema}, "required": ["in"]}
    (tmp_path / "deep.json").write_text(json.dumps([{"name": "deep", "inputSchema": schema}]))
    assert [
        (len(each.path), each.required) for each in catalogue(tmp_path / "deep.json")["deep"].parameters
    ] == [(12, True)]
