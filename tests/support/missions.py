"""Building small missions, and reading their status."""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

from mission.domain.task_kinds import TASK_KINDS
from mission.rules import versions

OTHER_TASK_KINDS = TASK_KINDS.keys() - {"run"}
# A command that asks a question, and once it is answered outputs its feedback.
ASKS = """
    grep -q answered "$MISSION_FEEDBACK" || { echo "Which unit?" > "$MISSION_BLOCKED"; exit 1; }
    cp "$MISSION_FEEDBACK" out.txt
"""


def simple(run="echo ok > out.txt", checks=({"contains": "ok"},), top=None, **task):
    """A mission of one task, `work`, and one deliverable, `result`."""
    return {
        "objective": "a test",
        "deliverables": {"result": {"file": "out.txt", "checks": list(checks)}},
        "tasks": {"work": {**({} if task.keys() & OTHER_TASK_KINDS else {"run": run}), "outputs": ["out.txt"], **task}},
        **(top or {}),
    }


def graph(tasks, top=None):
    """A mission in which each task writes a file of its own name, and each is a deliverable."""
    return {
        "objective": "a test",
        "deliverables": {name: {"file": name, "checks": [{"matches": "."}]} for name in tasks},
        "tasks": {name: {"outputs": [name], **task} for name, task in tasks.items()},
        **(top or {}),
    }


def plan(run="echo ok > out.txt", **task):
    """The tasks of `simple`, as a planner gives them."""
    return {"tasks": simple(run, **task)["tasks"]}


def unplanned(**top):
    """`simple`, with no tasks."""
    return {key: value for key, value in simple(top=top).items() if key != "tasks"}


def first_failure(status, task="work"):
    """The label, result and output of the first evidence against a task."""
    return next((item.label, item.result, item.output) for item in status.tasks[task].evidence if item.against)


def fan_out(each, run='echo "$MISSION_ITEM" > "out/$MISSION_ITEM"', wanted=({"run": "ls out"},), top=None, **task):
    """A mission of one group, `work`, whose members fill the folder that is its one deliverable, `result`."""
    return {
        "objective": "a test",
        "deliverables": {"result": {"file": "out/", "checks": list(wanted)}},
        "tasks": {"work": {"each": each, "run": run, "outputs": ["out/{{ item }}"], **task}},
        **(top or {}),
    }


@contextmanager
def groups_in_parts(size):
    """Within this, the process's groups get `size` members at once."""
    rules = versions.latest()
    with patch.dict(versions.RULE_SETS, {rules.version: replace(rules, members_at_once=size)}):
        yield
