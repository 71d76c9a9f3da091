"""Past a limit a task fails or a file is refused, and the worker lives on."""

import json
import random

import pytest

from mission import Invalid
from tests.support.missions import first_failure, simple
from tests.support.small_disk import small_disk
from tests.support.waiting import eventually

HOLD = "python3 -c 'import time; held = b\"x\" * {} * 2**20; time.sleep({})'"


def test_a_command_is_held_to_its_memory_and_processes(fleet):
    fleet.write({"mission.toml": '\ufeff[limits]\r\nmemory = "100 MiB"  # for each\r\nprocesses = 20\r\n'})
    fleet.start_all(MISSION_CONFIG=fleet.folder / "mission.toml")
    for run, words in [
        (f"{HOLD.format(60, 60)} & {HOLD.format(60, 60)}", "more than 100 MiB of memory"),
        ("head -c 120M /dev/zero > /dev/shm/x; sleep 60", "more than 100 MiB of memory"),
        ("for n in $(seq 30); do (setsid sleep 60 &); done; sleep 60", "more than 20 processes"),
    ]:
        assert words in first_failure(fleet.run(simple(run)))[2]
    greedy_check = first_failure(fleet.run(simple(checks=[{"run": HOLD.format(120, 60)}])))
    assert greedy_check[1] == "error" and "100 MiB" in greedy_check[2]
    shares = "python3 -c 'import os, time; held = b\"x\" * 50 * 2**20; os.fork(); os.fork(); time.sleep(1)'"
    assert fleet.run(simple(f"{shares}; echo ok > out.txt")).outcome == "verified"


def test_a_task_that_fills_the_disk_fails_and_the_next_one_runs(fleet, tmp_path):
    fleet.wait_until_registered(fleet.launch("scheduler"), fleet.launch("verifier"))
    with small_disk(tmp_path / "disk") as disk:
        fleet.start("worker", preexec_fn=disk.enter, MISSION_HOME=tmp_path / "disk")
    status = fleet.wait_for_outcome(fleet.submit(simple("head -c 20M /dev/zero > out.txt")))
    assert (status.outcome, status.tasks["work"].attempts) == ("task_failed", 1)
    assert "No space left" in status.tasks["work"].evidence[0].output
    large = fleet.run(simple(top={"inputs": "large"}), {"large": bytes(20 * 2**20)})
    assert "No space left" in first_failure(large)[2]
    assert fleet.run(simple()).outcome == "verified"


def test_a_full_disk_is_one_plain_message(project):
    mission_id = project.run(simple("echo ok > out.txt; head -c 20M /dev/zero >> out.txt")).id
    with small_disk(project.folder / "disk") as disk:
        project.preexec_fn, project.forks = disk.enter, False
        for words in (["result", mission_id, "--out", "disk"], ["export", mission_id, "--out", "disk/a.zip"]):
            done = project.cli(*words, code=None)
            assert done.returncode and done.stderr.count("\n") == 1 and "No space left" in done.stderr
    assert project.output(mission_id).startswith("ok")


@pytest.fixture
def home_disk(first_use):
    """A small disk for the home of `first_use`, whose commands are forked onto it."""
    with small_disk(first_use.home.root, 400) as disk:
        first_use.preexec_fn, first_use.forks = disk.enter, True
        yield disk
        first_use.cli("down")


@pytest.mark.slow
def test_a_full_disk_under_postgres_is_one_plain_message_and_loses_nothing(first_use, home_disk):
    """Random bytes, which Postgres can't compress. The second time there is room for a table's, and not the log's."""
    first_use.write({"waits.yaml": simple(approval=True), "large": random.Random(0).randbytes(40 * 2**20)})
    first_use.write({"large.yaml": simple(top={"inputs": "large"})})

    def require_refusal():
        (said,) = first_use.cli("submit", "large.yaml", code=4).stderr.splitlines()
        assert "free some" in said

    mission_id = first_use.cli("submit", "waits.yaml").stdout.strip()
    home_disk.fill(0)
    # A real interpreter could add to the message as it exits.
    first_use.forks = False
    require_refusal()
    first_use.forks = True
    home_disk.fill(8 * 2**20)
    require_refusal()
    require_refusal()
    doctor = first_use.cli("doctor", code=None).stdout
    assert "MB left" in doctor and "sysctl" not in doctor

    (home_disk.path / "ballast").unlink()
    eventually(lambda: first_use.cli("approve", mission_id, "work", code=None).returncode == 0)
    for words in (["wait", mission_id], ["audit", mission_id], ["run", "large.yaml"]):
        first_use.cli(*words)
    assert [each["outcome"] for each in json.loads(first_use.cli("list", "--json").stdout)] == ["verified"] * 2


def test_a_disk_too_small_for_a_database_says_so(first_use):
    with small_disk(first_use.home.root) as disk:
        first_use.preexec_fn = disk.enter
        said = first_use.cli("list", code=4, MISSION_IDLE_SECONDS="1").stderr
    assert said.count("\n") == 1 and "MB left; free some room" in said


def test_too_many_tasks_are_refused(project):
    with pytest.raises(Invalid, match="over 250,000 tasks"):
        project.client.submit(simple() | {"tasks": dict.fromkeys(map(str, range(250_001)))})
