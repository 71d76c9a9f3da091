"""A host's fault costs no attempt, and repeats no side effect without asking."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from mission.domain.outages import HostFault
from mission.domain.task_kinds.shell import Shell
from mission.rules.lifecycle import attempt_commands
from tests.support.missions import simple
from tests.support.small_disk import small_disk
from workers.scratch import Scratch


def fail_first(monkeypatch, times, fault):
    faults, run = [fault] * times, Shell.run

    def run_unless_faulty(self, context):
        if faults:
            raise faults.pop()
        return run(self, context)

    monkeypatch.setattr(Shell, "run", run_unless_faulty)


def test_it_is_waited_out_with_growing_pauses_and_counts_against_nothing(memory, monkeypatch):
    fail_first(monkeypatch, 12, HostFault("the disk is gone"))
    status = memory.run(simple(attempts=1, top={"budget": {"attempts": 1}}))
    assert (status.outcome, status.tasks["work"].attempts) == ("verified", 1)
    deferred = memory.events(status.id, "deferred")
    assert [event["outage"]["reason"] for event in deferred] == ["the disk is gone"] * 12
    first, *_, last = (each.at for each in memory.missions[status.id].history if each.type == "mission/deferred")
    assert (last - first).total_seconds() > 60


def test_the_status_stops_showing_it_at_the_next_verdict(memory, monkeypatch):
    fail_first(monkeypatch, 1, HostFault("the disk is gone"))
    mission = simple()
    mission["tasks"]["later"] = {"run": "true", "needs": ["work"], "checks": [{"run": "true"}], "approval": True}
    status = memory.run(mission)
    assert (status.status, status.tasks["work"].status, status.outage) == ("blocked", "done", None)


@pytest.mark.parametrize(
    "before_work, idempotent, asks_again", [(True, False, False), (False, True, False), (False, False, True)]
)
def test_work_with_side_effects_that_may_have_run_waits(memory, monkeypatch, before_work, idempotent, asks_again):
    fail_first(monkeypatch, 1, HostFault("it was killed", before_work))
    mission_id = memory.run(simple(authority="modify", idempotent=idempotent, top={"authority": "modify"})).id
    memory.client.approve(mission_id, "work")
    assert (memory.wait(mission_id).status == "blocked") == asks_again
    if asks_again:
        memory.client.approve(mission_id, "work")
    status = memory.wait(mission_id)
    assert (status.outcome, status.tasks["work"].attempts) == ("verified", 1)


def test_a_disk_that_is_full_only_while_a_verifier_writes_fails_no_check(memory, tmp_path):
    roles = memory.client.roles
    with small_disk(tmp_path / "disk") as disk:
        fills = [disk.fill]

        def read_while_full(blob):
            if fills:
                fills.pop()(0)
            try:
                yield from roles.store.read(blob)
            finally:
                disk.free()

        scratch = Scratch(disk.path / "scratch", SimpleNamespace(read=read_while_full))
        roles.verifier_context = replace(roles.verifier_context, scratch=scratch)
        status = memory.run(simple("echo ok > out.txt; head -c 1M /dev/zero >> out.txt", attempts=1))
    assert (status.outcome, len(memory.events(status.id, "deferred"))) == ("verified", 1)


def test_a_verifier_that_hands_a_report_back_is_not_counted_as_dead(memory):
    mission, roles = memory.missions[memory.submit(simple())], memory.client.roles
    roles.dispatch(mission)
    (attempt,) = mission.live_attempts()
    roles.work(mission, attempt.token)
    epoch = mission.take_report(attempt.token)
    with mission.change() as state:
        attempt_commands.requeue(state, attempt.token, epoch)
    for _ in range(attempt_commands.MOST_VERIFIERS - 1):
        mission.take_report(attempt.token)
    assert memory.wait(mission.id).outcome == "verified"
    assert memory.client.status(mission.id).tasks["work"].attempts == 1
