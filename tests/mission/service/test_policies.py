"""A submitter's policy, on roles that have a laxer one."""

import json
from dataclasses import replace

from mission.domain.fleet import Policy
from mission.rules.lifecycle import operator_commands
from tests.support.missions import simple
from tests.support.waiting import eventually


def test_a_busy_stack_with_a_laxer_policy_keeps_the_submitters(isolated):
    isolated.write(
        {"strict.toml": '[policy]\napproval_from = "analyze"', "lax.toml": '[policy]\napproval_from = "never"'}
    )
    isolated.file(simple("sleep 600"))
    busy = isolated.cli("submit", "mission.yaml", MISSION_CONFIG="lax.toml").stdout.strip()
    isolated.file(simple())
    held = json.loads(isolated.cli("run", "mission.yaml", "--json", code=3, MISSION_CONFIG="strict.toml").stdout)
    assert [each["missing"] for each in held["blockers"]] == ["approval"]
    # A shell with no file has the default policy, which is stricter than this stack's too.
    isolated.file(simple(authority="modify", top={"authority": "modify"}))
    assert "mission approve" in isolated.cli("run", "mission.yaml", code=3).stdout
    assert "stricter" in isolated.cli("retry", busy, code=2, MISSION_CONFIG="strict.toml").stderr
    isolated.cli("approve", held["id"], "work")
    isolated.cli("wait", held["id"])
    isolated.cli("audit", held["id"])
    isolated.cli("cancel", busy)


def test_a_fleets_client_binds_its_missions_and_schedules_even_before_any_role_has_started(fleet):
    fleet.write({"low.toml": '[policy]\nauthority = "observe"'})
    fleet.env["MISSION_CONFIG"] = str(fleet.folder / "low.toml")
    submitted = fleet.submit(simple(), key="once")
    fleet.cli("schedule", "add", "yearly", "mission.yaml", "--cron", "0 0 1 1 *")
    del fleet.env["MISSION_CONFIG"]
    fleet.start_all()
    fleet.sql("UPDATE mission.schedules SET next_at = now()")
    ((scheduled,),) = eventually(lambda: fleet.sql("SELECT id FROM mission.missions WHERE schedule = 'yearly'"))
    for each in (submitted, scheduled):
        (blocker,) = fleet.wait(each).blockers
        assert (blocker.missing, blocker.detail) == ("authority", "the submitter's policy allows `observe` at most")
    assert fleet.cli("submit", "mission.yaml", "--key", "once").stdout.strip() == submitted
    fleet.cli("run", "mission.yaml")


def test_it_makes_plans_wait_and_keeps_setup_offline(memory):
    mission = memory.missions[memory.submit(simple())]
    with mission.change() as state:
        plain = state.request
        state.stored_request = plain.model_copy(update={"policy": Policy(approve_plans=True, setup_network=False)})
        operator_commands.propose(state, state.plan(), 2, "model", "a model", policy_asks=False)
        assert state.mission.planning.proposal.reasons == [operator_commands.POLICY_ASKS]
        worker = replace(memory.roles.worker_context, setup_network=True)
        assert [worker.installs_online(each, True) for each in (plain, state.request)] == [True, False]
        state.stored_request = plain
