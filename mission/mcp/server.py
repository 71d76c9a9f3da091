"""Serves five tools over stdio. None approves, confirms or judges, and none shows what a hidden check is."""

import codecs
import json
from collections.abc import Callable
from contextlib import closing
from functools import partial
from importlib.metadata import version
from itertools import chain
from typing import Annotated, Any, NamedTuple

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError

from mission.artifacts import Store
from mission.domain.mission_file import Specification, Task
from mission.domain.paths import without_folders
from mission.domain.records import Blob, Evidence
from mission.errors import MissionError, Refused
from mission.llm import guide
from mission.rules.job_builder import feedback
from mission.rules.state import State
from mission.rules.verification import challenge
from mission.service import Service
from mission.views.status import build_status

MOST_TEXT_BYTES = 100_000
MOST_FILES = 200

ToolResult = dict[str, Any]

INSTRUCTIONS = """\
Mission runs a plan in sandboxes, and a separate verifier decides whether it succeeded. Call mission_create, then
mission_plan, then mission_status until `outcome` is set, then mission_result. Leave the work to the runtime: don't run
the tasks or write their outputs yourself, as nothing that you do outside a task counts. Say that it succeeded only if
`outcome` is "verified". If it waits for an approval or an answer, pass that on to the user: it is theirs to give."""

CREATE = f"""\
Store what is asked for and how to check it. It can never be changed, and nothing runs until mission_plan. Leave the
work to the runtime. Returns the status. A deliverable that would pass with an empty output is refused.
"objective" is the request in a sentence. "inputs" are files and folders that tasks and checks see, and "fixtures" those
that only checks see, by paths inside the server's working folder.
{guide.SPECIFICATION}
Example: {{"objective": "Total sales.csv", "inputs": ["sales.csv"], "deliverables": {{"total": {{"file": "total.txt",
"checks": [{{"matches": "^[0-9]+$"}}]}}}}}}"""

PLAN = f"""\
Give a mission its whole plan, or a new one after a failure. The runtime starts it at once: don't do the tasks yourself.
Returns the status, or an error that lists every fault. A task that is done and is sent again unchanged is kept. A plan
that drops a check or an approval, or widens "edits", waits for the operator.
{guide.PLAN}
A task's "files" are scripts in the server's working folder that it is given. Its "checks" are as in mission_create.
Example: {{"add": {{"run": "python3 add.py > total.txt", "files": ["add.py"], "outputs": ["total.txt"]}}}}"""

STATUS = """\
Where a mission stands. It answers at once, so call it again every few seconds while `status` is "running". Only the
`outcome` "verified" is success. A failed task has `feedback`: mend the plan and call mission_plan. `blockers` that are
approvals or questions are for the user to clear, and not for you."""

RESULT = f"""\
How an ended mission was judged and, if it is verified, its deliverables' text, up to {MOST_TEXT_BYTES:,} bytes and
about {MOST_FILES} files in all. `mission result ID --out DIR` writes them whole."""


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Named(Arguments):
    id: Annotated[str, Field(description="The `id` that mission_create returned.")]


# The models give the schemas. Intake reads the values, as it reports every fault at once and with its remedy.
class Create(Arguments):
    specification: SkipValidation[Specification]


class Plan(Named):
    revision: Annotated[int, Field(description="The status's `revision` + 1, so 1 for the first plan.")]
    tasks: SkipValidation[dict[str, Task]]


def create(service: Service, given: Create) -> ToolResult:
    specification: object = given.specification
    if not isinstance(specification, dict):
        raise Refused("`specification` is an object with `objective` and `deliverables`")
    if "tasks" in map(str.lower, specification):
        raise Refused("a specification has no `tasks`; send them with mission_plan")
    return service.read.view(service.submit(specification), _status)


def plan(service: Service, given: Plan) -> ToolResult:
    service.propose(given.id, given.tasks, given.revision)
    return service.read.view(given.id, _status)


def status(service: Service, given: Named) -> ToolResult:
    return service.read.view(given.id, _status)


def cancel(service: Service, given: Named) -> ToolResult:
    service.cancel(given.id)
    return service.read.view(given.id, _status)


def result(service: Service, given: Named) -> ToolResult:
    mission, found = service.read.view(given.id, lambda state: (state.mission, _redacted_status(state)))
    if (evaluation := mission.evaluation) is None:
        raise Refused(f"mission {mission.id} has not ended; mission_status shows where it stands")
    answer = {key: found[key] for key in ("id", "status", "tolerated", "author", "challenge", "deliverables", "checks")}
    answer |= {"outcome": evaluation.outcome, "reason": evaluation.reason or None}
    store, room, listed = service.read.store, MOST_TEXT_BYTES, 0
    for name, delivered in evaluation.deliverables.items() if evaluation.outcome == "verified" else ():
        files = answer["deliverables"][name]["files"] = {}
        stored = without_folders(delivered.files)
        for path, blob in list(stored.items())[: max(MOST_FILES - listed, 1)]:
            text = _read_text(store, blob, room)
            files[path] = {"size": blob.size, "sha256": blob.sha256, "text": text, "whole": blob.size <= room}
            room, listed = room - len((text or "").encode()), listed + 1
        answer["deliverables"][name]["file_count"] = len(stored)
    return answer


def _read_text(store: Store, blob: Blob, most_bytes: int) -> str | None:
    """Return the start of a file, or None if it is not text."""
    pieces = store.read(blob)
    start = b"".join(pieces) if blob.size <= most_bytes else next(pieces)[:most_bytes]
    try:
        return codecs.getincrementaldecoder("utf-8")().decode(start, final=blob.size <= most_bytes)
    except UnicodeDecodeError:
        return None


def _status(state: State) -> ToolResult:
    answer = _redacted_status(state)
    for task in state.all_tasks():
        if task.failures and task.failed_token:
            answer["tasks"][task.id]["feedback"] = feedback(state, task)
    for blocker in answer["blockers"]:
        if blocker["missing"] == "approval" and not blocker["plan"]:
            # What the operator is shown lists the hidden checks too.
            blocker |= {"name": blocker["task"] or "the whole result", "detail": "it waits for the operator"}
    return answer


def _redacted_status(state: State) -> ToolResult:
    status = build_status(state)
    if status.challenge and challenge.tells_of_hidden_checks(state):
        status = status.model_copy(update={"challenge": status.challenge.counts_alone})
    return _redact_hidden(status.model_dump(mode="json"))


def _redact_hidden(answer: ToolResult) -> ToolResult:
    """Blank all but the result of each hidden check."""
    lists = [each["checks"] for each in (answer, *answer["deliverables"].values())]
    for item in chain(*lists, *(task["evidence"] for task in answer.get("tasks", {}).values())):
        if item["hidden"]:
            blank = Evidence(kind="check", label="a hidden check", result=item["result"], hidden=True)
            item.clear()
            item.update(blank.model_dump(mode="json"))
    return answer


class Tool(NamedTuple):
    call: Callable[[Service, Any], ToolResult]
    arguments: type[Arguments]
    description: str
    read_only: bool = False


TOOLS = {
    "mission_create": Tool(create, Create, CREATE),
    "mission_plan": Tool(plan, Plan, PLAN),
    "mission_status": Tool(status, Named, STATUS, read_only=True),
    "mission_result": Tool(result, Named, RESULT, read_only=True),
    "mission_cancel": Tool(cancel, Named, "Stop a mission for good, and end its running tasks. Returns the status."),
}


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
