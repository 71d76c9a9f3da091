"""Brokers lose and repeat messages, and processes die. Nothing is lost, and nothing is done twice unasked."""

import json
import signal
import time
from contextlib import closing

import psutil
import pytest

from mission.domain.records import Evidence
from mission.ledger import leases
from mission.ledger.connection import Ledger
from mission.rules.lifecycle import attempt_commands
from scheduler.coordinator import Coordinator
from tests.support.ledger_mission import change_mission
from tests.support.missions import first_failure, graph, simple
from tests.support.system import sleep_processes, unique_sleep_argument
from tests.support.waiting import eventually


def gated(folder, **more):
    return {"with": {"calls": str(folder / "calls"), "gate": str(folder / "gate"), "file": "out.txt"}, **more}


def calls(folder):
    return len((folder / "calls").read_text().split()) if (folder / "calls").exists() else 0


@pytest.mark.slow
def test_a_task_that_runs_ten_leases_and_is_delivered_again_runs_once(fleet, tmp_path):
    fleet.start_all(MISSION_LEASE_SECONDS=1.5)
    mission_id = fleet.submit(simple(**gated(tmp_path, uses="write")))
    fleet.wait_for_task(mission_id, "running")
    ((token, queue),) = fleet.sql("SELECT token, queue FROM mission.attempts")

    def repeat():
        for named in ({mission_id: [token]}, {"0" * 16: [token]}):
            fleet.send("execute", queue, named, False)
            fleet.send("execute", queue, named, True)
            fleet.send("verify", "verify", named)
        fleet.send("verify", "verify")

    repeat()
    time.sleep(15)
    (tmp_path / "gate").touch()
    assert fleet.wait(mission_id).outcome == "verified"
    repeat()
    assert fleet.run(simple()).outcome == "verified"
    assert (calls(tmp_path), len(fleet.events(mission_id, "task-verified"))) == (1, 1)


def test_a_worker_goes_on_consuming_after_each_reconnect(fleet, tmp_path):
    fleet.start_all("--concurrency", 2)
    long = fleet.submit(simple(**gated(tmp_path, uses="write")))
    fleet.wait_for_task(long, "running")
    for upset in (
        fleet.restart_redis,
        lambda: fleet.redis_client.client_kill_filter(_type="normal"),
        fleet.restart_redis,
    ):
        upset()
        assert fleet.run(simple()).outcome == "verified"
    (tmp_path / "gate").touch()
    assert (fleet.wait(long).outcome, calls(tmp_path)) == ("verified", 1)
    assert not any("UNABLE TO RESTORE" in role.log.read_text() for role in fleet.roles)


def test_a_waiting_message_is_left_alone_and_a_lost_one_is_sent_again(fleet):
    _, _, worker = fleet.start_all("--concurrency", 2)
    worker.kill()
    fleet.sql("UPDATE mission.members SET present_until = now() + interval '1 hour'")
    mission_id = fleet.submit(graph({f"t{n}": {"uses": "write"} for n in range(30)}))
    ((queue,),) = eventually(lambda: fleet.sql("SELECT DISTINCT queue FROM mission.attempts"))
    eventually(lambda: fleet.redis_client.llen(queue) == 3)
    waiting = fleet.redis_client.lrange(queue, 0, -1)
    time.sleep(7)
    assert fleet.redis_client.lrange(queue, 0, -1) == waiting
    fleet.redis_client.flushall()
    eventually(lambda: fleet.redis_client.llen(queue) == 3)
    fleet.start("worker")
    status = fleet.wait(mission_id)
    assert (status.outcome, {task.attempts for task in status.tasks.values()}) == ("verified", {1})


def test_a_mission_submitted_while_the_broker_is_down_is_not_lost(fleet):
    fleet.start_all()
    fleet.redis.stop(0)
    fleet.file(simple())
    submitted = fleet.cli("submit", "mission.yaml")
    assert "can't reach the broker" in submitted.stderr
    fleet.wait_for_task(submitted.stdout.strip(), "claimed")
    fleet.restart_redis()
    assert fleet.wait(submitted.stdout.strip()).outcome == "verified"


def test_work_that_kills_its_worker_or_its_verifier_is_capped(fleet):
    fleet.start_all(MISSION_LEASE_SECONDS=1.5)
    killer, poison = fleet.submit(simple(uses="die", attempts=50)), fleet.submit(simple(checks=[{"plugin": "die"}]))
    status = fleet.wait_for_outcome(killer)
    assert (status.outcome, status.tasks["work"].stopped_by, status.tasks["work"].attempts) == (
        "task_failed",
        "losses",
        5,
    )
    assert first_failure(fleet.wait_for_outcome(poison))[:2] == ("verification", "error")
    assert fleet.run(simple()).outcome == "verified"
    fleet.cli("audit", killer)


def test_short_tasks_do_not_wait_behind_a_long_one(fleet, tmp_path):
    fleet.start_all("--concurrency", 1)
    fleet.start("worker", "--concurrency", 1)
    tasks = {"out.txt": gated(tmp_path, uses="write"), **{f"t{n}": {"uses": "write"} for n in range(12)}}
    mission_id = fleet.submit(graph(tasks))
    eventually(lambda: len(fleet.events(mission_id, "task-verified")) == 12)
    (tmp_path / "gate").touch()
    assert fleet.wait(mission_id).outcome == "verified"
    # Each came in its first message: none was held by the busy worker until the scheduler sent it again.
    assert fleet.sql("SELECT count(*) FROM mission.attempts WHERE started_at > claimed_at + interval '3 s'") == [(0,)]


def test_two_schedulers_and_forked_slots_start_each_task_once(fleet):
    (fleet.folder.parent / "celerybeat-schedule").write_text("corrupt")
    roles = [*fleet.start_all("--concurrency", 4), fleet.start("scheduler")]
    status = fleet.run(graph({f"t{n}": {"uses": "write", "with": {"seconds": 0.05}} for n in range(40)}))
    assert status.outcome == "verified"
    assert len(fleet.events(status.id, "task-claimed")) == len(fleet.events(status.id, "task-started")) == 40
    assert [path.name for path in fleet.folder.parent.glob("celerybeat*")] == ["celerybeat-schedule"]
    lines = [json.loads(line) for role in roles for line in role.log.read_text().splitlines()]
    assert {line["level"] for line in lines} == {"info"}
    assert len({line["pid"] for line in lines if line["message"] == "mission/task-started"}) > 1
    sessions = fleet.sql(
        "SELECT 1 FROM pg_stat_activity WHERE usename = 'mission_worker' AND datname = current_database()"
    )
    assert len(sessions) >= 1 + len({line["pid"] for line in lines if line["role"] == "worker"})


def test_no_process_outlives_its_worker(fleet):
    _, _, worker = fleet.start_all()
    command, plugin = unique_sleep_argument(), unique_sleep_argument()
    fleet.submit(simple(f"setsid sleep {command} & wait"))
    fleet.submit(simple(uses="spawn", **{"with": {"mark": plugin, "seconds": 600}}))
    eventually(lambda: sleep_processes(command) and sleep_processes(plugin))
    worker.process.kill()
    eventually(lambda: not sleep_processes(command) and not sleep_processes(plugin))


def test_a_frozen_worker_loses_its_task_and_changes_nothing_when_it_thaws(fleet):
    _, _, frozen = fleet.start_all("--concurrency", 1, "--limit", 1)
    mission_id = fleet.submit(simple('sleep 2; echo "ok $MISSION_ATTEMPT" > out.txt'))
    fleet.wait_for_task(mission_id, "running")
    frozen.signal_all(signal.SIGSTOP)
    fleet.start("worker", "--limit", 1)
    assert fleet.wait_for_outcome(mission_id).outcome == "verified"
    history = list(fleet.client.events(mission_id))
    frozen.signal_all(signal.SIGCONT)
    eventually(lambda: "no longer wanted" in frozen.log.read_text())
    assert (list(fleet.client.events(mission_id)), fleet.output(mission_id)) == (history, "ok 2\n")
    # Every lease in it has run out by now, and the audit still finds each step right for its own time.
    assert len(fleet.events(mission_id, "task-lost")) == 1
    fleet.cli("audit", mission_id)


def test_a_lost_attempt_that_changes_things_runs_again_unasked_only_if_idempotent(fleet):
    fleet.write({"lax.toml": '[policy]\napproval_from = "never"'})
    lax = {"MISSION_CONFIG": fleet.folder / "lax.toml"}
    _, _, worker = fleet.start_all(**lax)
    work = {"run": '[ "$MISSION_ATTEMPT" != 1 ] || sleep 600; echo 1 > "$MISSION_TASK"', "authority": "modify"}
    mission_id = fleet.submit(graph({"safe": work | {"idempotent": True}, "unsafe": work}, {"authority": "modify"}))
    eventually(lambda: len(fleet.events(mission_id, "task-started")) == 2)
    worker.kill()
    fleet.forks = False
    fleet.start("worker", **lax)
    fleet.wait_for_task(mission_id, "done", "safe")
    (blocker,) = fleet.wait(mission_id).blockers
    assert (blocker.task, blocker.missing, "may already have had its effect" in blocker.detail) == (
        "unsafe",
        "approval",
        True,
    )
    fleet.client.approve(mission_id, "unsafe")
    assert fleet.wait(mission_id).outcome == "verified"


def test_a_task_whose_verifier_dies_is_verified_by_the_next(fleet, tmp_path):
    _, verifier, _ = fleet.start_all()
    mission_id = fleet.submit(simple(checks=[gated(tmp_path, plugin="returns")]))
    eventually(lambda: calls(tmp_path))
    verifier.kill()
    (tmp_path / "gate").touch()
    fleet.start("verifier")
    status = fleet.wait(mission_id)
    assert (status.outcome, status.tasks["work"].attempts, calls(tmp_path)) == ("verified", 1, 2)


def test_a_worker_drains_on_sigterm(fleet, tmp_path):
    _, _, worker = fleet.start_all("--concurrency", 2)
    first = fleet.submit(simple(**gated(tmp_path, uses="write")))
    fleet.wait_for_task(first, "running")
    worker.process.terminate()
    eventually(lambda: "stopping" in fleet.cli("workers").stdout)
    second = fleet.submit(simple())
    assert psutil.wait_procs([psutil.Process(worker.process.pid)], timeout=7)[0] == []
    (tmp_path / "gate").touch()
    assert worker.process.wait() == 0
    assert (fleet.wait(first).outcome, calls(tmp_path)) == ("verified", 1)
    assert fleet.events(second, "task-started") == []
    fleet.start("worker")
    assert fleet.wait_for_outcome(second).outcome == "verified"


def test_a_verifiers_lease_is_not_taken_back_just_after_an_outage(fleet):
    scheduler, worker = fleet.launch("scheduler"), fleet.launch("worker")
    fleet.wait_until_registered(scheduler, worker)
    fleet.wait_for_task(fleet.submit(simple()), "reported")
    scheduler.kill()
    fleet.sql("UPDATE mission.members SET present_until = now() + '1 hour' WHERE role = 'scheduler'")
    fleet.sql(
        "UPDATE mission.attempts SET verifier_epoch = 1, lease_until = now(), sent_at = now() - interval '1 minute'"
    )
    fleet.redis_client.delete("verify")
    with closing(Ledger(fleet.url())) as ledger:
        coordinator = Coordinator(ledger, fleet.client._service._backend.broker, lease_seconds=0.5)
        for trusted in (False, True):
            if trusted:
                eventually(lambda: coordinator.tick() and fleet.redis_client.llen("verify"))
            else:
                coordinator.tick()
            assert fleet.redis_client.llen("verify") == trusted
            with ledger.transaction() as session:
                assert len(leases.take_reports(session, 30).attempts) == trusted


def test_a_verifier_that_stalled_before_a_confirmation_has_no_say_after_it(fleet):
    _, verifier, _ = fleet.start_all()
    mission_id = fleet.submit(simple(checks=[{"confirm": "Good?"}]))
    assert fleet.wait(mission_id).status == "blocked"
    verifier.kill()
    ((token,),) = fleet.sql("UPDATE mission.attempts SET verifier_epoch = 5 RETURNING token")
    fleet.client.approve(mission_id, "work")
    stale = [Evidence(kind="check", label="stalled", result="error")]
    with closing(Ledger(fleet.url())) as ledger:
        with ledger.transaction() as connection:
            leases.take_reports(connection, 0)
        for take in range(1, 6):
            with change_mission(ledger, mission_id) as state:
                attempt_commands.judge(state, token, take, stale, "stalled")
    fleet.start("verifier")
    assert fleet.wait(mission_id).outcome == "verified"
