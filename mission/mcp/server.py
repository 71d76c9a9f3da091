"""Serves five tools over stdio. None approves, confirms or judges, and none shows what a hidden check is."""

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

from mission.domain.mission_file import Specification, Task
from mission.domain.paths import without_folders
from mission.domain.records import Blob, Evidence
from mission.domain.text import suggestion
from mission.errors import MissionError, Refused
from mission.llm import guide
from mission.mcp import file_text, paging
from mission.rules.job_builder import feedback
from mission.rules.state import State
from mission.rules.verification import challenge
from mission.service import Service
from mission.views.status import build_status

LEAST_TEXT_BYTES = 100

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
approvals or questions are for the user to clear, and not for you. If a reply is too long, `shortened` lists the parts
that were cut: read one by giving it as `part`."""

RESULT = """\
How an ended mission was judged and, if it is verified, the start of its deliverables' text. To read on in a file that
has a `next_offset`, give its path as `file` and that as `offset`. `part` is as for mission_status.
`mission result ID --out DIR` writes the files whole."""


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class Named(Arguments):
    id: Annotated[str, Field(description="The `id` that mission_create returned.")]


class Paged(Named):
    part: Annotated[list[str | int], Field(description='Only this part of the reply, such as ["tasks", "build"].')] = []
    offset: Annotated[int, Field(ge=0, le=2**53, description="Where to read on: the last reply's `next_offset`.")] = 0


class Result(Paged):
    file: Annotated[str | None, Field(description="Only this file's text.")] = None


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


def status(service: Service, given: Paged) -> ToolResult:
    answer = service.read.view(given.id, _status)
    return paging.page(answer, given.part, given.offset) if given.part or given.offset else answer


def cancel(service: Service, given: Named) -> ToolResult:
    service.cancel(given.id)
    return service.read.view(given.id, _status)


def result(service: Service, given: Result) -> ToolResult:
    mission, found = service.read.view(given.id, lambda state: (state.mission, _redacted_status(state)))
    if (evaluation := mission.evaluation) is None:
        raise Refused(f"mission {mission.id} has not ended; mission_status shows where it stands")
    answer = {key: found[key] for key in ("id", "status", "tolerated", "author", "challenge", "deliverables", "checks")}
    answer |= {"outcome": evaluation.outcome, "reason": evaluation.reason or None}
    store, blobs = service.read.store, dict[str, Blob]()
    for name, delivered in evaluation.deliverables.items() if evaluation.outcome == "verified" else ():
        blobs |= (stored := without_folders(delivered.files))
        files = {path: file_text.unread(blob) for path, blob in stored.items()}
        answer["deliverables"][name] |= {"files": files, "file_count": len(files)}
    if given.file is not None:
        if given.file not in blobs:
            remedy = suggestion(given.file, blobs, "give a path in a verified mission's `files`")
            raise Refused(f"no deliverable has the file `{given.file}`; {remedy}")
        return file_text.read(store, blobs[given.file], given.offset, paging.MOST_BYTES)
    if given.part or given.offset:
        return paging.page(answer, given.part, given.offset)
    # The other half is for the files' text.
    answer = paging.fitted(answer, paging.MOST_BYTES // 2) if blobs else answer
    for listed in (each.get("files", {}) for each in answer["deliverables"].values()):
        for path, unread in listed.items():
            room = paging.MOST_BYTES - paging.size(answer) + paging.size(unread)
            if room < paging.size(unread) + LEAST_TEXT_BYTES:
                return answer
            listed[path] = file_text.read(store, blobs[path], 0, room)
    return answer


def _status(state: State) -> ToolResult:
    answer = _redacted_status(state)
    for task in state.all_tasks():
        if task.failures and task.failed_token:
            answer["tasks"][task.id]["feedback"] = feedback(state, task)
    if paging.size(answer) > paging.MOST_BYTES:
        # So that those which have failed are the last to be left out.
        answer["tasks"] = dict(sorted(answer["tasks"].items(), key=lambda named: "feedback" not in named[1]))
    for blocker in answer["blockers"]:
        if blocker["missing"] == "approval" and not blocker["plan"]:
            # What the operator is shown lists the hidden checks too.
            blocker |= {"name": blocker["task"] or "the whole result", "detail": "it waits for the operator"}
    return answer


def _redacted_status(state: State) -> ToolResult:
    status = build_status(state)
    if status.challenge and challenge.tells_of_hidden_checks(state):
        status = status.model_copy(update={"challenge": status.challenge.counts_alone})
    return _redact_hidden(status.model_dump(mode="json", exclude={"decisions"}))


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
    "mission_status": Tool(status, Paged, STATUS, read_only=True),
    "mission_result": Tool(result, Result, RESULT, read_only=True),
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
        return types.CallToolResult(content=[types.TextContent(text=paging.error_text(error))], is_error=True)
    return types.CallToolResult(content=[types.TextContent(text=paging.as_text(result))], structured_content=result)


def _run_tool(service: Service, name: str, arguments: dict[str, Any]) -> ToolResult:
    if name not in TOOLS:
        raise Refused(f"there is no tool `{name}`; the tools are {', '.join(TOOLS)}")
    try:
        parsed = TOOLS[name].arguments.model_validate(arguments)
    except ValidationError as error:
        raise Refused("\n".join(f"{item['loc'][0]}: {item['msg']}" for item in error.errors())) from None
    return paging.fitted(TOOLS[name].call(service, parsed))
