"""Finds the usual cause of a missing file: a task sees the outputs of its own `needs`, and not of theirs."""

import re

from mission.domain.rows import TaskRow
from mission.rules.state import State

MOST_SEARCHED = 500
WORD = re.compile(r"[^\s'\"`:,;()\[\]<>\u2018\u2019]+")
MISSING = re.compile(
    r"no such file|not found|ENOENT|does not exist|cannot open|can't open|no files? found", re.IGNORECASE
)


def missing_need(state: State, task: TaskRow) -> str | None:
    """Name the indirect need that makes a file which the task's last attempt said it couldn't find."""
    report = state.attempt(task.failed_token).report if task.failed_token and task.failures else None
    if not (report and report.exit_code and MISSING.search(report.statement)):
        return None
    named = {word.rpartition("/work/")[2].removeprefix("./") for word in WORD.findall(report.statement)}
    direct = state.step(task.id).task.needs
    seen, level = set(direct), list(direct)
    while level and len(seen) < MOST_SEARCHED:
        further = (need for step in state.steps(level) for need in step.task.needs)
        level = [need for need in dict.fromkeys(further) if need not in seen][:MOST_SEARCHED]
        seen.update(level)
        for step in state.steps(level):
            for output in step.task.outputs:
                if any(f"{word}/".startswith(output) if output.endswith("/") else word == output for word in named):
                    return f"`{output}` is an output of `{step.id}`, which it needs only indirectly; add it to `needs`"
    return None
