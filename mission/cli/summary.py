"""Prints a mission's status: what was proved and by which checks, what went wrong, and what to do next."""

from __future__ import annotations

import json
from collections import Counter
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from mission.cli.terminal import Word, indented, local_time, show, table
from mission.domain.text import elapsed, one_line
from mission.views.next_steps import next_steps, steps_while_waiting

if TYPE_CHECKING:
    from mission.domain.records import Evidence
    from mission.rules.decisions import Decision
    from mission.views.blockers import BlockerView
    from mission.views.status import GroupView, Status, TaskView

MOST_LISTED = 40
MOST_EXPLAINED = 10
MOST_MISSES = 5
# A check that passes often ends with a figure, such as an accuracy. `logs` has all that it printed.
LINES_OF_A_PASS = 3
BAR_WIDTH = 20


def print_status(status: Status, to: TextIO, with_tasks: bool) -> None:
    from mission.domain.variables import describe
    from mission.rules.verification.evaluation import STOPS
    from mission.views.status import AUTHORS

    line = partial(show, to=to)
    line(f"mission {status.id}, revision {status.revision}: {one_line(status.objective, 200)}")
    if status.params:
        line(f"parameters: {one_line(describe(status.params), 1000)}")
    if status.schedule:
        line(f"started by schedule {status.schedule}, for {local_time(status.scheduled_at)}")
    if status.predecessor:
        line(status.predecessor.summary)
    if with_tasks:
        _print_tasks(status, to)
    for name, group in list(status.groups.items())[:MOST_LISTED] if not with_tasks else ():
        passed = (each for each, task in status.tasks.items() if task.group == name and task.status == "done")
        line(f"group {name}: {group.summary}", f"; kept {next(passed)}" if group.keeps_first and group.done else "")
    if status.planned_by not in (None, "person"):
        line(f"planned by {AUTHORS[status.planned_by or 'person']}")
    sources = Counter(task.reused_from for task in status.tasks.values() if task.reused_from)
    for source, count in sources.most_common(MOST_EXPLAINED):
        line(f"reused from mission {source}, and checked again: {count:,} {'task' if count == 1 else 'tasks'}")
    for name, task in [(name, task) for name, task in status.tasks.items() if task.observation][:MOST_EXPLAINED]:
        line(f"observed by {name}: {task.observation}")
    refused = dict.fromkeys(host for task in status.tasks.values() for host in task.refused_hosts)
    if refused:
        line(f"hosts that were refused: {one_line(', '.join(refused), 1000)}")
    for warning in dict.fromkeys(task.warning for task in status.tasks.values() if task.warning):
        line(f"warning: {one_line(warning, 300)}")
    line(f"\ndeliverables, with their checks written by {status.checks_written_by}:")
    for name, deliverable in status.deliverables.items():
        tries = f" ({deliverable.tries} {'try' if deliverable.tries == 1 else 'tries'})" if deliverable.tries else ""
        line(f"  {name}: ", Word(deliverable.status), f"  {deliverable.file}" if deliverable.file else "", tries)
        for check in deliverable.checks:
            print_evidence(check, to)
        if score := status.challenge and status.challenge.deliverables.get(name):
            line(f"    challenge: {score.figure}")
            for detail in score.details(MOST_MISSES):
                line(f"      {detail}")
    if status.checks:
        line("  the whole result:")
        for check in status.checks:
            print_evidence(check, to)
    printed = [item for each in status.deliverables.values() for item in each.checks] + status.checks
    failing = [(name, task) for name, task in status.tasks.items() if task.evidence or task.status == "failed"]
    # The last line says why a group failed. A failure that was not tolerated matters most.
    failing = [(name, task) for name, task in failing if task.stopped_by not in ("items", "members")]
    failing.sort(key=lambda each: each[1].tolerated)
    for name, task in failing[:MOST_EXPLAINED]:
        tolerated = ", which was tolerated" * task.tolerated
        line(f"\ntask {name} {STOPS.get(task.stopped_by or '', 'has failed before')}{tolerated}:")
        for item in task.evidence:
            if item.against and item.deliverable:
                line(f"    see the deliverable {item.deliverable}: {one_line(item.label)}")
            elif item.against and item in printed:
                line(f"    see above: {one_line(item.label)}")
            elif item.against or (item.kind == "statement" and not item.key):
                print_evidence(item, to)
        if task.hint:
            line(f"    {task.hint}")
    _print_decisions(status, to)
    for each in status.blockers[:MOST_EXPLAINED]:
        line("")
        print_blocker(each, to)
        line(f"    to go on: {each.remedy}")
    for step in steps_while_waiting(status):
        line(f"\n{step.purpose}: {step.command}")
    if (left_out := max(len(failing) - MOST_EXPLAINED, 0) + max(len(status.blockers) - MOST_EXPLAINED, 0)) > 0:
        line(f"\n{left_out} more like these are in `mission status {status.id} --json`")
    if status.outage:
        line("\nwaiting out an outage:\n", indented(status.outage, 2))
    if status.tokens or status.usd:
        line(f"\nmodels and agents used {status.tokens:,} tokens", f" and ${status.usd:.4f}" if status.usd else "")
    if (repository := status.repository) and repository.tree:
        place = f"is on the branch {repository.branch}" if repository.branch else "has passed its review"
        line(f"\nthe change to {repository.base[:12]} {place}; to see it: mission diff {status.id}")
    line("\n", Word(status.outcome or status.status), f": {status.reason}" if status.reason else "")
    if status.predecessor and status.predecessor.unchanged:
        line("  but the work is as it was before the feedback, which no check reads")
    table([[f"{step.purpose}:", step.command] for step in next_steps(status)], "  ", to)


def print_json(status: Status) -> None:
    print(json.dumps(status.model_dump(mode="json")), flush=True)


def print_written(paths: list[Path], to: TextIO) -> None:
    if not paths:
        show("  it has no files to write", to=to)
    for path in paths[:MOST_LISTED]:
        show(f"  wrote {path}", to=to)
    if len(paths) > MOST_LISTED:
        show(f"  and {len(paths) - MOST_LISTED} more", to=to)


def print_evidence(item: Evidence, to: TextIO, with_output: bool = False) -> None:
    if item.kind == "statement" and not item.key:
        show("    the worker said (which proves nothing):", to=to)
    else:
        hidden = " (hidden)" * item.hidden + " (it can only veto)" * (item.kind == "statement")
        result = item.result or ("open" if item.output else "not run")
        show("    ", Word(result.ljust(8)), one_line(item.label), hidden, to=to)
    if item.output and (with_output or item.always_shown or item.result != "passed" or item.kind == "confirmation"):
        show(indented(item.plain_output, 6), to=to)
    elif item.output and item.kind == "check" and not item.changed:
        last = item.plain_output.splitlines()[-LINES_OF_A_PASS:]
        show(indented("\n".join(one_line(line, 200) for line in last), 6), to=to)


def print_blocker(waiting: BlockerView, to: TextIO) -> None:
    who = f"task {waiting.task}" if waiting.task else "the whole result"
    if waiting.plan:
        show("a plan waits for approval:" if waiting.missing == "approval" else "the mission waits for a plan:", to=to)
        show(indented(waiting.detail, 4), to=to)
    elif waiting.missing in ("approval", "information"):
        question = "" if waiting.name == waiting.task else waiting.name
        wanted = "confirmation" if question and waiting.missing == "approval" else waiting.missing
        show(f"{who} waits for {wanted}:", to=to)
        show(indented(f"{question}\n{waiting.detail}".strip(), 4), to=to)
    else:
        why = waiting.detail if waiting.detail and waiting.missing != "capability" else "no pool that is present has it"
        show(f"{who} needs the {waiting.missing} `{waiting.name}`: {why}", to=to)


def _print_decisions(status: Status, to: TextIO) -> None:
    """Print the latest decisions. One command's on a group's members share a line."""
    from mission.domain.groups import group_of

    def command(each: Decision) -> tuple[object, ...]:
        return each.at, each.by, each.action, each.reason

    commands = [list(together) for _, together in groupby(status.decisions, command)]
    if commands:
        show("\ndecisions:", to=to)
    if left_out := sum(map(len, commands[:-MOST_LISTED])):
        show(f"  {left_out:,} earlier ones are in `mission status {status.id} --json`", to=to)
    for each, *others in commands[-MOST_LISTED:]:
        group = group_of(each.task or "", status.groups)
        said = each.model_copy(update={"task": f"{len(others) + 1:,} members of {group}"}) if others else each
        question = f" ({one_line(each.question, 200)})" if each.question else ""
        words = f": {one_line(each.reason, 1000)}" if each.reason else ""
        show(f"  {local_time(each.at)}  {each.by} {one_line(said.summary, 200)}{question}{words}", to=to)


def _print_tasks(status: Status, to: TextIO) -> None:
    listed = [(name, task) for name, task in status.tasks.items() if not task.group]
    counts = Counter(task.status for _, task in listed)
    show("\ntasks: ", ", ".join(f"{count} {word}" for word, count in counts.items()), to=to)
    if len(listed) > MOST_LISTED:
        quiet = ("done", "pending", "ready")
        listed = [(name, task) for name, task in listed if task.status not in quiet or name in status.groups]
    rows = ([name, Word(task.status), _note(task, status.groups.get(name))] for name, task in listed[:MOST_LISTED])
    table(rows, "  ", to)


def _note(task: TaskView, group: GroupView | None) -> str:
    if group and (group.size is not None or not task.blocked_by):
        filled = BAR_WIDTH * (group.done + group.failed + group.skipped + group.stopped) // (group.size or 1)
        return f"[{'#' * filled:.<{BAR_WIDTH}}] {group.summary}" if group.size else group.summary
    if task.blocked_by:
        return f"because {task.blocked_by} failed"
    if task.reused_from:
        return f"reused from mission {task.reused_from}"
    took = "" if task.seconds is None or task.status not in ("done", "failed") else f", {elapsed(task.seconds)}"
    return f"attempt {task.attempts} in pool {task.pool}{took}" if task.attempts and task.pool else ""
