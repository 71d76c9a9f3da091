"""Shows a running mission on stderr: a line for each event, and on a terminal a progress bar beneath them."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mission.cli.terminal import Word, say
from mission.domain import events as e
from mission.domain.rows import MissionRow
from mission.domain.text import one_line

if TYPE_CHECKING:
    from rich.progress import Progress as Bar


def describe(event: e.Event) -> tuple[str, str] | None:
    """Return a word for what happened and the rest of its line, or None for an event that users needn't see."""
    match event:
        case e.TaskStarted():
            return "started", event.task
        case e.TaskVerified(passed=True):
            return "done", event.task
        case e.TaskVerified():
            fault = next((item for item in event.evidence if item.against), None)
            why = "" if fault is None else fault.output.replace("\n", "; ") if fault.kind == "receipt" else fault.label
            return "failed", f"{event.task}: {one_line(why)}"
        case e.TaskKept():
            return "kept", event.task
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
        case e.PlanProposed():
            return "blocked", "the plan: approval"
        case e.PlanCommitted() if event.revision > 1:
            return "planned", f"revision {event.revision}"
    return None


class Progress:
    def __init__(self, last_seq: int, stop_for_questions: bool) -> None:
        self.last_seq = last_seq
        self._stop_for_questions = stop_for_questions
        self._running: dict[str, None] = {}
        self._bar: Bar | None = None
        self._total = 0

    @contextmanager
    def live(self, total: int) -> Iterator[None]:
        self._total = total
        if not sys.stderr.isatty():
            yield
            return
        from rich import progress
        from rich.console import Console

        columns = (
            progress.SpinnerColumn(),
            progress.BarColumn(20),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
        )
        with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            bar.add_task("", total=total)
            self._bar = bar
            try:
                yield
            finally:
                self._bar = None

    def update(self, mission: MissionRow, entries: list[e.StoredEvent]) -> bool:
        asked = False
        for entry in entries:
            event = entry.event()
            if isinstance(event, e.TaskStarted):
                self._running[event.task] = None
            elif isinstance(event, e.PlanCommitted):
                self._running, self._total = {}, len(event.tasks)
            elif not isinstance(event, e.TaskReported):
                self._running.pop(entry.task or "", None)
            if line := describe(event):
                asked |= line[0] == "blocked"
                if not (self._bar and line[0] == "started"):
                    say(Word(line[0].ljust(8)), line[1])
        self.last_seq = mission.seq
        if self._bar:
            doing = one_line(", ".join(self._running), 50) if mission.unfinished else "evaluating"
            done = self._total - mission.unfinished
            self._bar.update(self._bar.task_ids[0], total=self._total, completed=done, description=doing)
        return asked and self._stop_for_questions
