"""The five tools. None approves, confirms or judges, and none shows what a hidden check is."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, SkipValidation, ValidationError

from mission.domain.mission_file import Specification, Task
from mission.domain.paths import without_folders
from mission.domain.records import Blob
from mission.domain.text import suggestion
from mission.errors import Refused
from mission.llm import guide
from mission.mcp import file_text, paging
from mission.mcp.paging import Reply
from mission.mcp.redaction import redacted_status, status_with_feedback
from mission.service import Service

LEAST_TEXT_BYTES = 100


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


def create(service: Service, given: Create) -> Reply:
    specification: object = given.specification
    if not isinstance(specification, dict):
        raise Refused("`specification` is an object with `objective` and `deliverables`")
    if "tasks" in map(str.lower, specification):
        raise Refused("a specification has no `tasks`; send them with mission_plan")
    return service.read.view(service.submit(specification), status_with_feedback)


def plan(service: Service, given: Plan) -> Reply:
    service.propose(given.id, given.tasks, given.revision)
    return service.read.view(given.id, status_with_feedback)


def status(service: Service, given: Paged) -> Reply:
    answer = service.read.view(given.id, status_with_feedback)
    return paging.page(answer, given.part, given.offset) if given.part or given.offset else answer


def cancel(service: Service, given: Named) -> Reply:
    service.cancel(given.id)
    return service.read.view(given.id, status_with_feedback)


def result(service: Service, given: Result) -> Reply:
    mission, found = service.read.view(given.id, lambda state: (state.mission, redacted_status(state)))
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


class Tool(NamedTuple):
    call: Callable[[Service, Any], Reply]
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


def run_tool(service: Service, name: str, arguments: dict[str, Any]) -> Reply:
    if name not in TOOLS:
        raise Refused(f"there is no tool `{name}`; the tools are {', '.join(TOOLS)}")
    try:
        parsed = TOOLS[name].arguments.model_validate(arguments)
    except ValidationError as error:
        raise Refused("\n".join(f"{item['loc'][0]}: {item['msg']}" for item in error.errors())) from None
    return paging.fitted(TOOLS[name].call(service, parsed))
