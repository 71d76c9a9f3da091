"""`resume: true`: an attempt starts from the last one's patch and outputs."""

from dataclasses import replace

import pytest

from mission.domain.fleet import Offer
from mission.domain.records import Outage
from mission.domain.task_kinds.shell import Shell
from mission.errors import Invalid
from mission.llm.provider_errors import ProviderDown
from tests.support import inline_roles
from tests.support.missions import fan_out, first_failure, simple
from tests.support.repositories import ADDS, FIX, change, init_repository

COUNTS = "echo $MISSION_ATTEMPT >> out.txt"
TWO_LINES = [{"run": "test $(wc -l < out.txt) -ge 2"}]


def by_attempt(*commands):
    cases = (f"{number}) {command};;" for number, command in enumerate(commands, 1))
    return f"case $MISSION_ATTEMPT in {' '.join(cases)} esac"


@pytest.mark.parametrize("ending", ["true", "exit 1", "sleep 60"])
def test_outputs_outlast_a_failed_check_a_failed_exit_and_a_timeout(memory, ending):
    run = f"{COUNTS}; test $MISSION_ATTEMPT = 2 || {ending}"
    status = memory.run(simple(run, TWO_LINES, resume=True, attempts=2, timeout=2))
    assert memory.output(status.id) == "1\n2\n"


def test_a_replan_may_add_it_and_redo_starts_clean(memory):
    status = memory.run(simple(COUNTS, [{"contains": "never"}], attempts=2))
    assert memory.output(status.id, task="work") == "2\n"
    memory.client.replan(status.id, {"tasks": simple(COUNTS, resume=True)["tasks"]})
    memory.wait(status.id)
    memory.client.retry(status.id)
    assert memory.output(memory.wait(status.id).id, task="work") == "2\n3\n4\n"
    memory.client.retry(status.id, redo=["work"])
    assert memory.output(memory.wait(status.id).id, task="work") == "5\n"


def test_each_member_resumes_its_own_work(memory):
    run = 'echo $MISSION_ITEM >> "out/$MISSION_ITEM"; test $MISSION_ATTEMPT = 2'
    status = memory.run(fan_out(["a", "b"], run, resume=True, attempts=2))
    assert [memory.output(status.id, f"out/{item}") for item in "ab"] == ["a\na\n", "b\nb\n"]


def test_resumed_outputs_are_not_reproducible_and_reach_no_mission_that_is_not_named(memory):
    once = "test -e out.txt || { echo ok > out.txt; exit 1; }"
    status = memory.run(simple(once, [{"contains": "ok"}, {"reproducible": True}], resume=True, attempts=2))
    assert "run again, it exited with code 1" in first_failure(status)[2]

    twice = f"{COUNTS}; test $MISSION_ATTEMPT = 2"
    first = memory.run(mission := simple(twice, TWO_LINES, resume=True, attempts=2, reuse=True))
    assert memory.run(mission).tasks["work"].reused_from is None
    assert memory.run(mission, reuse_from=first.id).tasks["work"].reused_from == first.id


def test_work_outlasts_a_providers_outage(memory, monkeypatch):
    outages, run = [ProviderDown(Outage(reason="rate limit"))], Shell.run

    def then_down(self, context):
        report = run(self, context)
        if outages:
            raise outages.pop()
        return report

    monkeypatch.setattr(Shell, "run", then_down)
    status = memory.run(simple(COUNTS, TWO_LINES, resume=True))
    assert (status.tasks["work"].attempts, memory.output(status.id)) == (1, "1\n1\n")


def test_a_model_is_shown_its_last_reply_and_a_fetch_has_nothing_to_resume(memory, monkeypatch):
    monkeypatch.setitem(inline_roles.POOL.adapters, "model", Offer(authority="observe"))
    model = memory.script_model("a first draft", "ok")
    memory.roles.worker_context = replace(memory.roles.worker_context, gateway=model)
    assert memory.run(simple(model="Write.", resume=True)).outcome == "verified"
    assert "a first draft" in model.prompts[1]
    with pytest.raises(Invalid, match="`fetch` has no work to go on from"):
        memory.submit(simple(fetch="https://example.com/", resume=True))


def test_a_rejected_change_is_gone_on_with_and_judged_whole(memory):
    init_repository(memory)
    asks = "echo Which style? > $MISSION_BLOCKED; echo '# asked' >> src/calc.py"
    mends = "grep -q 'add a docstring' $MISSION_FEEDBACK; git diff | grep -q '^+.*a + b'; echo '# Adds' >> src/calc.py"
    run = by_attempt(f"{FIX}; git mv src/__init__.py src/moved.py", asks, mends)
    status = memory.run(change(run, [ADDS, {"confirm": "Good?"}], resume=True, attempts=2))
    memory.client.reject(status.id, "combined-review", "good, but add a docstring")
    memory.wait(status.id)
    memory.client.answer(status.id, "work", "Any")
    memory.wait(status.id)
    memory.client.approve(status.id, "combined-review")
    assert memory.wait(status.id).outcome == "verified"
    assert all(part in memory.diff(status.id) for part in ("+    return a + b", "+# asked", "+# Adds", "src/moved.py"))


def test_what_the_guard_refuses_is_not_put_back_and_an_unstored_patch_loses_no_earlier_work(memory):
    init_repository(memory, {"answers": "the fixture's own\n"})
    token = "ghp_" + "a1B2" * 9
    refused = f"{FIX}; echo x > stray; echo x > answers; touch src/conftest.py; echo {token} > src/key; ln -s / src/out"
    clean = "test -z \"$(git status --porcelain | grep -v src/calc.py)\"; grep -q 'undone: src/conf' $MISSION_FEEDBACK"
    run = by_attempt(
        refused,
        "echo '# lost' >> src/calc.py; head -c 11M /dev/urandom > src/large",
        clean,
    )
    status = memory.run(change(run, top={"fixtures": ["answers"]}, resume=True, attempts=3))
    assert (status.outcome, status.tasks["work"].attempts) == ("verified", 3)
    assert memory.diff(status.id).count("diff --git") == 1 and "# lost" not in memory.diff(status.id)


def test_the_patch_is_merged_with_new_work_upstream_and_no_marker_may_stay(memory):
    init_repository(memory)
    mission = change(by_attempt(f"{FIX}; exit 1", "true", "sed -i '/^[<=>]/d; /a . b  #/d' src/calc.py"), [])
    mission["deliverables"]["fix"]["checks"] = [{"run": "grep -q 'a + b' src/calc.py"}]
    mission["tasks"]["work"] |= {"needs": ["first"], "resume": True}
    mission["tasks"]["first"] = {"run": "echo 1 > src/other", "edits": ["src/"]}
    status = memory.run(mission)
    mission["tasks"]["first"]["run"] = "sed -i 's/a - b/a - b  # upstream/' src/calc.py"
    memory.client.replan(status.id, {"tasks": mission["tasks"]})
    assert "still has the markers of a conflict" in first_failure(memory.wait(status.id))[2]
    memory.client.retry(status.id)
    assert memory.wait(status.id).outcome == "verified"
