"""Past a limit a task fails or a file is refused, and the worker lives on."""

import json
import random
import subprocess

import pytest

from mission import Invalid
from mission.local import programs
from tests.support.missions import first_failure, simple
from tests.support.paths import MISSION

HOLD = "python3 -c 'import time; held = b\"x\" * {} * 2**20; time.sleep({})'"


def small_disk(folder, megabytes=16):
    return [programs.ensure("bwrap"), "--dev-bind", "/", "/", "--size", str(megabytes * 2**20), "--tmpfs", str(folder)]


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
    (disk := tmp_path / "disk").mkdir()
    fleet.launch("worker", prefix=small_disk(disk), MISSION_HOME=disk)
    status = fleet.wait_for_outcome(fleet.submit(simple("head -c 20M /dev/zero > out.txt")))
    assert (status.outcome, status.tasks["work"].attempts) == ("task_failed", 1)
    assert "No space left" in status.tasks["work"].evidence[0].output
    large = fleet.run(simple(top={"inputs": "large"}), {"large": bytes(20 * 2**20)})
    assert "No space left" in first_failure(large)[2]
    assert fleet.run(simple()).outcome == "verified"


def test_a_full_disk_is_one_plain_message(project):
    mission_id = project.run(simple("echo ok > out.txt; head -c 20M /dev/zero >> out.txt")).id
    (disk := project.folder / "disk").mkdir()
    for words in (["result", mission_id, "--out", disk], ["export", mission_id, "--out", disk / "a.zip"]):
        done = subprocess.run([*small_disk(disk), MISSION, *words], env=project.env, capture_output=True, text=True)
        assert done.returncode and done.stderr.count("\n") == 1 and "No space left" in done.stderr
    assert project.output(mission_id).startswith("ok")


@pytest.mark.slow
def test_a_full_disk_under_postgres_is_one_plain_message_and_loses_nothing(first_use):
    """Random bytes, which Postgres can't compress. The second time there is room for a table's, and not the log's."""
    first_use.write({"waits.yaml": simple(approval=True), "large": random.Random(0).randbytes(40 * 2**20)})
    first_use.write({"large.yaml": simple(top={"inputs": "large"})})
    script = """
        mission() { "$0" "$@"; }; trap 'mission down' EXIT
        refused() { mission "$@" 2>> said; echo "$?" >> codes; }
        fill() { cat /dev/zero > "$MISSION_HOME/ballast"; truncate --size "-$1" "$MISSION_HOME/ballast"; }
        id=$(mission submit waits.yaml)
        fill 0; refused submit large.yaml
        fill 8M; refused submit large.yaml; refused submit large.yaml
        mission doctor > doctor
        rm "$MISSION_HOME/ballast"
        until mission approve "$id" work; do sleep 1; done
        mission wait "$id" && mission audit "$id" && mission run large.yaml && mission list --json > list
    """
    first_use.home.root.mkdir()
    command = [*small_disk(first_use.home.root, 400), "--die-with-parent", "bash", "-c", script, MISSION]
    done = subprocess.run(command, cwd=first_use.folder, env=first_use.env, capture_output=True, text=True, timeout=200)
    said, codes, doctor, listed = (
        (first_use.folder / name).read_text() for name in ("said", "codes", "doctor", "list")
    )
    assert codes.split() == ["4"] * 3 and ["free some" in line for line in said.splitlines()] == [True] * 3, said
    assert "MB left" in doctor and "sysctl" not in doctor
    assert [each["outcome"] for each in json.loads(listed)] == ["verified"] * 2, done.stderr


def test_a_disk_too_small_for_a_database_says_so(first_use):
    first_use.home.root.mkdir()
    command = [*small_disk(first_use.home.root), MISSION, "list"]
    done = subprocess.run(command, env=first_use.env | {"MISSION_IDLE_SECONDS": "1"}, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (4, 1) and "MB left; free some room" in done.stderr


def test_too_many_tasks_are_refused(project):
    with pytest.raises(Invalid, match="over 250,000 tasks"):
        project.client.submit(simple() | {"tasks": dict.fromkeys(map(str, range(250_001)))})
