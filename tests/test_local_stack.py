"""The stack that starts by itself."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import psutil
from harness import PLUGINS, ROOT, eventually, marker, simple, sleepers

from mission.local import control


def pids(project):
    hold = control.ask(project.home, {"do": "look"})
    return hold.pids if hold else {}


def test_two_first_commands_share_one_stack_beside_the_users_own_modules(alone):
    trap = "raise SystemExit('the wrong module was imported')"
    alone.write(dict.fromkeys(["tasks.py", "workers.py", "scheduler.py", "celeryconfig.py"], trap))
    alone.write({"plugins/tasks.py": (ROOT / PLUGINS).read_text()})
    alone.env |= {"MISSION_PLUGINS": "plugins/tasks.py", "CELERY_BROKER_URL": "memory://", "PGPORT": "1"}
    alone.env |= {"CELERY_RESULT_BACKEND": "someone.elses:Backend"}
    alone.file(simple(checks=[{"plugin": "says_ok"}]))
    racing = [alone.spawn("run", "mission.yaml", "--json") for _ in range(2)]
    assert [json.loads(process.communicate()[0])["outcome"] for process in racing] == ["verified"] * 2
    assert len(alone.cli("list").stdout.splitlines()) == 2

    running = pids(alone)
    assert set(running) == {"supervisor", "postgres", "redis", "scheduler", "verifier", "worker"}
    tree = psutil.Process(running["supervisor"]).children(recursive=True)
    assert not [connection for process in tree for connection in process.net_connections("inet")]
    assert alone.home.sockets.stat().st_mode & 0o777 == 0o700
    assert "runs commands" in alone.cli("doctor").stdout
    alone.cli("down")
    eventually(lambda: not any(process.is_running() and process.status() != "zombie" for process in tree))
    assert "not running" in alone.cli("down").stderr


def test_it_resumes_after_a_kill_and_after_losing_any_one_process(alone):
    mark = marker()
    alone.env["MISSION_LEASE_SECONDS"] = "3"
    alone.file(simple(f'[ "$MISSION_ATTEMPT" != 1 ] || sleep {mark}; echo ok > out.txt'))
    mission_id = alone.cli("submit", "mission.yaml").stdout.strip()
    eventually(lambda: sleepers(mark))
    os.kill(pids(alone)["supervisor"], signal.SIGKILL)
    eventually(lambda: not sleepers(mark))
    status = json.loads(alone.cli("wait", mission_id, "--json").stdout)
    assert (status["outcome"], status["tasks"]["work"]["attempts"]) == ("verified", 2)

    before = pids(alone)
    for name in ("postgres", "redis", "worker"):
        os.kill(before[name], signal.SIGKILL)
    eventually(
        lambda: all(pids(alone).get(name, before[name]) != before[name] for name in ("postgres", "redis", "worker"))
    )
    alone.file(simple())
    alone.cli("run", "mission.yaml")
    alone.cli("audit", mission_id)


def test_other_settings_restart_idle_roles_and_are_refused_by_busy_ones(alone):
    alone.file(simple(uses="write", **{"with": {"file": "out.txt"}}))
    blocked = json.loads(alone.cli("run", "mission.yaml", "--json", code=3).stdout)
    assert blocked["blockers"][0].items() >= {"task": "work", "missing": "adapter", "name": "write"}.items()
    alone.write({"broken.py": "\n1 / 0"})
    refusal = alone.cli("wait", blocked["id"], code=2, MISSION_PLUGINS="broken.py").stderr
    assert "broken.py:2 can't be loaded: ZeroDivisionError" in refusal
    alone.cli("wait", blocked["id"], MISSION_PLUGINS=PLUGINS)

    alone.file(simple("sleep 600"))
    alone.cli("submit", "mission.yaml", MISSION_PLUGINS=PLUGINS)
    worker = pids(alone)["worker"]
    assert "other settings" in alone.cli("submit", "mission.yaml").stderr
    assert pids(alone)["worker"] == worker


def test_a_command_that_only_reads_keeps_the_last_policy_and_a_worker_can_join(alone):
    alone.write({"strict.toml": '[policy]\nauthority = "observe"'})
    alone.file(simple(requires="gpu"))
    blocked = json.loads(alone.cli("run", "mission.yaml", "--json", code=3, MISSION_CONFIG="strict.toml").stdout)
    alone.cli("down")
    members = json.loads(alone.cli("workers", "--json").stdout)["members"]
    assert [each["authority"] for each in members if each["pool"]] == ["observe"]

    lifted = alone.cli("wait", blocked["id"], code=3)
    assert "no longer uses" in lifted.stderr
    worker = alone.spawn(*re.search(r"to go on: mission (worker .*)", lifted.stdout)[1].split(), stderr=None)
    try:
        assert alone.ended(blocked["id"]).outcome == "verified"
    finally:
        worker.terminate()
    assert worker.wait() == 0


def test_it_exits_when_idle_unless_up_started_it(alone):
    alone.env["MISSION_IDLE_SECONDS"] = "1"
    alone.file(simple("sleep 4; echo ok > out.txt"))
    mission_id = alone.cli("submit", "mission.yaml").stdout.strip()
    eventually(lambda: not alone.home.control.exists())
    assert "is up" in alone.cli("up", "--detach").stdout
    supervisor = psutil.Process(pids(alone)["supervisor"])
    assert psutil.wait_procs([supervisor], timeout=4)[1] == [supervisor]
    status = json.loads(alone.cli("status", mission_id, "--json").stdout)
    assert (status["outcome"], status["tasks"]["work"]["attempts"]) == ("verified", 1)


def test_a_sandbox_that_cannot_start_runs_nothing_and_doctor_names_the_remedy(fleet):
    fleet.write({"bin/bwrap": "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1"})
    (fleet.folder / "bin/bwrap").chmod(0o755)
    broken = {"PATH": f"{fleet.folder / 'bin'}:{os.environ['PATH']}"}
    assert "user namespaces" in fleet.cli("doctor", code=1, **broken).stdout
    fleet.start_all(**broken)
    status = fleet.run(simple())
    assert [(each.missing, each.name) for each in status.blockers] == [("adapter", "run")]
    checked = fleet.run(simple(uses="write", checks=[{"run": "true"}], **{"with": {"file": "out.txt"}}))
    assert checked.deliverables["result"].checks[0].result == "error"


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
