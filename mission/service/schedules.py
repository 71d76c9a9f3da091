"""The service's operations on schedules."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from mission.domain.cron import Cron
from mission.domain.plans import Request
from mission.domain.text import one_line, storable
from mission.domain.values import NAME, NAME_REMEDY, grouped
from mission.errors import Fault, Invalid, Refused
from mission.intake import weak_checks
from mission.intake.parameters import Params
from mission.intake.submission import Intake, Submission
from mission.ledger import schedules
from mission.ledger.schedules import Schedule
from mission.service import policies
from mission.service.backend import Backend
from mission.service.prices import require_prices
from mission.views.schedules import RunView, ScheduleView

OVERDUE_AFTER = timedelta(minutes=1)


@dataclass(frozen=True)
class Schedules:
    _backend: Backend
    _by: str

    def add(
        self, name: str, file: Path, expression: str, timezone: str, params: Params, replacing: bool
    ) -> tuple[str | None, Request]:
        """Admit a mission and store it with its files. Return its next time, if it is not paused, and its request."""
        if not NAME.fullmatch(name):
            raise Refused(f"`{one_line(name)}` can't be a schedule's name; {NAME_REMEDY}")
        cron, settings = Cron.parse(expression, timezone, today := datetime.now(UTC)), self._backend.settings
        with Intake(settings.home).read(file, params) as given:
            _require_repeatable(given)
            request, specification = given.request, given.request.specification
            # Without the time, a check could fail on an empty output only for lack of that.
            first = request.scheduled(name, cron.local(cron.next_after(today)))
            weak_checks.require_failable_checks(replace(given, request=first), settings)
            ledger = self._backend.ledger(for_work=True)
            with ledger.transaction() as session:
                require_prices(session, specification, given.tasks, specification.budget)
                ledger.artifacts.add(session, files := given.paths(request.blobs))
                old, now = schedules.lock(session, name), schedules.now(session)
                # A replacement neither resumes a schedule nor drops a time that is due.
                keeps_time = old and (old.next_at is None or Cron(old.cron, old.timezone) == cron)
                schedule = Schedule(
                    name=name,
                    cron=cron.expression,
                    timezone=cron.timezone,
                    file=storable(str(file.absolute())),
                    objective=specification.objective,
                    params=specification.params,
                    added_by=self._by,
                    added_at=now,
                    next_at=old.next_at if old and keeps_time else cron.next_after(now),
                    tries=0,
                )
                request = policies.carrying(session, request, self._backend.own_policy)
                if not schedules.save(session, schedule, request, given.plan, replacing):
                    raise Refused(f"there is already a schedule `{name}`; add `--replace`, or use another name")
                schedules.hold(session, name, {blob.sha256 for blob in files})
        return cron.local(schedule.next_at) if schedule.next_at else None, request

    def pause(self, name: str) -> None:
        with self._backend.ledger().transaction() as session:
            schedules.lock_known(session, name)
            schedules.set_next(session, name, None)

    def resume(self, name: str) -> str:
        """Return its next time. Those that passed while it was paused are not made up."""
        with self._backend.ledger().transaction() as session:
            schedule = schedules.lock_known(session, name)
            cron = Cron(schedule.cron, schedule.timezone)
            if (next_at := schedule.next_at) is None:
                schedules.set_next(session, name, next_at := cron.next_after(schedules.now(session)))
        return cron.local(next_at)

    def remove(self, name: str) -> None:
        with self._backend.ledger().transaction() as session:
            schedules.lock_known(session, name)
            schedules.remove(session, name)

    def listed(self) -> list[ScheduleView]:
        return listed(self._backend)


def listed(backend: Backend) -> list[ScheduleView]:
    with backend.ledger().transaction(snapshot=True) as session:
        found, now = schedules.listed(session), schedules.now(session)
        firings = grouped((row[0], row[1:]) for row in schedules.firings(session))
    views = []
    for each in found:
        local = Cron(each.cron, each.timezone).local
        runs = [
            RunView.model_validate(
                {"scheduled_at": local(firing.at), "status": status, "outcome": outcome}
                | firing.model_dump(include={"result", "reason", "mission"})
            )
            for firing, status, outcome in firings.get(each.name, [])
        ]
        times = {"added_at": local(each.added_at), "next_at": each.next_at and local(each.next_at)}
        state = {"paused": not each.next_at, "overdue": bool(each.next_at and each.next_at + OVERDUE_AFTER < now)}
        views.append(ScheduleView.model_validate(each._asdict() | times | state | {"runs": runs}, extra="ignore"))
    return views


def _require_repeatable(given: Submission) -> None:
    repository = given.request.specification.repository
    if repository and repository.apply == "merge":
        problem = "every run of a schedule starts from today's commit, so none could merge once the branch has moved"
        remedy = "use `apply: branch`, or have cron call `mission run`"
        raise Invalid([given.locate(Fault(("repository", "apply"), problem, remedy))])
