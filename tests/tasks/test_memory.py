"""What a role holds in memory. The roles' own code runs here, on a real ledger, so that its bytes can be counted."""

import gc
import tracemalloc
from contextlib import closing, contextmanager

import pytest

from mission.domain.plans import Request
from mission.domain.records import EMPTY
from mission.ledger import row_loader, unit_of_work
from mission.ledger.connection import Ledger
from mission.rules.jobs import job_builder
from mission.rules.verification import evaluation
from tests.support.inline_roles import InlineRoles
from tests.support.missions import simple

MB = 2**20


@contextmanager
def counting():
    """Yield a list that ends up with the bytes that the block kept, and the most that it held."""
    found = []
    tracemalloc.start()
    try:
        yield found
        gc.collect()
        found += tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def many_deliverables(count, check, **top):
    files = [f"f{n}" for n in range(count)]
    deliverables = {name: {"file": name, "checks": [check]} for name in files}
    work = {"run": f"for name in {' '.join(files)}; do echo ok > $name; done", "outputs": files}
    return {"objective": "a test", "deliverables": deliverables, "tasks": {"work": work}, **top}


def test_a_task_with_twice_the_deliverables_takes_no_more_than_twice_the_memory(fleet):
    fleet.start_all()
    ids = [fleet.run(many_deliverables(count, {"contains": "ok"})).id for count in (1, 60, 120)]
    peaks = []
    with closing(Ledger(fleet.url())) as ledger:
        for mission_id in ids:
            with counting() as counted, ledger.transaction() as session:
                found = evaluation.delivered(unit_of_work.read_state(session, mission_id))
            assert {each.status for each in found.values()} == {"verified"}
            peaks.append(counted[1])
    assert peaks[2] < min(2.3 * peaks[1], 2 * MB)


def test_the_requests_that_a_connection_keeps_are_bounded_in_bytes(fleet, monkeypatch):
    monkeypatch.setattr(row_loader, "CACHED_REQUEST_BYTES", MB)
    ids = [fleet.submit(simple()) for _ in range(12)]
    with closing(Ledger(fleet.url())) as ledger:
        with ledger.transaction() as session:
            plain = unit_of_work.read_state(session, ids.pop()).request
        large = Request(specification=plain.specification, fixtures={f"f{n}": EMPTY for n in range(500)})
        fleet.sql("UPDATE mission.requests SET request = %s", large.model_dump_json(exclude_defaults=True))
        with counting() as counted:
            for mission_id in ids:
                with ledger.transaction() as session:
                    assert len(unit_of_work.read_state(session, mission_id).request.fixtures) == 500
    assert 0.5 * MB < counted[0] < 1.25 * MB


def test_a_verdicts_checks_share_the_fixtures(memory, monkeypatch):
    mission = many_deliverables(200, {"contains": "ok"}, fixtures="given/")
    mission_id = memory.submit(mission, {f"given/{n}": "" for n in range(1000)})
    peaks, build = [], job_builder.verification_or_consultation

    def counted_job(state, attempt):
        with counting() as counted:
            job = build(state, attempt)
        peaks.append(counted[1])
        return job

    monkeypatch.setattr(job_builder, "verification_or_consultation", counted_job)
    assert memory.wait(mission_id).outcome == "verified"
    assert max(peaks) < MB


@pytest.mark.parametrize("check", [{"run": "head -c 3000000 /dev/zero | tr '\\0' x"}, {"contains": "ok"}])
def test_a_check_lets_go_of_its_output_before_the_next_starts(memory, monkeypatch, check):
    peaks, verify = [], InlineRoles.verify

    def counted_verify(*arguments):
        with counting() as counted:
            verify(*arguments)
        peaks.append(counted[1])

    monkeypatch.setattr(InlineRoles, "verify", counted_verify)
    assert memory.run(many_deliverables(10, check)).outcome == "verified"
    assert max(peaks) < 20 * MB
