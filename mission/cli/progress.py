"""Shows a mission's events on stderr as they happen."""

import sys
from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from mission.cli.terminal import Word, say
from mission.domain import events as e
from mission.domain.groups import group_of
from mission.domain.records import Origin, Report
from mission.domain.rows import MissionRow
from mission.domain.text import one_line

if TYPE_CHECKING:
    from rich.progress import Progress as Bar
    from rich.progress import TaskID

MOST_MEMBER_LINES = 10


def _describe(event: e.Event) -> tuple[str, str] | None:
    """Return a word for what happened and the rest of its line, or None for an event that users needn't see."""
    match event:
        case e.TaskStarted():
            return "started", event.task
        case e.TaskVerified(passed=True):
            return "done", event.task
        case e.TaskVerified():
            fault = next((item for item in event.evidence if item.against), None)
            why = "" if fault is None else fault.output.replace("\n", "; ") if fault.kind == "receipt" else fault.label
            if fault and fault.result == "error" and not fault.hidden:
                # A plugin's traceback has its cause below the frames.
                lines = (line for line in fault.plain_output.splitlines() if not line.startswith(("Traceback", " ")))
                why = f"{one_line(why, 20)} could not be checked: {next(lines, '')}"
            return "failed", f"{event.task}: {one_line(why, 200)}"
        case e.TaskKept():
            return "kept", event.task
        case e.TaskReported(report=Report(reused=Origin() as origin)):
            return "reused", f"{event.task}: from mission {origin.through or origin.mission}"
        case e.TaskRechecked():
            return "kept", f"{event.task}: its outputs, to be checked again"
        case e.TaskTakenOver():
            return "kept", f"{event.task}: its earlier work, to be checked again"
        case e.TaskLost():
            return "lost", f"{event.task}: its worker went silent"
        case e.TaskBlocked():
            return "blocked", f"{event.task}: {event.blocker.missing} {one_line(event.blocker.name)}"
        case e.TaskAsked():
            return "blocked", f"{event.task}: information"
        case e.ConfirmationAsked():
            return "blocked", f"{event.task or 'the whole result'}: confirmation"
        case e.Deferred():
            return "waiting", f"{event.task or 'the mission'}: {one_line(event.outage.reason, 200)}"
        case e.ConsultationRequested():
            return "asking", f"the model, as {event.adviser}"
        case e.Consulted(result="refused" | "failed"):
            return "refused", f"the model's answer: {one_line(event.problem, 200)}"
        case e.GroupRefused():
            return "failed", f"{event.task}: {one_line(event.problem, 300)}"
        case e.PlanProposed():
            return "blocked", "the plan: approval"
        case e.PlanCommitted() if event.revision > 1:
            redone = f", to redo {one_line(', '.join(event.redo), 200)}" if event.redo else ""
            return "planned", f"revision {event.revision}{redone}"
    return None


def _describe_group(mission: MissionRow, event: e.Event, reused: dict[str, set[str]]) -> tuple[str, str] | None:
    if not isinstance(event, e.TaskEvent) or (tally := mission.groups.get(event.task)) is None:
        return None
    if isinstance(event, e.GroupExpanded):
        return "started", f"{event.task}: {tally.size or 0:,} members"
    taken = f", {len(reused[event.task]):,} reused" if reused.get(event.task) else ""
    return ("done", f"{event.task}: {tally}{taken}") if isinstance(event, e.TaskVerified) and event.passed else None


class Progress:
    """Prints a line for each event, and on a terminal progress bars beneath them. A group is one line."""

    def __init__(self, last_seq: int, stop_for_questions: bool) -> None:
        self.last_seq = last_seq
        self._stop_for_questions = stop_for_questions
        self._running: dict[str, None] = {}
        self._bar: Bar | None = None
        self._total = 0
        self._group_bars: dict[str, TaskID] = {}
        # How many lines each group's members have had.
        self._member_lines = Counter[str]()
        # Each group's members whose last report was of reused outputs.
        self._reused: dict[str, set[str]] = {}

    def live(self, total: int) -> AbstractContextManager[object]:
        self._total = total
        if not sys.stderr.isatty():
            return nullcontext()
        from rich import progress
        from rich.console import Console

        columns = (
            progress.SpinnerColumn(),
            progress.BarColumn(20),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
        )
        self._bar = progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
        self._bar.add_task("", total=total)
        self._group_bars = {}
        return self._bar

    def update(self, mission: MissionRow, entries: list[e.StoredEvent]) -> bool:
        asked = False
        for entry in entries:
            event = entry.event()
            if group := group_of(entry.task or "", mission.groups):
                asked |= self._tell_of_member(group, event)
                continue
            if isinstance(event, e.TaskStarted):
                self._running[event.task] = None
            elif isinstance(event, e.PlanCommitted):
                self._running, self._total = {}, len(event.tasks)
                self._member_lines.clear()
            elif not isinstance(event, e.TaskReported):
                self._running.pop(entry.task or "", None)
            if line := _describe_group(mission, event, self._reused) or _describe(event):
                asked |= line[0] == "blocked"
                if not (self._bar and line[0] == "started"):
                    say(Word(line[0].ljust(8)), line[1])
        self.last_seq = mission.seq
        if self._bar:
            doing = one_line(", ".join(self._running), 50) if mission.unfinished else "evaluating"
            members_left = sum((tally.size or 0) - tally.ended for tally in mission.groups.values())
            done = self._total - mission.unfinished + members_left
            self._bar.update(self._bar.task_ids[0], total=self._total, completed=done, description=doing)
            self._draw_groups(self._bar, mission)
        return asked and self._stop_for_questions

    def _tell_of_member(self, group: str, event: e.Event) -> bool:
        """Print a group's first few failures and waits. Return whether the member now waits for something."""
        if isinstance(event, e.TaskReported):
            reused = self._reused.setdefault(group, set())
            reused.add(event.task) if event.report.reused else reused.discard(event.task)
        line = _describe(event)
        if line is None or line[0] in ("started", "done", "kept", "reused"):
            return False
        self._member_lines[group] += 1
        if self._member_lines[group] <= MOST_MEMBER_LINES:
            say(Word(line[0].ljust(8)), line[1])
        return line[0] == "blocked"

    def _draw_groups(self, bar: "Bar", mission: MissionRow) -> None:
        under_way = {name: tally for name, tally in mission.groups.items() if tally.ended < (tally.size or 0)}
        for name in self._group_bars.keys() - under_way.keys():
            bar.remove_task(self._group_bars.pop(name))
        for name, tally in under_way.items():
            if name not in self._group_bars:
                self._group_bars[name] = bar.add_task(name, total=tally.size)
            bar.update(self._group_bars[name], total=tally.size, completed=tally.ended, description=f"{name}: {tally}")
