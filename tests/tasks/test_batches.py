"""Short tasks travel together. One that turns slow, fails or kills its process costs its neighbours nothing."""

import time
from collections import Counter

import pytest

from tests.support.missions import simple
from tests.support.waiting import eventually

QUICK = {"uses": "write", "checks": [{"plugin": "returns"}]}
NAMES = [f"t{n}" for n in range(40)]


def fan(calls, **odd):
    """A chain that shows the tasks to be short, and then forty at once, with the odd ones in their middle."""
    tasks = {f"lead{n}": QUICK | {"needs": [f"lead{n - 1}"] * bool(n)} for n in range(8)}
    wide = {name: QUICK | {"with": {"calls": str(calls), "as": name}} for name in NAMES}
    tasks |= {name: task | odd.get(name, {}) | {"needs": ["lead7"]} for name, task in wide.items()}
    tasks["work"] = {"uses": "write", "with": {"file": "out.txt"}, "needs": NAMES, "outputs": ["out.txt"]}
    return simple(top={"tasks": tasks, "authority": "deploy"})


def batch_of(project, mission_id, name):
    claims = project.events(mission_id, "task-claimed")
    batch = next(claim.get("batch") for claim in claims if claim["task"] == name)
    return [claim["task"] for claim in claims if batch and claim.get("batch") == batch]


def neighbours_done(project, mission_id):
    tasks = project.client.status(mission_id).tasks
    return all(tasks[name].status == "done" for name in NAMES if name != "t3")


def require_unharmed(project, mission_id):
    """Each neighbour has one start, one verdict and no loss on record, and did share a batch with the odd one."""
    assert len(batch_of(project, mission_id, "t3")) > 1
    for kind, count in (("task-started", 1), ("task-verified", 1), ("task-lost", 0)):
        counts = Counter(event["task"] for event in project.events(mission_id, kind))
        assert {counts[name] for name in NAMES if name != "t3"} == {count}
    assert {
        task.attempts
        for name, task in project.client.status(mission_id).tasks.items()
        if name in NAMES and name != "t3"
    } == {1}
    project.cli("audit", mission_id)


@pytest.mark.parametrize("where", ["work", "check"])
def test_a_task_that_turns_slow_holds_up_no_other_in_its_batch(project, tmp_path, where):
    gate = {"gate": str(tmp_path / "gate"), "calls": str(tmp_path / "calls"), "as": "t3"}
    slow = {"with": gate} if where == "work" else {"with": {}, "checks": [{"plugin": "returns", "with": gate}]}
    mission_id = project.submit(fan(tmp_path / "calls", t3=slow))
    eventually(lambda: neighbours_done(project, mission_id))
    project.wait_for_task(mission_id, "running" if where == "work" else "reported", "t3")
    (tmp_path / "gate").touch()
    assert project.wait(mission_id).outcome == "verified"
    assert sorted((tmp_path / "calls").read_text().split()) == sorted(NAMES)
    require_unharmed(project, mission_id)


def test_a_task_that_fails_fails_no_other_in_its_batch(project, tmp_path):
    status = project.run(fan(tmp_path / "calls", t3={"uses": "write", "with": {"file": "no/such/folder"}}))
    assert (status.outcome, status.tasks["t3"].status) == ("task_failed", "failed")
    assert sorted((tmp_path / "calls").read_text().split()) == sorted(set(NAMES) - {"t3"})
    require_unharmed(project, status.id)


@pytest.mark.parametrize("killer", [{"with": {"kills": True}}, {"checks": [{"plugin": "die"}]}], ids=["work", "check"])
def test_a_task_that_kills_its_process_costs_no_other_an_attempt(project, tmp_path, killer):
    mission_id = project.submit(fan(tmp_path / "calls", t3=killer))
    eventually(lambda: neighbours_done(project, mission_id))
    project.client.cancel(mission_id)
    assert max(Counter((tmp_path / "calls").read_text().split()).values()) <= 2
    require_unharmed(project, mission_id)


def test_what_has_an_effect_goes_alone_and_is_on_record_before_it_starts(project, tmp_path):
    status = project.run(fan(tmp_path / "calls", t3={"authority": "create"}, t4={"uses": "create"}))
    assert status.outcome == "verified"
    assert batch_of(project, status.id, "t3") == batch_of(project, status.id, "t4") == []


def test_a_plugin_finds_nothing_of_the_last_one_in_its_folder(project):
    litter = {"uses": "litter", "checks": {"plugin": "litter"}}
    tasks = {f"t{n}": litter | {"with": {"leave": ["", "file", "beside", "mode"][n % 4]}} for n in range(40)}
    mission = simple()
    assert project.run(mission | {"tasks": mission["tasks"] | tasks}).outcome == "verified"


def test_a_priority_is_seen_behind_more_missions_than_a_round_looks_at(fleet, tmp_path):
    def noting(label, **more):
        return simple(
            uses="write", **{"with": {"calls": str(tmp_path / "calls"), "as": label, "file": "out.txt"}}, **more
        )

    fleet.wait_until_registered(fleet.launch("verifier"), fleet.launch("worker", "--concurrency", 1))
    # It leaves its policy behind and no ticks, so only the rounds that look at a few missions run.
    fleet.start("scheduler").kill()
    gate = {"with": {"gate": str(tmp_path / "gate"), "file": "out.txt"}}
    # The slot and its queue are filled one at a time, as a late round would put many missions in one batch.
    ids = []
    for mission in (simple(uses="write", **gate), noting("plain")):
        ids.append(fleet.submit(mission))
        eventually(lambda: fleet.events(ids[-1], "task-claimed"))
    ids += [*(fleet.submit(noting("plain")) for _ in range(20)), fleet.submit(noting("urgent", priority=1))]
    (tmp_path / "gate").touch()
    assert {fleet.wait(each).outcome for each in ids} == {"verified"}
    assert (tmp_path / "calls").read_text().split()[:2] == ["plain", "urgent"]


def reported(fleet):
    return fleet.sql("SELECT count(*) FROM mission.attempts WHERE status = 'reported'")[0][0]


def test_a_mission_runs_only_so_far_ahead_of_its_verdicts(fleet):
    fleet.wait_until_registered(fleet.launch("scheduler"), fleet.launch("worker", "--concurrency", 1))
    mission = simple()
    mission_id = fleet.submit(mission | {"tasks": mission["tasks"] | {f"t{n}": QUICK for n in range(200)}})
    # As if its tasks were known to be short.
    fleet.sql("UPDATE mission.missions SET batch_size = 16")
    eventually(lambda: reported(fleet) >= 128)
    time.sleep(3)
    assert reported(fleet) < 128 + 16
    fleet.start("verifier")
    assert fleet.wait(mission_id).outcome == "verified"


def small(calls, name, work=None, check=None):
    noted = {"calls": str(calls), "as": name, "file": "out.txt"}
    return simple(uses="write", checks=[check or {"plugin": "returns"}], **{"with": noted | (work or {})})


def require_apart(fleet, ids):
    """Each ended as if it had travelled alone."""
    for each in ids:
        assert fleet.wait(each).outcome == "verified"
        assert [len(fleet.events(each, kind)) for kind in ("task-started", "task-verified", "task-lost")] == [1, 1, 0]


@pytest.mark.parametrize("odd", ["slow", "failing", "deadly"])
def test_missions_share_a_batch_and_none_pays_for_another(fleet, tmp_path, odd):
    oddity = {"slow": {"gate": str(tmp_path / "gate")}, "failing": {"file": "no/such"}, "deadly": {"kills": True}}[odd]
    ids = [fleet.submit(small(tmp_path / "calls", f"m{n}", oddity if n == 2 else None)) for n in range(9)]
    # As if their tasks were known to be short. With no policy yet, they all wait for the same round.
    fleet.sql("UPDATE mission.missions SET batch_size = 16")
    fleet.wait_until_registered(fleet.launch("verifier"), fleet.launch("worker", "--concurrency", 2))
    fleet.start("scheduler")
    odd_one = ids.pop(2)
    require_apart(fleet, ids)
    batch = fleet.events(odd_one, "task-claimed")[0]["batch"]
    assert any(fleet.events(each, "task-claimed")[0].get("batch") == batch for each in ids)
    (tmp_path / "gate").touch()
    if odd != "deadly":
        assert fleet.wait(odd_one).outcome == {"slow": "verified", "failing": "task_failed"}[odd]


@pytest.mark.parametrize("odd", ["slow", "failing", "deadly"])
def test_reports_that_gather_are_judged_together_and_none_pays_for_another(fleet, tmp_path, odd):
    oddity = {"slow": {"gate": str(tmp_path / "gate")}, "failing": {"value": False}}
    check = {"plugin": "returns", "with": oddity[odd]} if odd in oddity else {"plugin": "die"}
    fleet.wait_until_registered(fleet.launch("scheduler"), fleet.launch("worker"))
    ids = [fleet.submit(small(tmp_path / "calls", f"m{n}", check=check if n == 2 else None)) for n in range(6)]
    for each in ids:
        fleet.wait_for_task(each, "reported")
    # Workers that look at the same moment may each find the queue empty.
    assert 0 < fleet.redis_client.llen("verify") < len(ids)
    fleet.start("verifier")
    odd_one = ids.pop(2)
    require_apart(fleet, ids)
    (tmp_path / "gate").touch()
    assert (fleet.wait(odd_one).outcome == "verified") == (odd == "slow")
    fleet.cli("audit", ids[-1])
    assert sorted((tmp_path / "calls").read_text().split()) == [f"m{n}" for n in range(6)]


def test_a_small_missions_report_is_not_queued_behind_a_large_ones(fleet, tmp_path):
    def noting(label):
        return {"plugin": "returns", "with": {"calls": str(tmp_path / "checked"), "as": label}}

    fleet.wait_until_registered(fleet.launch("scheduler"), fleet.launch("worker"))
    mission = simple()
    wide = {f"t{n}": QUICK | {"checks": [noting("large")]} for n in range(150)}
    large = fleet.submit(mission | {"tasks": mission["tasks"] | wide})
    eventually(lambda: reported(fleet) == 151)
    late = fleet.submit(small(tmp_path / "calls", "small", check=noting("small")))
    fleet.wait_for_task(late, "reported")
    fleet.start("verifier", "--concurrency", 1)
    assert fleet.wait(late).outcome == fleet.wait(large).outcome == "verified"
    assert (tmp_path / "checked").read_text().split().index("small") < 64


def test_a_report_that_cannot_be_read_stops_no_other(fleet, tmp_path):
    fleet.wait_until_registered(fleet.launch("scheduler"), fleet.launch("worker"))
    ids = [fleet.submit(small(tmp_path / "calls", f"m{n}")) for n in range(3)]
    for each in ids:
        fleet.wait_for_task(each, "reported")
    fleet.sql("""UPDATE mission.attempts SET report = '{"unknown": 1}' WHERE mission_id = %s""", ids.pop(0))
    fleet.start("verifier")
    require_apart(fleet, ids)
    assert any(all(f'"mission": "{each}"' in role.log.read_text() for each in ids) for role in fleet.roles)


def test_only_one_task_of_a_new_mission_is_guessed_to_be_short(fleet, tmp_path):
    def wide(count):
        mission = small(tmp_path / "calls", "any")
        return fleet.submit(mission | {"tasks": mission["tasks"] | {f"t{n}": QUICK for n in range(count)}})

    known = wide(200)
    fleet.sql("UPDATE mission.missions SET batch_size = 16")
    # Its turn comes after the other's, and only when no slot is left.
    fleet.sql("UPDATE mission.tasks SET priority = 1")
    fleet.sql("UPDATE mission.missions SET ranked = true")
    new = wide(10)
    fleet.wait_until_registered(fleet.launch("verifier"), fleet.launch("worker", "--concurrency", 3))
    fleet.start("scheduler")
    assert fleet.wait(known).outcome == fleet.wait(new).outcome == "verified"
    first_round = "SELECT count(*) FROM mission.attempts WHERE mission_id = %s GROUP BY claimed_at ORDER BY claimed_at"
    assert fleet.sql(first_round, new)[0] == (1,)
