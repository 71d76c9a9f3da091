"""A mission's status as a client may see it, with nothing that tells what a hidden check is."""

from itertools import chain

from mission.domain.records import Evidence
from mission.mcp import paging
from mission.mcp.paging import Reply
from mission.rules.job_builder import feedback
from mission.rules.state import State
from mission.rules.verification import challenge
from mission.views.status import build_status


def status_with_feedback(state: State) -> Reply:
    answer = redacted_status(state)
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


def redacted_status(state: State) -> Reply:
    status = build_status(state)
    if status.challenge and challenge.tells_of_hidden_checks(state):
        status = status.model_copy(update={"challenge": status.challenge.counts_alone})
    return _redact_hidden(status.model_dump(mode="json", exclude={"decisions"}))


def _redact_hidden(answer: Reply) -> Reply:
    """Blank all but the result of each hidden check."""
    lists = [each["checks"] for each in (answer, *answer["deliverables"].values())]
    for item in chain(*lists, *(task["evidence"] for task in answer.get("tasks", {}).values())):
        if item["hidden"]:
            blank = Evidence(kind="check", label="a hidden check", result=item["result"], hidden=True)
            item.clear()
            item.update(blank.model_dump(mode="json"))
    return answer
