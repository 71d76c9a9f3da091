"""A history is judged by the version of the rules that its mission was created under."""

import json
import zipfile
from dataclasses import replace

import pytest
from pydantic import TypeAdapter

from mission import Invalid
from mission.domain import events as e
from mission.errors import Fault
from mission.proof.bundle import audit_bundle
from mission.rules import batching
from mission.rules.replay import AuditFailure, replay
from mission.rules.versions import RULE_SETS, latest
from tests.support.missions import simple
from tests.support.paths import ROOT

BUNDLES = ROOT / "tests/released/0cd11ea/bundles"
EVERY_BUNDLE = sorted(ROOT.glob("tests/released/**/*.zip"))


def one_attempt_only(draft):
    """A rule that no release has had. The released missions `verified` and `failed` break it."""
    for name, task in draft.tasks.items():
        if task.max_attempts > 1:
            yield Fault(("tasks", name, "attempts"), "a task gets one attempt", "take it out")


@pytest.fixture
def tighten(monkeypatch):
    """A function that registers the next version of the rules, as a later release would, and returns its number."""

    def register():
        rules = latest()
        tighter = replace(rules, version=rules.version + 1, admission=(*rules.admission, one_attempt_only))
        monkeypatch.setitem(RULE_SETS, tighter.version, tighter)
        return tighter.version

    return register


def read_history(name):
    with zipfile.ZipFile(BUNDLES / f"{name}.zip") as bundle:
        lines = bundle.read("events.jsonl").splitlines()
        return json.loads(bundle.read("manifest.json"))["id"], [*map(TypeAdapter(e.StoredEvent).validate_json, lines)]


def replay_forged(mission_id, entries):
    """Renumber the entries and mend their hash chain, so that only a rule can find fault, and replay them."""
    mended, head = [], ""
    for seq, entry in enumerate(entries, 1):
        head = entry._replace(seq=seq).chain_hash(mission_id, head)
        mended.append(entry._replace(seq=seq, hash=head))
    return replay(mission_id, mended)[0]


def with_fields(entry, **fields):
    return entry._replace(body=json.dumps(json.loads(entry.body) | fields))


def under_rules(entries, version):
    return [with_fields(entries[0], rules=version)._replace(version=e.Created.version), *entries[1:]]


def test_a_tightened_rule_refuses_a_new_mission(memory, tighten):
    version = tighten()
    with pytest.raises(Invalid, match="a task gets one attempt"):
        memory.client.submit(ROOT / "tests/released/0cd11ea/missions/verified.yaml")
    failed = memory.run(simple("exit 1"))
    assert memory.events(failed.id, "created")[0]["rules"] == version
    with pytest.raises(Invalid, match="a task gets one attempt"):
        memory.client.replan(failed.id, simple(attempts=2))
    # It has to be audited while its rules are still registered.
    memory.missions.pop(failed.id).audit()


def test_an_older_mission_is_replanned_under_its_own_rules(memory, tighten):
    failed = memory.run(simple("exit 1"))
    tighten()
    memory.client.replan(failed.id, simple(attempts=2))
    assert memory.wait(failed.id).outcome == "verified"


def test_a_released_bundle_that_breaks_a_tightened_rule_still_audits(tighten):
    tighten()
    state = audit_bundle(BUNDLES / "verified.zip", None).state
    assert (state.mission.outcome, state.mission.rules_version) == ("verified", 1)
    with pytest.raises(Invalid, match="a task gets one attempt"):
        latest().admit(state.request, state.plan())


def test_a_history_that_claims_the_tightened_rules_is_held_to_them(tighten):
    version, (mission_id, entries) = tighten(), read_history("verified")
    assert replay_forged(mission_id, under_rules(entries, 1)).mission.outcome == "verified"
    with pytest.raises(AuditFailure, match=r"event 2 .* a task gets one attempt"):
        replay_forged(mission_id, under_rules(entries, version))


@pytest.mark.parametrize("version", [0, -1, 99])
def test_a_history_under_unknown_rules_fails(version):
    mission_id, entries = read_history("verified")
    with pytest.raises(AuditFailure, match=r"event 1 .* the rules of a newer release"):
        replay_forged(mission_id, under_rules(entries, version))


@pytest.mark.parametrize(("version", "told"), [(0, "no release wrote"), (99, "written by a newer release")])
def test_a_payload_of_an_unknown_version_fails(version, told):
    mission_id, (created, *rest) = read_history("verified")
    with pytest.raises(AuditFailure, match=told):
        replay_forged(mission_id, [created._replace(version=version), *rest])


def test_a_forged_verdict_fails_under_old_rules_too(tighten):
    tighten()
    mission_id, entries = read_history("failed")
    forged = [with_fields(entry, passed=True) if entry.type == e.TaskVerified.type else entry for entry in entries]
    with pytest.raises(AuditFailure, match="the verdict does not follow its evidence"):
        replay_forged(mission_id, forged)


def test_a_claim_without_its_approval_fails_under_old_rules_too(tighten):
    tighten()
    mission_id, entries = read_history("batches")
    assert replay_forged(mission_id, entries).task("gate").status == "done"
    forged = [entry for entry in entries if entry.type not in (e.TaskBlocked.type, e.Approved.type)]
    with pytest.raises(AuditFailure, match=r"task-claimed.* `gate` is not approved"):
        replay_forged(mission_id, forged)


def test_a_version_1_created_payload_is_upgraded_on_reading():
    _, (created, *_) = read_history("verified")
    assert (created.version, "rules" in json.loads(created.body)) == (1, False)
    assert (created.event().rules, created.event().request.specification.inputs) == (1, ["notes.txt"])


def test_every_older_payload_has_its_upgrade():
    assert set(e.UPGRADES) == {(name, old) for name, kind in e.TYPES.items() for old in range(1, kind.version)}


@pytest.mark.parametrize(
    "tuning",
    [{"SHORT_SECONDS": 0, "LARGEST_BATCH": 1}, {"SHORT_SECONDS": 100, "BATCH_SECONDS": 100}],
    ids=["no batches", "every task short"],
)
def test_retuning_batches_fails_no_audit(memory, monkeypatch, tuning):
    tuned_before = audit_bundle(BUNDLES / "batches.zip", None).state.mission.batch_size
    stored = memory.missions[memory.run(simple()).id]
    for name, value in tuning.items():
        monkeypatch.setattr(batching, name, value)
    replayed = {path.name: audit_bundle(path, None).state for path in EVERY_BUNDLE}
    assert replayed["batches.zip"].mission.batch_size != tuned_before
    stored.row.batch_size = replay(stored.id, stored.history)[0].mission.batch_size + 1
    stored.audit()
