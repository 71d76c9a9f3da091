"""A mission's status as a client may see it, with nothing that tells what a hidden check is."""

from mission.mcp import paging
from mission.mcp.paging import Reply
from mission.rules.jobs.prompts import feedback
from mission.rules.screening import screened
from mission.rules.state import State
from mission.rules.verification import challenge
from mission.views.status_builder import build_status

# Each check's output has the start of these, and a reply is small.
LONG_LISTS = {"__all__": {"checks": {"__all__": {"tests", "proof"}}}}


def status_with_feedback(state: State) -> Reply:
    answer = redacted_status(state)
    for task in state.listed_tasks():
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
    status = screened(build_status(state))
    if status.challenge and challenge.tells_of_hidden_checks(state):
        status = status.model_copy(update={"challenge": status.challenge.counts_alone})
    # A reason for rejecting the work may tell what a hidden `confirm` asks.
    return status.model_dump(mode="json", exclude={"decisions": True, "deliverables": LONG_LISTS})
