"""Serves the MCP tools over stdio."""

import json
from contextlib import closing
from functools import partial
from importlib.metadata import version
from typing import Any

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from pydantic import ValidationError

from mission.errors import MissionError, Refused
from mission.mcp.tools import INSTRUCTIONS, TOOLS, ToolResult
from mission.service import Actor, Service


def serve() -> None:
    with closing(Service(Actor.current_user("mcp"))) as service:
        anyio.run(_serve, service)


async def _serve(service: Service) -> None:
    server: Server[Any] = Server(
        "mission",
        version=version("mission"),
        instructions=INSTRUCTIONS,
        on_list_tools=_list_tools,
        on_call_tool=partial(_call_tool, service),
    )
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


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
        result = await anyio.to_thread.run_sync(_run_tool, service, params.name, params.arguments or {})
    except MissionError as error:
        # The model reads a tool's error and can fix its call. A protocol error would not reach it.
        return types.CallToolResult(content=[types.TextContent(text=str(error))], is_error=True)
    return types.CallToolResult(content=[types.TextContent(text=json.dumps(result))], structured_content=result)


def _run_tool(service: Service, name: str, arguments: dict[str, Any]) -> ToolResult:
    if name not in TOOLS:
        raise Refused(f"there is no tool `{name}`; the tools are {', '.join(TOOLS)}")
    try:
        parsed = TOOLS[name].arguments.model_validate(arguments)
    except ValidationError as error:
        raise Refused("\n".join(f"{item['loc'][0]}: {item['msg']}" for item in error.errors())) from None
    return TOOLS[name].call(service, parsed)
