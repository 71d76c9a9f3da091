"""Which verifier takes a report, and when."""

import json
from contextlib import closing

import pytest

from mission.errors import Invalid
from mission.ledger import leases
from mission.ledger.connection import Ledger
from tests.support.missions import graph, simple
from tests.support.waiting import eventually


def slow(count, gate, requires=(), **task):
    """A mission whose tasks each have a check that waits for the file `gate`."""
    check = {"plugin": "returns", "with": {"gate": str(gate)}, "requires": list(requires)}
    return graph(
        {f"t{n}": {"uses": "write", "with": {"file": f"t{n}"}, "checks": [check], **task} for n in range(count)}
    )


def reports(fleet, mission_id):
    """Count a mission's reports that a verifier has at length, and all that are unjudged."""
    counts = "count(*) FILTER (WHERE lease_until > now() + '10 s'), count(*)"
    return fleet.sql(
        f"SELECT {counts} FROM mission.attempts WHERE status = 'reported' AND mission_id = %s", mission_id
    )[0]


def test_slow_checks_fill_the_slots_and_hold_up_no_other_mission(fleet, tmp_path):
    fleet.env["MISSION_LEASE_SECONDS"] = "30"
    roles = [fleet.launch("scheduler"), fleet.launch("worker"), fleet.launch("verifier", "--concurrency", 2)]
    fleet.wait_until_registered(*roles)
    heavy = fleet.submit(slow(12, tmp_path / "gate", priority=100))
    eventually(lambda: reports(fleet, heavy) == (2, 12))
    for _ in range(2):
        assert fleet.run(simple(checks=[{"run": "sleep 0.3; grep ok out.txt"}])).outcome == "verified"
    assert reports(fleet, heavy) == (2, 12)
    (tmp_path / "gate").touch()
    assert fleet.wait(heavy).outcome == "verified"
    fleet.cli("audit", heavy)


def test_the_line_goes_by_priority_then_by_fewest_under_way_then_by_longest_unserved(fleet, tmp_path):
    fleet.wait_until_registered(fleet.launch("scheduler"), fleet.launch("worker"))
    ids = {}
    for name, count, priority in [("served", 3, 0), ("unserved", 2, 0), ("low", 1, -1), ("high", 2, 5)]:
        ids[name] = fleet.submit(slow(count, tmp_path / "gate", priority=priority))
        eventually(lambda name=name, count=count: reports(fleet, ids[name])[1] == count)
    names = {mission_id: name for name, mission_id in ids.items()}

    def take(ledger, **options):
        with ledger.transaction() as session:
            return [names[state.mission.id] for state, _ in leases.take_reports(session, 60, **options).attempts]

    with closing(Ledger(fleet.url("mission_verifier"))) as ledger:
        assert take(ledger, left=[ids["served"]]) == ["high", "high", "unserved", "unserved", "low"]
        # As if a batch had turned slow, and one mission had just had a verdict.
        fleet.sql("UPDATE mission.attempts SET verifier_epoch = 1, lease_until = NULL")
        fleet.sql("UPDATE mission.missions SET judged_at = now() WHERE id = %s", ids["served"])
        order = ["high", "high", "unserved", "served", "unserved", "served", "served", "low"]
        assert [take(ledger) for _ in range(9)] == [*([name] for name in order), []]


def test_a_check_goes_only_to_a_verifier_that_has_what_it_requires(fleet, tmp_path):
    fleet.env["MISSION_LEASE_SECONDS"] = "30"
    roles = [fleet.launch("scheduler"), fleet.launch("worker"), fleet.launch("verifier", "--capability", "gpu")]
    fleet.wait_until_registered(*roles)
    own = fleet.submit(slow(3, tmp_path / "gate", requires=["gpu", "Big"]))
    whole = fleet.submit(simple(top={"checks": [{"contains": "ok", "requires": "big"}]}))
    blocker = fleet.wait(own).blockers[0]
    assert (blocker.missing, fleet.wait(whole).blockers[0].name) == ("capability", "big")
    assert blocker.remedy.startswith("mission verifier --capability big --capability gpu")

    fleet.write({"big.toml": '[verifier]\ncapabilities = ["big"]\nconcurrency = 1'})
    able = fleet.start("verifier", "--capability", "gpu", MISSION_CONFIG=fleet.folder / "big.toml")
    eventually(lambda: reports(fleet, own) == (1, 3))
    listed = {each["id"]: each for each in json.loads(fleet.cli("workers", "--json").stdout)["members"]}
    assert (listed[able.name]["capabilities"], listed[able.name]["slots"]) == (["big", "gpu"], 1)
    (tmp_path / "gate").touch()
    assert {fleet.wait_for_outcome(each).outcome for each in (own, whole)} == {"verified"}
    judges = "SELECT DISTINCT verifier FROM mission.attempts WHERE (mission_id = %s) = (kind = 'work')"
    assert fleet.sql(judges, own) == [(able.name,)]
    fleet.cli("audit", whole)


@pytest.mark.parametrize("top", [{"challenge": True}, {"checks": [{"contains": "ok", "requires": "gpu"}]}])
def test_no_work_starts_whose_last_verdict_no_verifier_could_give(memory, top):
    mission = simple(checks=[{"contains": "ok", "requires": "gpu"}], top=top)
    mission["tasks"]["first"] = {"run": "echo a > a", "outputs": ["a"]}
    mission["tasks"]["work"]["needs"] = ["first"]
    assert [(each.task, each.name) for each in memory.run(mission).blockers] == [("first", "gpu")]


def test_a_capability_that_no_verifier_could_declare_is_refused(memory):
    with pytest.raises(Invalid, match="requires"):
        memory.run(simple(checks=[{"contains": "ok", "requires": "a gpu"}]))
