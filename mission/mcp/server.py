"""Serves the tools over stdio."""

from contextlib import closing
from functools import partial
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from mission.errors import MissionError
from mission.mcp import paging
from mission.mcp.tools import TOOLS, run_tool
from mission.service import Service

INSTRUCTIONS = """\
Mission runs a plan in sandboxes, and a separate verifier decides whether it succeeded. Call mission_create, then
mission_plan, then mission_status until `outcome` is set, then mission_result. Leave the work to the runtime: don't run
the tasks or write their outputs yourself, as nothing that you do outside a task counts. Say that it succeeded only if
`outcome` is "verified". If it waits for an approval or an answer, pass that on to the user: it is theirs to give."""


def serve() -> None:
    async def run(server: Server[Any]) -> None:
        async with stdio_server() as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())

    with closing(Service("mcp")) as service:
        handlers: dict[str, Any] = {"on_list_tools": _list_tools, "on_call_tool": partial(_call_tool, service)}
        anyio.run(run, Server("mission", version=version("mission"), instructions=INSTRUCTIONS, **handlers))


async def _list_tools(_context: object, _params: object) -> types.ListToolsResult:
    tools = [
        types.Tool(
            name=name,
            description=tool.description,
            input_schema=tool.arguments.model_json_schema(),
            annotations=types.ToolAnnotations(read_only_hint=tool.read_only),
        )
        for name, tool in TOOLS.items()
    ]
    return types.ListToolsResult(tools=tools)


async def _call_tool(service: Service, _context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
    try:
        result = await anyio.to_thread.run_sync(run_tool, service, params.name, params.arguments or {})
    except MissionError as error:
        # The model reads a tool's error and can fix its call. A protocol error would not reach it.
        return types.CallToolResult(content=[types.TextContent(text=paging.error_text(error))], is_error=True)
    return types.CallToolResult(content=[types.TextContent(text=paging.as_text(result))], structured_content=result)
