"""The ledger turns read-only, jumps in time, freezes or is damaged, and one mission's trouble holds up no other."""

import fcntl
import json
import os
import signal
import time
from contextlib import closing
from datetime import timedelta
from functools import partial

import pytest

from mission import Unavailable
from mission.artifacts import describe
from mission.ledger import pruning, watched_connection
from mission.ledger.connection import Ledger
from mission.service import reader
from tests.support.fleet import Fleet
from tests.support.fragile_postgres import FragilePostgres
from tests.support.hosts import host
from tests.support.missions import graph, simple
from tests.support.waiting import eventually

UPLOADING = (
    "SELECT 1 FROM pg_stat_activity WHERE query LIKE '%INSERT INTO mission.chunks%' AND usename = 'mission_operator'"
)


def gated(folder):
    return simple(
        uses="write", **{"with": {"calls": str(folder / "calls"), "gate": str(folder / "gate"), "file": "out.txt"}}
    )


@pytest.fixture
def fragile(tmp_path, empty_cluster):
    """A fleet, as `fleet` is, whose server is its `postgres`."""
    with (
        host(tmp_path / "hub", 300, networked=False) as hub,
        closing(FragilePostgres(hub, tmp_path / "server", empty_cluster)) as postgres,
        closing(Fleet(tmp_path, postgres, "postgres")) as fleet,
    ):
        fleet.postgres = postgres
        yield fleet


def wait_for_renewal(fleet):
    renewed = "SELECT 1 FROM mission.attempts WHERE status <> 'running' OR lease_until > now()"
    eventually(lambda: fleet.sql(renewed) and fleet.cli("workers").stdout.count("present") == 3)


@pytest.mark.slow
def test_a_task_runs_once_through_a_read_only_spell_a_failover_and_a_sleep(fragile, tmp_path):
    postgres, (scheduler, _, worker) = fragile.postgres, fragile.start_all()
    mission_id = fragile.submit(gated(tmp_path))
    fragile.wait_for_task(mission_id, "running")

    postgres.set_read_only(True)
    only_primary = fragile.url("mission_operator").partition("?")[0] + f"?host={postgres.sockets}&port={postgres.port}"
    assert "postgres: Postgres is read-only" in fragile.cli("doctor", code=4, MISSION_DATABASE_URL=only_primary).stdout
    time.sleep(4)
    postgres.set_read_only(False)
    wait_for_renewal(fragile)

    postgres.fail_over(meanwhile=lambda: time.sleep(1))
    wait_for_renewal(fragile)

    # Long enough for the scheduler to trust its clock again. Then it is the first to wake.
    time.sleep(3.5)
    worker.signal_all(signal.SIGSTOP)
    postgres.move_clock(60)
    eventually(
        lambda: fragile.sql("SELECT 1 FROM mission.members WHERE id = %s AND present_until > now()", scheduler.name)
    )
    time.sleep(0.6)
    worker.signal_all(signal.SIGCONT)
    wait_for_renewal(fragile)

    (tmp_path / "gate").touch()
    assert fragile.wait_for_outcome(mission_id).outcome == "verified"
    assert (fragile.events(mission_id, "task-lost"), len((tmp_path / "calls").read_text().split())) == ([], 1)
    fragile.cli("doctor")


def test_a_dead_workers_task_does_not_wait_for_a_clock_that_was_put_back(fragile):
    _, _, worker = fragile.start_all(MISSION_LEASE_SECONDS=1.5)
    mission_id = fragile.submit(simple('[ "$MISSION_ATTEMPT" != 1 ] || sleep 600; echo ok > out.txt'))
    fragile.wait_for_task(mission_id, "running")
    worker.kill()
    fragile.postgres.move_clock(-86400)
    fragile.start("worker")
    assert fragile.wait_for_outcome(mission_id).outcome == "verified"
    eventually(lambda: worker.name not in fragile.cli("workers").stdout)
    fragile.cli("audit", mission_id)


def test_run_rides_out_a_crash_just_after_it_prints_the_id(fragile):
    fragile.start_all()
    fragile.file(simple())
    # It can't go on from the id until this is read.
    reading, writing = full_pipe()
    running = fragile.spawn("run", "mission.yaml", "--out", "out", stderr=writing)
    os.close(writing)
    eventually(lambda: fragile.sql("SELECT 1 FROM mission.missions WHERE outcome = 'verified'"))
    fragile.postgres.server.kill()
    with os.fdopen(reading, errors="replace") as progress:
        assert "mission " in progress.readline()
        time.sleep(1)
        fragile.postgres.revive()
        said = progress.read()
    assert (running.wait(), (fragile.folder / "out/out.txt").read_text()) == (0, "ok\n"), said


def full_pipe():
    reading, writing = os.pipe()
    os.write(writing, b"." * fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ))
    return reading, writing


def test_a_frozen_server_is_given_up_on_and_a_slow_query_is_not(fragile, monkeypatch, caplog):
    monkeypatch.setattr(watched_connection, "SILENT_SECONDS", 0.2)
    with closing(Ledger(f"{fragile.url()}&connect_timeout=2")) as ledger:
        with ledger.transaction() as session:
            session.driver.execute("SELECT pg_sleep(1)")
        assert caplog.text.count("still waiting for Postgres") == 1
        fragile.postgres.server.signal_all(signal.SIGSTOP)
        with pytest.raises(Unavailable, match="can't reach Postgres"):
            ledger.require_writable()


def test_a_wait_says_which_role_is_missing_and_doctor_which_fell_silent(fleet, monkeypatch, caplog):
    monkeypatch.setattr(reader, "EXPLAIN_SECONDS", 0.1)
    fleet.start("verifier", MISSION_LEASE_SECONDS=0.5).kill()
    assert (
        "no verifier is heard"
        in eventually(lambda: (done := fleet.cli("doctor", code=None)).returncode and done).stdout
    )
    with pytest.raises(TimeoutError):
        fleet.client.wait(fleet.submit(simple()), timeout=1)
    assert caplog.text.count("still waiting: no scheduler is heard") == 1


@pytest.mark.slow
def test_neither_a_stalled_upload_nor_a_prune_holds_up_another_mission(fleet, monkeypatch, caplog):
    monkeypatch.setattr(pruning, "PATIENCE_SECONDS", 0.2)
    fleet.start_all()
    fleet.run(simple(top={"inputs": "in"}), {"in": "held by this alone"})
    prune = partial(fleet.client._service.prune, timedelta(0))
    fleet.write({f"small/{number}": str(number) for number in range(100)})
    with closing(Ledger(fleet.url())) as ledger, ledger.transaction() as session:
        ledger.artifacts.add(session, {describe(path): path for path in fleet.folder.glob("small/*")})
        assert (prune(dry_run=True)[:2], prune(dry_run=False)) == ((1, 2), (1, 0, 0))
        assert "left for the next `mission prune`" in caplog.text
        assert fleet.run(simple()).outcome == "verified"

    large = fleet.file(simple(top={"inputs": "large"}), {"large": bytes(3 * 2**20)})
    # The upload waits for this lock in its first chunk, and is stopped there.
    with closing(Ledger(fleet.url())) as ledger, ledger.transaction() as session:
        session.driver.execute("LOCK mission.chunks IN SHARE MODE")
        stalled = fleet.spawn("submit", large)
        eventually(lambda: fleet.sql(UPLOADING))
        stalled.send_signal(signal.SIGSTOP)
    try:
        # One that stores the same bytes waits only until Postgres has ended that upload.
        assert fleet.wait(fleet.client.submit(large)).outcome == "verified"
    finally:
        stalled.send_signal(signal.SIGCONT)
    assert stalled.wait() == 4
    fleet.cli("prune", "--older-than", "0s")
    assert fleet.sql("SELECT count(*) FROM mission.artifacts") == [(0,)]


DAMAGES = [
    "UPDATE mission.missions SET planning = '7' WHERE id = %s",
    "UPDATE mission.requests SET request = '7' WHERE mission_id = %s",
    "UPDATE mission.steps SET step = '7' WHERE mission_id = %s",
    "UPDATE mission.tasks SET demand = '7' WHERE mission_id = %s",
    "UPDATE mission.tasks SET outputs = '7' WHERE mission_id = %s",
    "DELETE FROM mission.steps WHERE mission_id = %s",
]


@pytest.mark.slow
def test_missions_with_unreadable_rows_or_a_held_lock_hold_up_no_other(fleet):
    scheduler, _, worker = fleet.start_all("--concurrency", 1, "--limit", 1)
    busy = graph({name: {"run": f"sleep 600; echo > {name}", "priority": 9} for name in "ab"})
    damaged = [fleet.submit(busy)]
    fleet.wait_for_task(damaged[0], "running", "a")
    damaged += [fleet.submit(busy) for _ in DAMAGES[1:]]
    locked = fleet.submit(graph({"a": {"run": "echo 1 > a", "priority": 9}}))
    for statement, mission_id in zip(DAMAGES, damaged, strict=True):
        fleet.sql(statement, mission_id)
    with closing(Ledger(fleet.url())) as ledger, ledger.transaction() as session:
        session.driver.execute("SELECT FROM mission.missions WHERE id = %s FOR NO KEY UPDATE", [locked])
        worker.kill()
        fleet.sql("UPDATE mission.members SET contract = '7' WHERE id = %s", worker.name)
        fleet.start("worker", "--concurrency", 1, "--limit", 1)
        assert fleet.wait_for_outcome(fleet.submit(simple())).outcome == "verified"
    assert fleet.wait_for_outcome(locked).outcome == "verified"
    assert "can't be read" in fleet.cli("status", damaged[0], code=1).stderr
    listed = fleet.cli("list", "--json")
    assert (len(json.loads(listed.stdout)), f"mission {damaged[0]} is left out" in listed.stderr) == (7, True)
    assert "passed over" in scheduler.log.read_text() and "tick failed" not in scheduler.log.read_text()


@pytest.mark.parametrize("damage", ["UPDATE mission.chunks SET data = 'ko\n'", "DELETE FROM mission.chunks"])
def test_a_damaged_artifact_is_written_again_by_whoever_has_its_bytes(fleet, damage):
    fleet.start_all()
    first = fleet.run(simple()).id
    fleet.sql(damage)
    fleet.cli("audit", first, code=1)
    assert fleet.run(simple()).outcome == "verified"
    fleet.cli("audit", first)
    sound = "SELECT mission.drop_damaged(array_agg(sha256)) FROM mission.artifacts"
    assert fleet.sql(sound, user="mission_worker") == []
