"""The stack that starts by itself."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from mission.local import control
from tests.support.missions import simple
from tests.support.paths import PLUGINS, ROOT
from tests.support.system import sleep_processes, unique_sleep_argument
from tests.support.waiting import eventually


def pids(project):
    hold = control.inspect(project.home)
    return hold.pids if hold else {}


@pytest.mark.slow
def test_two_first_commands_share_one_stack_beside_the_users_own_modules(first_use):
    trap = "raise SystemExit('the wrong module was imported')"
    first_use.write(dict.fromkeys(["tasks.py", "workers.py", "scheduler.py", "celeryconfig.py"], trap))
    first_use.write({"plugins/tasks.py": (ROOT / PLUGINS).read_text()})
    first_use.env |= {"MISSION_PLUGINS": "plugins/tasks.py", "CELERY_BROKER_URL": "memory://", "PGPORT": "1"}
    first_use.env |= {"CELERY_RESULT_BACKEND": "someone.elses:Backend"}
    first_use.file(simple(checks=[{"plugin": "says_ok"}]))
    racing = [first_use.spawn("run", "mission.yaml", "--json") for _ in range(2)]
    assert [json.loads(process.communicate()[0])["outcome"] for process in racing] == ["verified"] * 2
    assert "runs commands" in first_use.cli("doctor").stdout
    first_use.forks = True
    assert len(first_use.cli("list").stdout.splitlines()) == 2

    running = pids(first_use)
    assert set(running) == {"supervisor", "postgres", "redis", "scheduler", "verifier", "worker"}
    tree = psutil.Process(running["supervisor"]).children(recursive=True)
    assert not [connection for process in tree for connection in process.net_connections("inet")]
    assert first_use.home.sockets.stat().st_mode & 0o777 == 0o700
    first_use.cli("down")
    eventually(lambda: not any(process.is_running() and process.status() != "zombie" for process in tree))
    assert "not running" in first_use.cli("down").stderr


@pytest.mark.slow
def test_it_resumes_after_a_kill_and_after_losing_any_one_process(isolated):
    mark = unique_sleep_argument()
    isolated.env["MISSION_LEASE_SECONDS"] = "3"
    isolated.file(simple(f'[ "$MISSION_ATTEMPT" != 1 ] || sleep {mark}; echo ok > out.txt'))
    mission_id = isolated.cli("submit", "mission.yaml").stdout.strip()
    eventually(lambda: sleep_processes(mark))
    os.kill(pids(isolated)["supervisor"], signal.SIGKILL)
    eventually(lambda: not sleep_processes(mark))
    status = json.loads(isolated.cli("wait", mission_id, "--json").stdout)
    assert (status["outcome"], status["tasks"]["work"]["attempts"]) == ("verified", 2)

    before = pids(isolated)
    for name in ("postgres", "redis", "worker"):
        os.kill(before[name], signal.SIGKILL)
    eventually(
        lambda: all(pids(isolated).get(name, before[name]) != before[name] for name in ("postgres", "redis", "worker"))
    )
    isolated.file(simple())
    isolated.cli("run", "mission.yaml")
    isolated.cli("audit", mission_id)


@pytest.mark.slow
def test_other_settings_restart_idle_roles_and_are_refused_by_busy_ones(isolated):
    isolated.file(simple(uses="write", **{"with": {"file": "out.txt"}}))
    blocked = json.loads(isolated.cli("run", "mission.yaml", "--json", code=3).stdout)
    assert blocked["blockers"][0].items() >= {"task": "work", "missing": "adapter", "name": "write"}.items()
    isolated.write({"broken.py": "\n1 / 0"})
    refusal = isolated.cli("wait", blocked["id"], code=2, MISSION_PLUGINS="broken.py").stderr
    assert "broken.py:2 can't be loaded: ZeroDivisionError" in refusal
    assert {"worker", "verifier", "scheduler"} <= pids(isolated).keys()
    isolated.cli("wait", blocked["id"], MISSION_PLUGINS=PLUGINS)

    isolated.file(simple("sleep 600"))
    isolated.cli("submit", "mission.yaml", MISSION_PLUGINS=PLUGINS)
    worker = pids(isolated)["worker"]
    assert "other settings" in isolated.cli("submit", "mission.yaml").stderr
    assert pids(isolated)["worker"] == worker


@pytest.mark.slow
def test_a_command_that_only_reads_keeps_the_last_policy_and_a_worker_can_join(isolated):
    isolated.write({"strict.toml": '[policy]\nauthority = "observe"'})
    isolated.file(simple(requires="gpu"))
    blocked = json.loads(isolated.cli("run", "mission.yaml", "--json", code=3, MISSION_CONFIG="strict.toml").stdout)
    isolated.cli("down")
    members = json.loads(isolated.cli("workers", "--json").stdout)["members"]
    assert [each["authority"] for each in members if each["pool"]] == ["observe"]

    lifted = isolated.cli("wait", blocked["id"], code=3)
    assert "no longer uses" in lifted.stderr
    worker = isolated.spawn(
        *re.search(r"to go on: mission (worker .*)", lifted.stdout)[1].split(), stderr=subprocess.DEVNULL
    )
    try:
        assert isolated.wait_for_outcome(blocked["id"]).outcome == "verified"
    finally:
        worker.terminate()
    assert worker.wait() == 0


@pytest.mark.slow
def test_it_exits_when_idle_unless_up_started_it(isolated):
    isolated.env["MISSION_IDLE_SECONDS"] = "1"
    isolated.file(simple("sleep 4; echo ok > out.txt"))
    mission_id = isolated.cli("submit", "mission.yaml").stdout.strip()
    eventually(lambda: not isolated.home.control.exists())
    assert "is up" in isolated.cli("up", "--detach").stdout
    supervisor = psutil.Process(pids(isolated)["supervisor"])
    assert psutil.wait_procs([supervisor], timeout=4)[1] == [supervisor]
    status = json.loads(isolated.cli("status", mission_id, "--json").stdout)
    assert (status["outcome"], status["tasks"]["work"]["attempts"]) == ("verified", 1)


def test_a_command_wakes_the_stack_without_celery_or_a_tick(isolated):
    isolated.file(simple(checks=[{"confirm": "Good?"}]))
    isolated.cli("list")
    os.kill(scheduler := pids(isolated)["scheduler"], signal.SIGSTOP)
    try:
        isolated.forks, isolated.env["PYTHONPROFILEIMPORTTIME"] = False, "1"
        submitted = isolated.cli("submit", "mission.yaml")
        assert "sqlalchemy" in submitted.stderr and "celery" not in submitted.stderr
        mission_id = submitted.stdout.strip()
        assert isolated.wait(mission_id).blockers[0].missing == "approval"
        isolated.client.approve(mission_id, "work")
        assert isolated.wait(mission_id).outcome == "verified"
    finally:
        os.kill(scheduler, signal.SIGCONT)


def test_a_sandbox_that_cannot_start_runs_nothing_and_doctor_names_the_remedy(fleet):
    fleet.write({"bin/bwrap": "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1"})
    (fleet.folder / "bin/bwrap").chmod(0o755)
    broken = {"PATH": f"{fleet.folder / 'bin'}:{os.environ['PATH']}", "MISSION_SANDBOX": "bubblewrap"}
    assert "user namespaces" in fleet.cli("doctor", code=1, **broken).stdout
    fleet.start_all(**broken)
    status = fleet.run(simple())
    assert [(each.missing, each.name) for each in status.blockers] == [("adapter", "run")]
    checked = fleet.submit(simple(uses="write", checks=[{"run": "true"}], **{"with": {"file": "out.txt"}}))
    assert "No permissions" in eventually(lambda: fleet.client.status(checked).outage)


def test_a_program_with_its_own_tasks_module_can_use_the_client(project):
    program = f"""
import tasks
from mission import Client
client = Client()
print(client.wait(client.submit({simple()})).outcome, tasks.MINE)
"""
    project.write({"tasks.py": "MINE = 1", "workers.py": "1/0", "scheduler.py": "1/0", "program.py": program})
    done = subprocess.run([sys.executable, "program.py"], cwd=project.folder, env=project.env, capture_output=True)
    assert (done.stdout, done.stderr) == (b"verified 1\n", b"")


def test_the_examples_end_as_their_readmes_say(project):
    shutil.copytree(ROOT / "examples", project.folder / "examples")
    assert "\nverified\n" in project.cli("run", "examples/weather/mission.yaml", "--out", "out/weather").stdout
    assert "wettest month is November" in (project.folder / "out/weather/report.md").read_text()

    ran = project.cli("run", "examples/false-success/mission.yaml", code=1)
    assert "all checks pass" in ran.stdout
    assert "north: reported 1800, but the source adds up to 1500" in ran.stdout
    script = project.folder / "examples/false-success/scripts/total.py"
    script.write_text(script.read_text().replace("abs", ""))
    mission_id = ran.stderr.split()[1]
    project.cli("replan", mission_id, "examples/false-success/mission.yaml")
    project.cli("wait", mission_id)

    script = project.folder / "examples/weather/scripts/clean.py"
    script.write_text(script.read_text().replace('"rain_mm": rain', '"rain_mm": rain * 1.01'))
    assert "the table gives" in project.cli("run", "examples/weather/mission.yaml", code=1).stdout
