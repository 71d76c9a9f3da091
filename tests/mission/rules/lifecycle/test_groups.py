"""A task with `each` gets its members while the mission runs."""

import json

import pytest

from mission import Refused
from mission.domain import events as e
from mission.domain.fleet import Policy
from mission.intake.submission import Intake
from mission.rules.lifecycle import operator_commands, scheduler_commands
from mission.rules.lifecycle.journal import record
from mission.rules.replay import replay
from tests.support.inline_roles import POOL
from tests.support.missions import fan_out, first_failure, simple
from tests.support.repositories import change, change_with_tests, init_repository, with_suite

UNLESS_BAD = 'test "$MISSION_ITEM" != bad; echo "$MISSION_ITEM" > "out/$MISSION_ITEM"'
LISTED = {"list": {"run": 'echo \'["a", "b"]\' > items.json', "outputs": ["items.json"]}}


def states(status):
    return {name: task.status for name, task in status.tasks.items()}


def ran(memory, mission_id):
    return [event["task"] for event in memory.events(mission_id, "task-started")]


def propose(memory, mission_id, source):
    with memory.missions[mission_id].change() as state, Intake(memory.client.home).read(memory.file(source)) as given:
        operator_commands.propose(state, given.plan, state.mission.revision + 1, "mcp", "client", policy_asks=False)
    return state.mission.planning.proposal.reasons if state.mission.planning.proposal else []


@pytest.mark.parametrize(
    ("each", "printed"),
    [
        (["a b", 7], {"work.a-b": "0 a b -", "work.7": "1 7 -"}),
        (
            {"matrix": {"n": [1, 2], "m": "x"}},
            {"work.x-1": '0 {"m": "x", "n": 1} 1', "work.x-2": '1 {"m": "x", "n": 2} 2'},
        ),
        ({"files": "*.csv"}, {"work.rows.csv": "0 rows.csv -"}),
        ({"from": "rows.csv"}, {"work.k": '0 {"id": "k", "n": "$(x)"} $(x)'}),
    ],
)
def test_each_member_gets_its_item_as_text(memory, each, printed):
    run = 'echo "$MISSION_INDEX $MISSION_ITEM ${MISSION_ITEM_N:--}" > out/$MISSION_INDEX'
    source = fan_out(each, run, outputs="out/{{ index }}", top={"inputs": "rows.csv"})
    status = memory.run(source, {"rows.csv": "id;n\r\nk;$(x)\r\n"})
    assert states(status) == dict.fromkeys(["work", *printed], "done")
    assert [memory.output(status.id, f"out/{n}").strip() for n in range(len(printed))] == list(printed.values())


def test_a_graph_grows_from_an_output_and_a_need_of_the_group_gets_every_member(memory):
    source = simple("cat out/* > out.txt", [{"matches": "a\nb"}], needs="each")
    source["tasks"] |= LISTED | {"each": fan_out({"from": "items.json"}, needs="list")["tasks"]["work"]}
    status = memory.run(source)
    assert (status.outcome, status.revision) == ("verified", 1)
    assert ran(memory, status.id) == ["list", "each.a", "each.b", "work"]


def test_a_member_can_take_only_its_own_of_the_outputs_that_are_the_items(memory):
    keys = {"needs": "split", "inputs": "{{ item }}", "outputs": "out/{{ item.stem }}"}
    source = fan_out({"files": "parts/*.csv"}, "echo parts/* > out/$MISSION_ITEM_STEM", **keys)
    source["tasks"]["split"] = {"run": "mkdir parts; touch parts/{a.csv,b.csv,header}", "outputs": "parts/"}
    assert memory.output(memory.run(source).id, "out/b") == "parts/b.csv parts/header\n"


def test_a_member_of_another_group_waits_for_its_own_item_alone_and_is_skipped_if_that_fails(memory):
    source = simple('cat next/* "$MISSION_FAILED" > out.txt', [{"run": 'grep bad "$MISSION_FAILED"'}], needs="next")
    source["tasks"]["first"] = fan_out(["a", "bad", "c"], UNLESS_BAD, tolerate=1, approval=True)["tasks"]["work"]
    source["tasks"]["next"] = {
        "each": {"of": "first"},
        "run": "ls out > next/$MISSION_ITEM",
        "outputs": "next/{{ item }}",
    }
    mission_id = memory.run(source).id
    memory.client.approve(mission_id, "first.c")
    assert (
        states(memory.wait(mission_id)).items() >= {"first": "running", "next.a": "pending", "next.c": "done"}.items()
    )
    memory.client.approve(mission_id, "first")
    status = memory.wait(mission_id)
    assert (status.outcome, status.tolerated, status.tasks["next.bad"].status) == ("verified", 1, "skipped")
    *outputs, failure = memory.output(mission_id).splitlines()
    assert outputs == ["a", "c"]
    reason = "exited with code 1 `out/bad` is missing"
    assert json.loads(failure) == {"group": "first", "task": "first.bad", "index": 1, "item": "bad", "reason": reason}


def test_too_many_failures_fail_the_group_and_a_replan_repeats_only_those(memory):
    status = memory.run(fan_out(["a", "bad", "c"], UNLESS_BAD, tolerate="33%"))
    assert (status.outcome, status.tolerated) == ("task_failed", 0)
    assert status.reason == "`work` may lose none of its members, and 1 of 3 failed"
    assert memory.output(status.id, "out/c", "work") == "c\n"
    memory.client.replan(status.id, memory.file(fan_out(["a", "bad", "c"], UNLESS_BAD, tolerate="34%")))
    assert memory.wait(status.id).reason == "1 tolerated (1 of 3 failed in `work`)"
    assert ran(memory, status.id) == ["work.a", "work.bad", "work.c", "work.bad"]


def test_a_deliverables_checks_judge_the_whole_group_and_redo_takes_a_member_or_all(memory):
    status = memory.run(fan_out(["a", "b"], checks=[{"contains": "{{ item }}"}], wanted=[{"run": "test -e out/c"}]))
    assert (status.outcome, states(status)) == (
        "objective_failed",
        {"work": "failed", "work.a": "done", "work.b": "done"},
    )
    for redo in ([], ["work.b"], ["work"]):
        memory.client.retry(status.id, redo)
        assert memory.wait(status.id).outcome == "objective_failed"
    assert ran(memory, status.id) == ["work.a", "work.b", "work.b", "work.a", "work.b"]


def test_members_run_again_after_a_need_has_had_its_effect_again(memory):
    source = fan_out(["a"], needs="first", wanted=[{"run": "false"}], top={"authority": "create"})
    source["tasks"]["first"] = {"run": "touch made", "outputs": "made", "authority": "create"}
    status = memory.run(source)
    memory.client.retry(status.id, ["first"])
    assert ran(memory, memory.wait(status.id).id) == ["first", "work.a", "first", "work.a"]


def test_a_hidden_check_of_a_member_is_not_told_downstream(memory):
    source = simple('cp "$MISSION_FAILED" out.txt', [{"contains": "a hidden check failed"}], needs="first")
    checks = [{"contains": "swordfish", "hidden": True}]
    source["tasks"]["first"] = fan_out(["a"], tolerate=1, checks=checks)["tasks"]["work"]
    assert "swordfish" not in memory.output(memory.run(source).id)


@pytest.mark.parametrize(
    ("items", "keys", "told"),
    [
        ('["../x"]', {}, "the item `../x`, at index 0, leaves the folder of `out/{{ item }}`"),
        ('["/etc/x"]', {}, "leaves the folder"),
        ('["."]', {}, "gives no name"),
        ('["a", "a/b"]', {}, "`out/a/b` overlaps the output `out/a` of `work.a`"),
        (
            '["items.json"]',
            {"outputs": ["out/{{ index }}", "{{ item }}"]},
            "overlaps the output `items.json` of `list`",
        ),
        ('["key"]', {"outputs": ["out/{{ index }}", "{{ item }}"]}, "overlaps the fixture `key`"),
        ('["key"]', {"checks": {"contains": "x", "file": "{{ item }}"}}, "would read the fixture `key`"),
        ('["key"]', {"inputs": "{{ item }}"}, "`key` is not among the mission's inputs"),
        ('["a\\u0000"]', {}, "holds a NUL"),
        ('[{"a": 1}]', {"outputs": "out/{{ item.b }}"}, "has no key `b`"),
        (
            '[".."]',
            {"outputs": "out/{{ index }}", "checks": {"http": "http://a.invalid/{{ item }}/b"}},
            "leaves the path",
        ),
        ("[1,", {}, "line 2 is not JSON"),
        ("[]", {"delivers": "result"}, "it has `delivers` and no items"),
    ],
)
def test_a_workers_item_that_is_not_admitted_fails_the_group_before_any_member_runs(memory, items, keys, told):
    source = fan_out({"from": "items.json"}, needs="list", top={"fixtures": "key"}, **keys)
    source["tasks"]["list"] = {"run": 'echo "$ITEMS" > items.json', "env": {"ITEMS": items}, "outputs": "items.json"}
    status = memory.run(source, {"key": "swordfish"})
    assert (status.outcome, states(status)) == ("task_failed", {"work": "failed", "list": "done"})
    assert told in status.reason and told in status.groups["work"].problem


def test_a_members_claim_and_verdict_read_no_other_member(memory, monkeypatch):
    mission = memory.missions[memory.submit(fan_out(list(range(50)), tolerate=1))]
    read, load = set(), mission.tasks
    monkeypatch.setattr(mission, "tasks", lambda names: read.update(each.id for each in load(names)) or load(names))
    with mission.change() as state:
        scheduler_commands.claim(state, "work.7", state.task("work.7").demand, POOL, "analyze", Policy())
    (attempt,) = mission.live_attempts()
    memory.roles.work(mission, attempt.token)
    memory.roles.verify(mission, attempt.token)
    assert (mission.row.groups["work"].done, read) == (1, {"work", "work.7"})


def test_an_empty_group_is_done_but_makes_a_deliverable_only_if_that_may_be_empty(memory):
    status = memory.run(fan_out([]))
    assert status.outcome == "task_failed" and "`out/` is empty; if it may be" in first_failure(status)[2]
    source = fan_out([])
    source["deliverables"]["result"]["allow_empty"] = True
    assert memory.run(source).outcome == "verified"
    source = simple(needs="none")
    source["tasks"]["none"] = fan_out([])["tasks"]["work"]
    assert memory.run(source).outcome == "verified"


def test_an_item_is_encoded_in_a_url_and_a_persons_list_names_its_hosts(memory, service):
    service.routes |= {"/a%2Fb%3Fc": "one"}
    source = fan_out([{"site": service.url, "page": "a/b?c"}], None, outputs="out/{{ index }}")
    source["tasks"]["work"]["fetch"] = "{{ item.site }}/{{ item.page }}"
    assert memory.output(memory.run(source).id, "out/0") == "one"


def test_the_first_member_that_passes_the_deliverables_checks_is_kept_and_the_rest_are_stopped(memory):
    source = simple('echo "$MISSION_ITEM" > out.txt', each=["no", "ok 1", "ok 2"], keep="first")
    status = memory.run(source | {"checks": [{"run": "false"}]})
    assert states(status) == {"work": "done", "work.no": "failed", "work.ok-1": "done", "work.ok-2": "cancelled"}
    assert (status.tolerated, status.deliverables["result"].checks[0].result) == (0, "passed")
    assert memory.output(status.id, task="work") == "ok 1\n"
    before = ran(memory, status.id)
    assert memory.client.retry(status.id)["work"] == "kept"
    assert ran(memory, memory.wait(status.id).id) == before

    lost = memory.run(simple("echo no > out.txt", each=[1, 2], keep="first"))
    assert (lost.outcome, lost.deliverables["result"].checks[0].result) == ("objective_failed", "failed")


def test_competitors_get_no_more_guesses_at_a_hidden_check_than_the_budget_allows(memory):
    checks, top = [{"contains": "3", "hidden": True}], {"budget": {"hidden": 2}}
    status = memory.run(simple('echo "$MISSION_ITEM" > out.txt', checks, top, each=[1, 2, 3], keep="first"))
    assert (status.outcome, status.groups["work"].summary) == ("budget_exhausted", "0 of 3 done, 2 failed, 1 stopped")


def test_a_competing_change_has_to_mend_what_must_pass(memory):
    init_repository(memory)
    run = 'sed -i "s/a - b/$MISSION_ITEM/" src/calc.py'
    status = memory.run(change_with_tests(run, each=["b - a", "a + b"], keep="first"))
    assert (status.outcome, status.groups["work"].summary) == ("verified", "1 of 2 done, 1 failed")
    assert "+    return a + b" in memory.diff(status.id)


def test_a_competing_change_that_proves_nothing_loses_to_one_that_brings_a_test(memory):
    init_repository(memory)
    run = 'echo "X = 1" >> src/calc.py; echo "$MISSION_ITEM" > tests/test_new.py'
    source = with_suite(run, prove="new-tests")
    source["tasks"]["work"] |= {"each": ["#", "def test_x(): from src.calc import X"], "keep": "first"}
    status = memory.run(source)
    assert (status.outcome, status.groups["work"].summary) == ("verified", "1 of 2 done, 1 stopped")
    assert "def test_x" in memory.diff(status.id)


def test_the_patches_of_the_members_that_passed_are_combined_and_a_review_sends_members_back(memory):
    init_repository(memory)
    run = """
        test "$MISSION_ITEM" != bad; test "$MISSION_ITEM" != calc || sed -i "s/a - b/a + b/" src/calc.py
        echo "# $MISSION_ITEM $MISSION_ATTEMPT" >> "src/$MISSION_ITEM.py"
    """
    source = change(run, each=["calc", "[new]", "bad"], edits="src/{{ item }}.py", tolerate=1, attempts=2)
    status = memory.run(source | {"checks": [{"run": "grep 'calc 2' src/calc.py"}]})
    assert (status.outcome, status.tolerated) == ("verified", 1)
    added = [line for line in memory.diff(status.id).splitlines() if line.startswith("+# ")]
    assert added == ["+# [new] 2", "+# calc 2"]


@pytest.mark.parametrize(
    ("before", "after", "told"),
    [
        ({}, {"tolerate": 1}, "`work` would let 1 of its members fail"),
        ({"tolerate": "5%"}, {"tolerate": "6%"}, "would let 6%"),
        ({"tolerate": "5%"}, {"tolerate": 1}, "would let 1"),
        ({"tolerate": 2}, {"tolerate": 1}, None),
        ({"tolerate": 1}, {"each": ["a"]}, "changes the items that its `tolerate` applies to"),
        ({"checks": {"contains": "a"}}, {"each": ["a"]}, "has checks, and changes its `each`"),
        ({}, {"each": ["a"]}, None),
    ],
)
def test_an_untrusted_plan_waits_if_it_lets_more_fail_or_checks_fewer(memory, before, after, told):
    mission_id = memory.submit(fan_out(**{"each": ["a", "b"]} | before))
    reasons = propose(memory, mission_id, fan_out(**{"each": ["a", "b"]} | before | after))
    assert told in reasons[0] if told else reasons == []


def test_a_models_first_plan_waits_too_if_it_tolerates_failures(memory):
    status = memory.run(fan_out(["a"], tolerate=1, top={"author": "model"}))
    assert (status.revision, status.blockers[0].plan) == (0, True)
    memory.client.approve(status.id, plan=True)
    assert memory.wait(status.id).outcome == "verified"


def test_only_a_group_that_is_due_gets_members_and_only_from_its_own_file(memory):
    source = fan_out({"from": "items.json"}, needs="list")
    mission = memory.missions[memory.submit(source | {"tasks": source["tasks"] | LISTED})]
    for event, told in [
        (e.GroupExpanded(task="work", items=["a"]), "is not a group whose items are due"),
        (e.GroupRefused(task="list", problem="none"), "is not a group whose items are due"),
        (e.GroupJoined(task="work", token="t"), "is pending, not ready"),
        (e.GroupJoined(task="list", token="t"), "is not a group"),
    ]:
        with pytest.raises(Refused, match=told), mission.change() as state:
            record(state, event)
    memory.wait(mission.id)
    index = next(n for n, entry in enumerate(mission.history) if entry.type == e.GroupExpanded.type)
    real = mission.history[index].event()
    for forged, told in [
        ({"source": None}, "not from where the plan says"),
        ({"items": ["../a"]}, "leaves the folder"),
    ]:
        with pytest.raises(Refused, match=told):
            record(replay(mission.id, mission.history[:index])[0], real.model_copy(update=forged))


def test_a_member_may_be_one_of_the_tasks_own_files(memory, caplog):
    work = {"each": {"files": "src/*.sh"}, "files": ["src/*.sh"], "inputs": ["{{ item }}"], "outputs": ["{{ index }}"]}
    work["run"] = 'sh "$MISSION_ITEM" > "$MISSION_INDEX$MISSION_PARAM_YAER"'
    mission = simple(top={"params": {"year": 1}})
    mission["tasks"]["scripts"] = work
    assert memory.run(mission, {"src/a.sh": "echo a"}).outcome == "verified"
    assert "`$MISSION_PARAM_YAER` won't be set; did you mean `MISSION_PARAM_YEAR`?" in caplog.text
