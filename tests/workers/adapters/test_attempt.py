"""What becomes of an attempt when its kind's code, the disk or the ledger fails under it."""

import errno

import pytest

from mission.domain.events import TaskReported
from mission.domain.records import Report
from mission.domain.task_kinds.shell import Shell
from mission.errors import Unavailable
from tests.support.missions import first_failure, simple
from workers.adapters.task_context import AttemptContext


def raising(error):
    def method(*_):
        raise error

    return method


def reports(memory, status):
    return [event["report"] for event in memory.client.events(status.id) if event["type"] == TaskReported.type]


def test_an_unexpected_exception_in_a_kind_fails_the_attempt_with_its_last_line(memory, monkeypatch):
    monkeypatch.setattr(Shell, "run", raising(KeyError("colour")))
    status = memory.run(simple())
    assert status.outcome == "task_failed"
    assert "KeyError: 'colour'" in first_failure(status)[2]
    (report,) = reports(memory, status)
    assert report["error"] == "KeyError: 'colour'"
    assert report["statement"].startswith("Traceback")


def test_an_outage_of_the_ledger_is_not_the_tasks_failure(memory, monkeypatch):
    monkeypatch.setattr(Shell, "run", raising(Unavailable("can't reach Postgres")))
    with pytest.raises(Unavailable):
        memory.run(simple())


def test_a_full_disk_does_not_lose_what_the_work_reported(memory, monkeypatch):
    def run(self, context):
        context.write_output("out.txt", b"ok")
        return Report(receipt="POST sent")

    monkeypatch.setattr(Shell, "run", run)
    monkeypatch.setattr(AttemptContext, "spare_path", raising(OSError(errno.ENOSPC, "No space left on device")))
    (report,) = reports(memory, memory.run(simple()))
    assert "No space left" in report["error"]
    assert report["receipt"] == "POST sent"
