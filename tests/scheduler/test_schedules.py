"""Schedules. Their expressions name a few times a century, and a test makes one due by moving it in the ledger."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import psutil
import psycopg
import pytest

from mission import Refused
from mission.domain.cron import Cron
from mission.ledger.connection import Ledger
from mission.local import control
from scheduler.firing import fire_due
from tests.support.missions import simple
from tests.support.repositories import init_repository
from tests.support.waiting import eventually

# 29 February, in a year when that is a Sunday: 2004, 2032 and 2060.
RARE = "0 6 */28 2 SUN#5"
LONG_AGO = datetime(1976, 2, 29, 6, tzinfo=UTC)
# The last of those times, and some since then that a test puts in the place of the next.
LAST = Cron(RARE, "UTC").latest(LONG_AGO, datetime.now(UTC))
FIRST, SECOND, THIRD = (datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=each) for each in (30, 20, 10))


def add(project, name, mission=None, files=None, replace=False):
    schedules = project.client._service.schedules
    schedules.add(name, project.file(mission or simple(), files), RARE, "UTC", {}, replace)
    return schedules


def changing(**repository):
    return {
        "objective": "a change",
        "repository": repository,
        "deliverables": {"change": {"checks": [{"run": "test -f new"}]}},
        "tasks": {"work": {"run": "touch new", "edits": ["new"], "delivers": ["change"]}},
    }


def make_due(fleet, at):
    fleet.sql("UPDATE mission.schedules SET next_at = %s WHERE next_at IS NOT NULL", at)


def fire(fleet, at=None, verifiers=1):
    """Do what verifiers do when the scheduler calls on them, and return each schedule's runs."""
    if at:
        make_due(fleet, at)
    service = fleet.client._service
    with closing(Ledger(fleet.url("mission_verifier"))) as ledger, ThreadPoolExecutor(verifiers) as pool:
        list(pool.map(fire_due, [ledger] * verifiers, [service._backend.broker] * verifiers, [60] * verifiers))
    return {each.name: each.runs for each in service.schedules.listed()}


def test_each_time_starts_one_mission_from_the_stored_files(fleet):
    work = 'echo "$MISSION_SCHEDULED_AT $MISSION_PARAM_WHO $(cat in.txt)" > out.txt'
    checks = [{"run": 'test "$(cut -c-25 out.txt)" = "$MISSION_SCHEDULED_AT"'}]
    top = {"params": {"who": None}, "inputs": ["in.txt"]}
    fleet.file(simple(work, checks, top), {"in.txt": "as added"})
    options = ["--cron", RARE, "--timezone", "Asia/Kolkata", "-p", "who=me"]
    added = fleet.cli("schedule", "add", "leap", "mission.yaml", *options)
    assert "-02-29T06:00:00+05:30" in added.stdout and "as they are now" in added.stderr
    fleet.write({"in.txt": "changed"})
    assert fleet.client._service.prune(timedelta(0), False) == (0, 0, 0)

    make_due(fleet, FIRST)
    assert "overdue" in fleet.cli("schedule", "list").stdout
    schedulers = [fleet.launch("scheduler"), fleet.start_all()[0]]
    first = fleet.wait_for_outcome(eventually(fleet.client.list)[0].id)
    for each in schedulers:
        each.kill()
    make_due(fleet, SECOND)
    fleet.launch("scheduler")
    second = fleet.wait_for_outcome(eventually(lambda: fleet.client.list()[:-1])[0].id)

    (listed,) = json.loads(fleet.cli("schedule", "list", "--json").stdout)
    assert (len(fleet.client.list()), listed["overdue"], listed["params"]) == (2, False, {"who": "me"})
    for run, status, at in zip(listed["runs"], (second, first), (SECOND, FIRST), strict=True):
        assert (run["mission"], run["outcome"], run["scheduled_at"][-6:]) == (status.id, "verified", "+05:30")
        assert (status.schedule, status.scheduled_at, datetime.fromisoformat(run["scheduled_at"])) == ("leap", at, at)
        assert fleet.output(status.id) == f"{run['scheduled_at']} me as added\n"
    assert "(schedule leap)" in fleet.cli("list").stdout
    assert "started by schedule leap" in fleet.cli("status", first.id).stdout

    fleet.cli("schedule", "remove", "leap")
    assert fleet.client._service.prune(timedelta(days=1), False) == (0, 0, 0)
    fleet.cli("audit", first.id)
    fleet.client._service.prune(timedelta(0), False)
    assert fleet.sql("SELECT count(*) FROM mission.artifacts") == [(0,)]


def test_a_repositorys_tests_get_the_time(memory):
    init_repository(memory)
    mission = changing(tests=f'test "$MISSION_SCHEDULED_AT" = {FIRST.isoformat()}')
    assert memory.run(mission, scheduled_at=FIRST.isoformat()).outcome == "verified"


def test_outputs_are_reused_only_for_the_same_time(memory):
    mission = simple(top={"reuse": True}, only_params=[])
    runs = [memory.run(mission, scheduled_at=at and at.isoformat()) for at in (FIRST, SECOND, None, FIRST)]
    assert [run.tasks["work"].reused_from for run in runs] == [None, None, None, runs[0].id]


def test_a_missed_time_an_overlap_a_pause_and_a_replacement(fleet):
    schedules = add(fleet, "job")
    started, missed = fire(fleet, LONG_AGO, verifiers=4)["job"]
    assert (started.result, started.scheduled_at) == ("started", LAST.isoformat())
    assert (missed.result, missed.scheduled_at) == ("missed", LONG_AGO.isoformat())
    # As if the clock had been put back.
    assert fire(fleet, LAST)["job"] == [started, missed]

    skipped = fire(fleet, FIRST)["job"][0]
    assert (skipped.result, skipped.reason) == ("skipped", f"mission {started.mission} was still running")
    fleet.client.cancel(started.mission)

    make_due(fleet, SECOND)
    schedules.pause("job")
    with pytest.raises(Refused, match="add `--replace`"):
        add(fleet, "job")
    add(fleet, "job", simple(top={"objective": "paused"}), replace=True)
    assert fire(fleet)["job"][0] == skipped and schedules.listed()[0].paused
    assert datetime.fromisoformat(schedules.resume("job")) > datetime.now(UTC)

    make_due(fleet, THIRD)
    add(fleet, "job", simple(top={"objective": "due"}), replace=True)
    assert fleet.client.status(fire(fleet)["job"][0].mission).objective == "due"
    assert len(fleet.client.list()) == 2
    assert "did you mean `job`" in fleet.cli("schedule", "pause", "jobs", code=2).stderr


def test_a_schedule_that_fails_to_fire_says_why_and_holds_up_no_other(fleet):
    for name in ("cut-off", "good", "refused", "unreadable"):
        add(fleet, name)
    fleet.sql("UPDATE mission.schedules SET tries = 3 WHERE name = 'cut-off'")
    fleet.sql("UPDATE mission.schedules SET plan = '[]' WHERE name = 'refused'")
    fleet.sql("UPDATE mission.schedules SET request = '{}' WHERE name = 'unreadable'")
    runs = {name: run for name, (run,) in fire(fleet, FIRST).items()}
    assert [run.result for run in runs.values()] == ["failed", "started", "failed", "failed"]
    assert [each.id for each in fleet.client.list()] == [runs["good"].mission]
    shown = fleet.cli("schedule", "list").stdout
    assert "cut off 3 times" in shown and "the plan is empty" in shown and "overdue" not in shown
    assert fire(fleet, SECOND)["cut-off"][0].result == "started"


def test_what_add_refuses_and_what_no_role_may_do(fleet):
    init_repository(fleet)
    with pytest.raises(Refused, match="use `apply: branch`"):
        add(fleet, "merging", changing(apply="merge"))
    with pytest.raises(Refused, match="would pass with an empty output"):
        add(fleet, "weak", simple(checks=[{"run": "env | grep MISSION_SCHEDULED_AT"}], top={"author": "model"}))
    with pytest.raises(Refused, match="can't be a schedule's name"):
        add(fleet, "two words")
    add(fleet, "drafted", simple(top={"author": "model"}))
    status = fleet.client.status(fire(fleet, FIRST)["drafted"][0].mission)
    assert (status.author, status.planned_by) == ("model", "model")
    for role, statement in (
        ("scheduler", "UPDATE mission.schedules SET next_at = now()"),
        ("scheduler", "INSERT INTO mission.missions (id) VALUES ('new')"),
        ("worker", "UPDATE mission.schedules SET next_at = now()"),
        ("verifier", "UPDATE mission.schedules SET plan = '[]'"),
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            fleet.sql(statement, user=f"mission_{role}")


def test_a_local_stack_stays_up_until_its_schedule_is_paused(isolated):
    isolated.env["MISSION_IDLE_SECONDS"] = "1"
    isolated.cli("schedule", "add", "leap", isolated.file(simple()), "--cron", RARE)
    supervisor = psutil.Process(control.inspect(isolated.home).pids["supervisor"])
    psutil.wait_procs([supervisor], timeout=4)
    assert control.inspect(isolated.home).pids["supervisor"] == supervisor.pid
    isolated.cli("schedule", "pause", "leap")
    eventually(lambda: not isolated.home.control.exists())
