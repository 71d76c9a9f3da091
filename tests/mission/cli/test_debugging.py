"""The commands by which a user finds out what went wrong, and those that a CI job needs."""

import os
import pty
import signal
from xml.etree import ElementTree

import pytest

from mission import MissionError, WaitTimeout
from mission.config.settings import Settings
from mission.local import control
from mission.local.home import Home
from tests.support.missions import graph, simple
from tests.support.waiting import eventually

TWO_DELIVERABLES = {
    "objective": "Count <the> rows",
    "params": {"year": 2012},
    "fixtures": ["want.txt"],
    "deliverables": {
        "rows": {"file": "rows.txt", "checks": [{"run": "echo accuracy 0.93; test -s rows.txt"}]},
        "count": {"file": "count.txt", "checks": [{"run": "diff count.txt want.txt", "hidden": True}]},
    },
    "tasks": {
        "rows": {"run": "seq 3 > rows.txt", "outputs": ["rows.txt"]},
        "sort": {"run": "sort rows.txt > sorted.txt", "needs": ["rows"], "outputs": ["sorted.txt"]},
        "count": {"run": r"printf '\033[31m'; cat rows.txt > count.txt", "needs": ["sort"], "outputs": ["count.txt"]},
    },
}


def cases(path):
    found = ElementTree.parse(path).iter("testcase")
    return {f"{case.get('classname')} {case.get('name')}": [each.tag for each in case] for case in found}


def test_a_failed_mission_is_looked_into_with_no_id_and_no_task_named(fleet):
    fleet.start_all()
    fleet.file(TWO_DELIVERABLES, {"want.txt": "3\n"})
    shown = fleet.cli("run", "mission.yaml", "--junit", "reports/junit.xml", "--key", "k", code=1).stdout
    assert "`rows.txt` is an output of `rows`, which it needs only indirectly; add it to `needs`" in shown
    assert "accuracy 0.93" in shown
    assert cases(fleet.folder / "reports/junit.xml") == {
        "mission verified": ["failure"],
        "tasks rows": [],
        "tasks sort": [],
        "tasks count": ["failure"],
        "deliverables.rows run: echo accuracy 0.93; test -s rows.txt": ["system-out"],
        "deliverables.count a hidden check (deliverables.count.checks[0])": ["skipped"],
    }
    assert "nothing new runs" in fleet.cli("submit", "mission.yaml", "--key", "k").stderr

    client = fleet.client
    (listed,) = client.list()
    assert client.status("last").id == listed.id and client.status("last").tasks["sort"].seconds > 0
    assert "rows.txt: No such file" in fleet.cli("logs", "last").stdout and "No such file" in client.logs("last")
    fleet.cli("result", "last", "--deliverable", "rows", "--out", "out")
    assert [path.name for path in (fleet.folder / "out").iterdir()] == ["rows.txt"]
    with pytest.raises(MissionError, match="`count` is missing"):
        client.result("last", fleet.folder / "out", deliverable="count")

    history = list(client.events("last"))
    assert (
        fleet.cli("shell", "last", "--", "ls; echo $MISSION_PARAM_YEAR; exit 7", code=7).stdout == "sorted.txt\n2012\n"
    )
    assert fleet.cli("shell", "last", "rows", "--check", 1, "--", "ls", "-m").stdout == "rows.txt, want.txt\n"
    assert "1: run: echo accuracy" in fleet.cli("shell", "last", "rows", "--check", 2, code=2).stderr
    assert list(client.events("last")) == history


def test_a_shell_at_a_terminal_survives_ctrl_c(project):
    mission_id = project.run(simple("exit 1")).id
    terminal, device = pty.openpty()
    shell, seen = project.spawn("shell", mission_id, stdin=device, stdout=device, stderr=device), bytearray()

    def type_after(awaited, keys):
        while awaited not in seen:
            seen.extend(os.read(terminal, 1000))
        seen.clear()
        os.write(terminal, keys)

    os.close(device)
    type_after(b"mission:work", b"sh -c 'echo $((6 * 7)); exec sleep 600'\n")
    type_after(b"42", b"\x03")
    type_after(b"mission:work", b"exit 5\n")
    assert shell.wait(60) == 5
    os.close(terminal)


def test_a_job_that_ends_first_leaves_no_mission_running(project):
    project.file(graph({"work": {"run": "sleep 600"}}))
    options = ["run", "mission.yaml", "--cancel-on-exit", "--junit", "junit.xml"]
    ended = project.cli(*options, "--timeout", "0.1", code=4).stderr
    assert project.client.status(ended.split()[1]).outcome == "cancelled" and "wait again" not in ended

    (report := project.folder / "junit.xml").unlink()
    job = project.spawn(*options)
    eventually(lambda: report.exists() and report.read_text().endswith("</testsuites>"))
    assert cases(report)["mission verified"] == ["failure"]
    job.send_signal(signal.SIGTERM)
    mission_id = job.communicate()[1].split()[1]
    assert (job.returncode, project.client.status(mission_id).outcome) == (143, "cancelled")

    mission_id = project.client.submit(project.folder / "mission.yaml")
    with pytest.raises(WaitTimeout):
        project.client.wait(mission_id, 0, cancel_on_exit=True)
    assert project.client.status(mission_id).outcome == "cancelled"


def test_the_operators_file_has_a_default_place(project):
    project.write({"settings/mission/config.toml": "[policy]\nauthority = 7\n", "mission.yaml": simple("true")})
    refused = project.cli("validate", "mission.yaml", "--probe", code=2, XDG_CONFIG_HOME=f"{project.folder}/settings")
    assert "settings/mission/config.toml" in refused.stderr


def test_the_default_file_does_not_replace_the_one_that_the_stack_was_given(tmp_path, monkeypatch):
    (tmp_path / "mission").mkdir()
    (tmp_path / "mission/config.toml").touch()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.delenv("MISSION_CONFIG", raising=False)
    monkeypatch.setattr(Home, "last_used", lambda home: {"MISSION_CONFIG": "/strict.toml"})
    assert Settings.load().config == tmp_path / "mission/config.toml"
    assert str(control.with_last_used(Settings.load(), only_unset=True).config) == "/strict.toml"
