"""The commands by which an operator decides and watches, from a script and at a terminal."""

import os
import pty
import re
from contextlib import suppress

import pytest

from tests.support.missions import ASKS, graph, simple
from tests.support.waiting import eventually


def test_with_no_one_to_approve_a_task_stays_blocked_and_the_rest_goes_on(project):
    tasks = {
        "risky": {"run": "echo 1 > risky", "approval": True},
        "safe": {"run": "echo 1 > safe"},
        "after": {"run": "echo 1 > after", "needs": ["risky"]},
    }
    project.file(graph(tasks))
    piped = project.spawn("run", "mission.yaml", stdin=-1)
    shown, progress = piped.communicate("y\ny\n")
    mission_id = progress.split()[1]
    assert piped.returncode == 3
    status = project.client.status(mission_id)
    assert [(task.status, task.attempts) for task in status.tasks.values()] == [
        ("blocked", 0),
        ("done", 1),
        ("pending", 0),
    ]

    command = re.search(r"to go on: mission (approve .*)", shown)[1]
    project.cli(*command.split())
    project.cli("wait", mission_id)
    (approved,) = project.events(mission_id, "approved")
    assert "@" in approved["by"]


def test_each_decision_has_its_command(project):
    mission_id = project.run(simple(ASKS, [{"confirm": "Good?"}], {"checks": [{"confirm": "Ship it?"}]}, attempts=2)).id
    project.cli("answer", mission_id, "work", "metres")
    shown = project.wait(mission_id).blockers[0].digest
    project.cli("reject", mission_id, "work")
    project.wait(mission_id)
    assert "not what you saw" in project.cli("approve", mission_id, "work", "--digest", shown, code=2).stderr
    project.client.approve(mission_id, "work")
    project.wait(mission_id)
    project.cli("approve", mission_id)
    assert project.wait(mission_id).outcome == "verified" and "metres" in project.output(mission_id)
    project.cli("audit", mission_id)


class Terminal:
    def __init__(self, project, *arguments):
        self._own, theirs = pty.openpty()
        self.process = project.spawn(*arguments, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        os.set_blocking(self._own, False)
        self.screen, self._read = "", 0

    def sees(self, words):
        def look():
            with suppress(OSError):
                self.screen += os.read(self._own, 2**16).decode(errors="replace")
            return words in self.screen[self._read :]

        eventually(look)
        self._read = self.screen.index(words, self._read) + len(words)

    def type(self, keys):
        os.write(self._own, keys.encode())


def test_a_terminal_is_asked_in_place(project):
    project.file(simple(ASKS, [{"contains": "metres"}, {"confirm": "Good?"}], approval=True))
    terminal = Terminal(project, "run", "mission.yaml")
    for prompt, reply in (("approve?", "y\n"), ("Which unit?", "metres\n"), ("Good?", "YES\n")):
        terminal.sees(prompt)
        terminal.type(reply)
    terminal.sees("mission result")
    assert terminal.process.wait() == 0
    assert "0/1" in terminal.screen


@pytest.mark.parametrize("keys", ["\x04", "\n", "maybe\n"])
def test_only_a_yes_approves(project, keys):
    project.file(simple(approval=True))
    terminal = Terminal(project, "run", "mission.yaml")
    terminal.sees("approve?")
    terminal.type(keys)
    terminal.sees("once it is cleared")
    assert terminal.process.wait() == 3


def test_ctrl_c_leaves_the_mission_running(project, tmp_path):
    project.file(simple(uses="write", **{"with": {"file": "out.txt", "gate": str(tmp_path / "gate")}}))
    running = project.spawn("run", "mission.yaml")
    mission_id = running.stderr.readline().split()[1]
    assert running.stderr.readline() == "started work\n"
    running.send_signal(2)
    said = running.communicate()[1]
    assert (f"mission wait {mission_id}" in said, f"mission cancel {mission_id}" in said) == (True, True)
    (tmp_path / "gate").touch()
    assert project.wait(mission_id).outcome == "verified"


def test_logs_can_be_followed_while_a_task_runs(project):
    mission_id = project.submit(simple("echo early; sleep 600"))
    following = project.spawn("logs", mission_id, "work", "--follow")
    assert following.stdout.readline() == "early\n"
    assert project.client.status(mission_id).tasks["work"].status == "running"
    project.client.cancel(mission_id)
    assert "early" not in following.communicate()[0]
    assert following.returncode == 0


def test_a_task_name_that_is_not_text_is_refused(project):
    mission_id, name = project.run(simple(approval=True)).id, "\udcff"
    for command in (["approve"], ["reject"], ["logs"], ["retry", "--redo"], ["result", "--out", "o", "--task"]):
        assert "no task" in project.cli(command[0], mission_id, *command[1:], name, code=2).stderr
    assert "no task" in project.cli("answer", mission_id, name, "this", code=2).stderr
