"""A disk fills, or a folder is cleaned or moved. That costs no task an attempt, unless the task did it."""

import fcntl
import json
import os
import shutil
import signal

import psutil
import pytest

from mission import Unavailable
from mission.local import control, programs
from mission.local.home import Home
from mission.system import threads
from tests.support.missions import first_failure, simple
from tests.support.postgres import copy_cluster
from tests.support.small_disk import small_disk
from tests.support.system import sleep_processes, unique_sleep_argument
from tests.support.waiting import eventually


def end_sleep(mark):
    for process in eventually(lambda: sleep_processes(mark)):
        process.terminate()


def clean(folder):
    """Delete a folder at one stroke, as its owner starts to make it again at once."""
    shutil.rmtree(folder.rename(folder.with_name(f"{folder.name}.old")), ignore_errors=True)


def attempts(status):
    return status.outcome, status.tasks["work"].attempts


@pytest.mark.slow
def test_a_task_too_large_for_the_home_fails_alone_and_a_full_home_still_cancels_and_prunes(first_use, empty_cluster):
    project, home = first_use, first_use.home
    with small_disk(home.root, 400) as disk:
        copy_cluster(empty_cluster, Home(disk.path))
        project.preexec_fn, project.forks = disk.enter, True

        def free_megabytes():
            return shutil.disk_usage(disk.path).free // 2**20

        def run(script, code):
            project.file(simple(script))
            return project.cli("run", "mission.yaml", code=code).stdout

        try:
            # Postgres can't compress these, so pruning them frees room.
            assert "no room" not in run("head -c 40M /dev/urandom > out.txt", code=1)
            project.file(simple(approval=True))
            waiting = project.cli("submit", "mission.yaml").stdout.strip()
            disk.fill(158 * 2**20)
            assert "no room" in run("head -c 80M /dev/zero > out.txt", code=1)
            assert "it filled the disk" in run("cat /dev/zero > large || sleep 600", code=1)
            run("echo ok > out.txt", code=0)
            assert free_megabytes() > 120

            os.kill(control.inspect(home).pids["supervisor"], signal.SIGKILL)
            eventually(lambda: not control.inspect(home))
            disk.fill(0)
            project.cli("cancel", waiting)
            before = free_megabytes()
            project.cli("prune", "--older-than", "0s")
            assert (project.cli("list", "--json").stdout.strip(), free_megabytes() > before + 20) == ("[]", True)
        finally:
            project.cli("down")


def test_a_disk_that_something_else_fills_costs_no_attempt_and_shows_until_it_is_freed(fleet, tmp_path):
    fleet.wait_until_registered(fleet.launch("scheduler"), fleet.launch("verifier"))
    with small_disk(tmp_path / "disk") as disk:
        fleet.start("worker", preexec_fn=disk.enter, MISSION_HOME=tmp_path / "disk")
        mark = unique_sleep_argument()
        mission_id = fleet.submit(simple(f"sleep {mark} || true; echo ok > out.txt"))
        eventually(lambda: sleep_processes(mark))
        disk.fill(0)
        end_sleep(mark)
        assert "something else filled" in eventually(lambda: fleet.client.status(mission_id).outage)
        eventually(lambda: "faulty" in fleet.cli("workers").stdout)
        assert "0 MB left" in fleet.cli("doctor", code=1).stdout
        disk.free()
        end_sleep(mark)
        assert attempts(fleet.wait(mission_id)) == ("verified", 1)
        eventually(lambda: fleet.cli("workers").stdout.count("present") == 3)


def test_cleaning_the_scratch_folder_or_the_cache_costs_no_attempt(fleet, tmp_path):
    (cached := tmp_path / "cache/bwrap").parent.mkdir()
    shutil.copy(programs.ensure("bwrap"), cached)
    fleet.start_all(PATH=f"{cached.parent}:{os.environ['PATH']}")
    scratch = tmp_path / "home/scratch"
    clean(scratch)
    shutil.rmtree(cached.parent)
    assert attempts(fleet.run(simple(checks=[{"run": "grep ok out.txt"}]))) == ("verified", 1)

    work, check = unique_sleep_argument(), unique_sleep_argument()
    checks = [{"run": f"sleep {check} || true; grep ok out.txt"}]
    mission_id = fleet.submit(simple(f"echo ok > out.txt; sleep {work} || true", checks))
    for mark in (work, check):
        (first,) = eventually(lambda mark=mark: sleep_processes(mark))
        clean(scratch)
        first.terminate()
        eventually(lambda mark=mark, first=first: set(sleep_processes(mark)) - {first}).pop().terminate()
    assert attempts(fleet.wait(mission_id)) == ("verified", 1)
    assert ["was cleaned" in event["outage"]["reason"] for event in fleet.events(mission_id, "deferred")] == [True] * 2


def test_a_check_that_fills_the_disk_is_an_error_of_its_own(fleet, tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        fleet.start_all(preexec_fn=disk.enter, MISSION_HOME=tmp_path / "disk")
        status = fleet.run(simple(checks=[{"run": "! cat /dev/zero > large"}]))
        assert first_failure(status)[1] == "error" and "it filled the disk" in first_failure(status)[2]
        assert fleet.run(simple()).outcome == "verified"


def stack_processes(home):
    supervisor = psutil.Process(control.inspect(home).pids["supervisor"])
    return [supervisor, *supervisor.children(recursive=True)]


def have_ended(processes):
    return not any(each.is_running() and each.status() != "zombie" for each in processes)


@pytest.mark.slow
def test_a_stack_mends_its_sockets_and_ends_without_touching_a_home_that_is_no_longer_its_own(isolated, empty_cluster):
    home, moved = isolated.home, Home(isolated.home.root.with_name("moved"))
    isolated.file(simple())
    isolated.cli("list")
    supervisor = control.inspect(home).pids["supervisor"]
    clean(home.sockets)
    shutil.rmtree(home.root / "logs")
    isolated.cli("run", "mission.yaml")
    old = stack_processes(home)
    assert old[0].pid == supervisor

    # It learns of the move only once a new stack has its paths.
    old[0].suspend()
    home.root.rename(moved.root)
    clean(home.sockets)
    copy_cluster(empty_cluster, home)
    try:
        isolated.cli("list")
        new = control.inspect(home).pids
    finally:
        old[0].resume()
    eventually(lambda: have_ended(old))
    isolated.cli("run", "mission.yaml")
    assert control.inspect(home).pids == new
    try:
        listed = isolated.cli("list", "--json", MISSION_HOME=str(moved.root)).stdout
        assert [each["outcome"] for each in json.loads(listed)] == ["verified"]
        isolated.file(simple("sleep 600"))
        running = isolated.spawn("run", "mission.yaml", env=isolated.env | {"MISSION_HOME": str(moved.root)})
        eventually(lambda: "running" in isolated.cli("list", MISSION_HOME=str(moved.root)).stdout)
        last = stack_processes(moved)
    finally:
        shutil.rmtree(moved.root, ignore_errors=True)
    assert "was deleted or moved" in running.communicate(timeout=60)[1]
    eventually(lambda: have_ended(last))
    shutil.rmtree(moved.sockets, ignore_errors=True)


def test_a_supervisor_that_does_not_answer_is_named(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(threads, "SILENT_SECONDS", 0.1)
    monkeypatch.setattr(control, "STOP_SECONDS", 0.5)
    (home := Home(tmp_path / "home")).make()
    # A supervisor that has the lock, and has lost its socket.
    with home.lock.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        print(os.getpid(), file=lock, flush=True)
        with pytest.raises(Unavailable, match=rf"supervisor \(process {os.getpid()}\) does not answer"):
            control.stop(home)
    assert "still waiting for the local stack to stop" in caplog.text
