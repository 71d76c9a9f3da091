"""The Python client."""

import builtins
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

from mission.domain.challenge import Challenge
from mission.intake.submission import MissionInput
from mission.service import BudgetChanges, Service
from mission.views import junit
from mission.views.status import Status, Summary, build_summary


class Client:
    """Reaches the servers that the `MISSION_*` variables name, or else starts the local stack.

    Wherever a method takes a mission's id, a unique start of it will do, and so will `last`.
    """

    def __init__(self) -> None:
        self._service = Service()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._service.close()

    def submit(
        self,
        mission: MissionInput,
        key: str | None = None,
        params: Mapping[str, Any] | None = None,
        reuse: bool = False,
        reuse_from: str | None = None,
        redo: Sequence[str] = (),
    ) -> str:
        """Store a mission, start it and return its id. The same `key` gives the same mission.

        `reuse`, `reuse_from` and `redo` do as `--reuse`, `--from` and `--redo` do.
        """
        redo = [redo] if isinstance(redo, str) else redo
        return self._service.submit(mission, key, params=params, reuse=reuse, reuse_from=reuse_from, redo=redo)

    def wait(self, mission_id: str, timeout: float | None = None, cancel_on_exit: bool = False) -> Status:
        """Wait until the mission ends or blocks. Raises WaitTimeout after `timeout` seconds.

        A mission that has not ended then goes on, unless `cancel_on_exit` is set.
        """
        mission_id = self._service.read.resolve(mission_id, for_work=True)
        with self._service.cancelling_on_exit(mission_id) if cancel_on_exit else nullcontext():
            status = self._service.read.wait(mission_id, timeout)
        return self.status(mission_id) if cancel_on_exit and not status.outcome else status

    def status(self, mission_id: str) -> Status:
        return self._service.read.status(mission_id)

    def events(self, mission_id: str, after: int = 0) -> Iterator[dict[str, Any]]:
        """Yield the events whose `seq` is above `after`. Each has `seq`, `type`, `at`, `hash` and its own fields."""
        return self._service.read.events(mission_id, after)

    def logs(self, mission_id: str, task: str | None = None, attempt: int | None = None) -> str:
        """Return what a task's attempts printed. By default it is the task that failed."""
        chunks = self._service.read.logs(*self._service.read.choose_task(mission_id, task), attempt)
        return b"".join(chunk or b"" for _, chunk in chunks).decode(errors="replace")

    def junit(self, mission_id: str) -> bytes:
        """Return the mission's tasks and checks as a JUnit XML report."""
        return junit.report(self.status(mission_id))

    def result(
        self, mission_id: str, out: str | os.PathLike[str], task: str | None = None, deliverable: str | None = None
    ) -> builtins.list[Path]:
        """Write a verified mission's deliverables under `out`, or one `deliverable`, or what a `task` last stored."""
        return self._service.read.save_result(mission_id, out, task, deliverable)

    def list(self, limit: int = 50) -> builtins.list[Summary]:
        """List missions, newest first."""
        return [build_summary(row) for row in self._service.read.missions(max(limit, 0))]

    def challenge(self, mission_id: str) -> Challenge:
        """Run a verified mission's checks on damaged copies of its deliverables. It changes nothing."""
        return self._service.read.challenge(mission_id)

    def cancel(self, mission_id: str, reason: str = "", seen: int | None = None) -> None:
        """Stop a mission for good. With a status's `seq` as `seen`, refuse if it has had a new plan since."""
        self._service.cancel(mission_id, reason, seen)

    def replan(
        self, mission_id: str, plan: MissionInput, revision: int | None = None, budget: BudgetChanges = None
    ) -> dict[str, str]:
        """Commit new `tasks` as `revision`, and return what becomes of each task."""
        return self._service.replan(mission_id, plan, revision, budget)

    def retry(
        self,
        mission_id: str,
        redo: Sequence[str] = (),
        budget: BudgetChanges = None,
        revision: int | None = None,
        reason: str = "",
        seen: int | None = None,
    ) -> dict[str, str]:
        """Commit the same plan as a new revision. What is done is kept, unless it is in `redo`."""
        return self._service.retry(
            mission_id, [redo] if isinstance(redo, str) else redo, budget, revision, reason, seen
        )

    def revise(
        self, mission_id: str, text: str, tasks: Sequence[str] = (), agent: str | None = None, onto: str | None = None
    ) -> str:
        """Start a new mission that goes on from this one's work with `text` as feedback, and return its id."""
        return self._service.revise(mission_id, text, [tasks] if isinstance(tasks, str) else tasks, agent, onto)

    def rebase(self, mission_id: str, onto: str | None = None) -> str:
        """Start a new mission that verifies this one's change on its branch's present tip, and return its id."""
        return self._service.rebase(mission_id, onto)

    def approve(
        self,
        mission_id: str,
        task: str | None = None,
        digest: str | None = None,
        plan: bool = False,
        reason: str = "",
        seen: int | None = None,
    ) -> None:
        """Say yes to a task, a `confirm` check or a proposed `plan`. With its blocker's `digest`, only to that."""
        self._service.approve(mission_id, task, digest, plan, reason, seen)

    def reject(
        self,
        mission_id: str,
        task: str | None = None,
        reason: str = "",
        plan: bool = False,
        digest: str | None = None,
        seen: int | None = None,
    ) -> None:
        """Say no to a task, a `confirm` check or a proposed `plan`. With its blocker's `digest`, only to that."""
        self._service.reject(mission_id, task, reason, plan, digest, seen)

    def answer(
        self, mission_id: str, task: str, text: str, question: str | None = None, seen: int | None = None
    ) -> None:
        """Answer a task's question. With its blocker's `name` as `question`, answer only that one."""
        self._service.answer(mission_id, task, text, question, seen)
