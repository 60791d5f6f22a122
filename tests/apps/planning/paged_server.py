"""An MCP server on the SDK that lists its tools one to a page. Given a port, it serves HTTP."""

import json
import sys

import anyio
import mcp_types as types
import uvicorn
from mcp.server import Server
from mcp.server.stdio import stdio_server

NUMBER = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}
TOOLS = [
    types.Tool(name="peek", input_schema=NUMBER, annotations=types.ToolAnnotations(read_only_hint=True)),
    types.Tool(name="broken", input_schema={"type": "object", "properties": {"a": {"$ref": "#/$defs/Gone"}}}),
    types.Tool(name="close_case", input_schema=NUMBER),
]


async def list_tools(context, params):
    page = int(params.cursor or 0) if params else 0
    return types.ListToolsResult(
        tools=[TOOLS[page]], next_cursor=str(page + 1) if page + 1 < len(TOOLS) else None
    )


async def call_tool(context, params):
    number = params.arguments["number"]
    text = json.dumps({"next": number + 1}) if number < 10 else "no such case"
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=number >= 10)


async def serve():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


server = Server("paged", on_list_tools=list_tools, on_call_tool=call_tool)
if __name__ == "__main__":
    if sys.argv[1:]:
        uvicorn.run(server.streamable_http_app(), host="127.0.0.1", port=int(sys.argv[1]), log_level="error")
    else:
        anyio.run(serve)
