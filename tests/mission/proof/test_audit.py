"""What the audit finds in a damaged ledger, a changed bundle or a forged history."""

import hashlib
import json
import random
import zipfile

import pytest
from pydantic import TypeAdapter

from mission.domain.events import StoredEvent
from mission.ledger.connection import Ledger
from mission.proof import ledger_audit
from mission.proof.bundle import audit_bundle
from mission.rules.replay import AuditFailure, replay
from tests.support.missions import graph, simple


def test_the_audit_names_the_first_fault(fleet):
    fleet.start_all()
    for change, words in [
        ("UPDATE mission.events SET body = replace(body, 'false', 'true') WHERE seq = 6", "event 6 .* its hash"),
        ("UPDATE mission.events SET at = at + interval '1 microsecond' WHERE seq = 4", "event 4 .* its hash"),
        ("DELETE FROM mission.events WHERE seq = 3", "event 3 is missing"),
        ("DELETE FROM mission.events WHERE seq = 7", "the missions table has status = failed"),
        ("UPDATE mission.tasks SET attempts = 7", "the tasks table has attempts = 7"),
        ("UPDATE mission.attempts SET evidence = '[]'", "the attempts table has evidence"),
        ("UPDATE mission.requests SET request = replace(request::text, '\"ok', '\"no')::json", "the requests table"),
        ("UPDATE mission.steps SET step = replace(step::text, 'echo', 'true')::json", "the steps table"),
        ("UPDATE mission.chunks SET data = 'ok'", "artifact .* does not match its hash"),
    ]:
        mission_id = fleet.run(simple("echo no > out.txt")).id
        ledger_audit.audit_ledger(Ledger(fleet.url()), mission_id)
        assert fleet.sql(change)
        with pytest.raises(AuditFailure, match=words):
            ledger_audit.audit_ledger(Ledger(fleet.url()), mission_id)
    assert "does not match" in fleet.cli("audit", mission_id, code=1).stderr
    fleet.cli("export", mission_id, "--out", "bundle", code=1)


def test_nothing_is_verified_or_handed_out_on_damaged_bytes(fleet):
    fleet.start_all()
    done, waiting = fleet.run(simple()), fleet.run(simple(checks=[{"confirm": "Good?"}]))
    fleet.sql("UPDATE mission.chunks SET data = 'no!'")
    fleet.cli("result", done.id, "--out", "got", code=1)
    assert list((fleet.folder / "got").iterdir()) == []
    fleet.client.approve(waiting.id, "work")
    assert fleet.wait(waiting.id).outcome == "objective_failed"


def test_a_bundle_proves_a_mission_with_no_server(project, tmp_path):
    status = project.run(
        graph({"a": {"run": "cp in a"}, "b": {"run": "cp a b", "needs": ["a"]}}, {"inputs": "in"}), {"in": "1"}
    )
    head = project.cli("export", status.id, "--out", "proof.zip").stdout.split()[-1]
    assert project.cli("audit", status.id, "--head", head).stdout.split()[-1] == head
    offline = {"MISSION_HOME": str(tmp_path / "unused")}
    assert head in project.cli("audit", "--bundle", "proof.zip", "--head", head, **offline).stdout
    project.cli("audit", "--bundle", "proof.zip", "--head", "0" * 64, code=1, **offline)
    assert not (tmp_path / "unused").exists()

    whole = (project.folder / "proof.zip").read_bytes()
    for position in [
        *range(60),
        *range(len(whole) - 200, len(whole)),
        *random.Random(1).sample(range(len(whole)), 200),
    ]:
        project.write({"changed.zip": whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :]})
        with pytest.raises(AuditFailure):
            audit_bundle(project.folder / "changed.zip", None)

    why = project.cli("why", status.id, "b").stdout
    assert all(
        words in why
        for words in ("task b", "task a", "worker-", f"input in  sha256:{hashlib.sha256(b'1').hexdigest()}")
    )


def test_a_forged_verdict_with_a_mended_chain_breaks_a_rule(project):
    status = project.run(simple("echo no > out.txt"))
    project.cli("export", status.id, "--out", "proof.zip")
    forged, head = [], ""
    for line in zipfile.ZipFile(project.folder / "proof.zip").read("events.jsonl").splitlines():
        entry = TypeAdapter(StoredEvent).validate_python(json.loads(line))
        entry = entry._replace(body=entry.body.replace('"passed":false', '"passed":true'))
        head = entry.chain_hash(status.id, head)
        forged.append(entry._replace(hash=head))
    with pytest.raises(AuditFailure, match=r"event 6 .* the verdict does not follow its evidence"):
        replay(status.id, forged)
