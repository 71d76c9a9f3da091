"""Approvals, questions and confirmations."""

import os
import pty
import re
from contextlib import suppress

import pytest

from mission import Refused
from tests.support.missions import graph, simple
from tests.support.waiting import eventually

ASKS = """
    grep -q answered "$MISSION_FEEDBACK" || { echo "Which unit?" > "$MISSION_BLOCKED"; exit 1; }
    cp "$MISSION_FEEDBACK" out.txt
"""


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


def test_from_modify_up_each_attempt_needs_its_own_approval(project):
    mission_id = project.submit(simple("exit 1", top={"authority": "modify"}, authority="modify", attempts=2))
    for attempts in (0, 1):
        status = project.wait(mission_id)
        assert (status.blockers[0].missing, status.tasks["work"].attempts) == ("approval", attempts)
        project.client.approve(mission_id, "work") if not attempts else project.cli("reject", mission_id, "work")
    status = project.wait(mission_id)
    assert (status.outcome, status.tasks["work"].stopped_by) == ("task_failed", "rejected")


def test_an_approval_covers_only_what_was_shown(project):
    mission = simple("bash script", files=["script"], approval=True)
    mission_id = project.submit(mission, {"script": "echo ok > out.txt"})
    shown = project.wait(mission_id).blockers[0].digest
    project.client.replan(mission_id, project.file(mission, {"script": "echo ok, and worse > out.txt"}))
    assert project.wait(mission_id).blockers[0].digest != shown
    assert "not what you saw" in project.cli("approve", mission_id, "work", "--digest", shown, code=2).stderr
    assert project.client.status(mission_id).tasks["work"].attempts == 0


def test_a_question_blocks_and_its_answer_reaches_the_next_attempt(project):
    mission_id = project.submit(simple(ASKS, [{"contains": "metres"}]))
    (blocker,) = project.wait(mission_id).blockers
    assert (blocker.missing, blocker.name) == ("information", "Which unit?")
    with pytest.raises(Refused, match="not waiting for an approval"):
        project.client.approve(mission_id, "work")
    project.cli("answer", mission_id, "work", "metres")
    assert project.wait(mission_id).outcome == "verified"


def test_a_confirmation_is_of_exact_bytes_and_comes_after_the_other_checks(project):
    work = 'echo "ok $MISSION_ATTEMPT" | cat - "$MISSION_FEEDBACK" > out.txt'
    checks = [{"confirm": "Good?"}, {"run": "! grep -qx 'ok 1' out.txt"}]
    mission_id = project.submit(simple(work, checks, {"checks": [{"confirm": "Ship it?"}]}, attempts=3))
    status = project.wait(mission_id)
    assert (status.blockers[0].name, status.tasks["work"].attempts) == ("Good?", 2)
    assert project.output(mission_id, task="work").startswith("ok 2")
    project.client.reject(mission_id, "work", "too short")
    project.wait(mission_id)
    with pytest.raises(Refused, match="not what you saw"):
        project.client.approve(mission_id, "work", status.blockers[0].digest)
    project.client.approve(mission_id, "work")
    assert [(each.task, each.name) for each in project.wait(mission_id).blockers] == [(None, "Ship it?")]
    project.cli("approve", mission_id)
    status = project.wait(mission_id)
    assert (status.outcome, status.deliverables["result"].checks[0].kind) == ("verified", "confirmation")
    assert "too short" in project.output(mission_id)
    project.cli("audit", mission_id)


def test_waiting_holds_no_slot_and_no_lease(fleet):
    fleet.start_all("--concurrency", 1)
    waiting = [simple(approval=True), simple(ASKS), simple(checks=[{"confirm": "Good?"}])]
    assert [fleet.run(mission).status for mission in waiting] == ["blocked"] * 3
    assert fleet.run(simple()).outcome == "verified"
    assert fleet.sql("SELECT token FROM mission.attempts WHERE lease_until IS NOT NULL") == []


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
