"""The verifier's challenge: what it counts as caught, and what its figure decides."""

import json

import pytest

from mission import Invalid
from mission.domain.challenge import Challenge, Score
from mission.mcp.redaction import status_with_feedback
from mission.rules.jobs import challenge_job, prompts
from mission.rules.verification import verdict
from tests.support.missions import simple
from tests.support.repositories import FIX, change, init_repository, question, with_suite
from workers.checks.challenge import changes, trials
from workers.checks.challenge.trials import TrialResult

EXACT = {"run": 'test "$(cat out.txt)" = ok'}


def challenged(memory, checks, challenge=True, **task):
    return memory.run(simple(checks=checks, top={"challenge": challenge}, **task))


def test_contains_is_weak_and_an_exact_comparison_is_strong(memory):
    weak = challenged(memory, [{"contains": "ok"}])
    score = weak.challenge.deliverables["result"]
    assert weak.outcome == "verified" and 0 < score.caught == score.tried - len(score.missed)
    assert "`ok` becomes `not ok` on line 1" in [miss.change for miss in score.missed]
    strong = challenged(memory, [EXACT], "100%")
    assert strong.outcome == "verified" and strong.challenge.deliverables["result"].caught == score.tried >= 5


def test_only_a_person_may_go_unchallenged(memory):
    assert memory.run(simple()).challenge is None
    drafted = memory.run(simple(top={"author": "model", "challenge": False}, checks=[{"contains": "ok"}]))
    assert drafted.checks_written_by == "a model (challenge: caught 3 of 7 damaged copies (42%))"


@pytest.mark.parametrize("value", [80, 0.8, "0%", "101%", "most", ["80%"]])
def test_a_share_is_a_percentage(memory, value):
    with pytest.raises(Invalid, match="such as `80%`"):
        challenged(memory, [EXACT], value)


@pytest.mark.parametrize(("answer", "outcome"), [("approve", "verified"), ("reject", "objective_failed")])
def test_below_the_share_the_operator_decides(memory, answer, outcome):
    status = challenged(memory, [{"contains": "ok"}], "80%")
    assert status.outcome is None and "still pass when `ok` becomes `not ok`" in status.blockers[0].detail
    getattr(memory.client, answer)(status.id)
    status = memory.wait(status.id)
    assert (status.outcome, status.checks[0].kind) == (outcome, "confirmation") and status.challenge.deliverables


def test_a_verifiers_pass_has_to_follow_from_its_figures(memory):
    state = memory.missions[challenged(memory, [{"contains": "ok"}], "80%").id].read()
    attempt = state.attempt(state.mission.token)
    (found,) = attempt.evidence

    def passes(**scores):
        figures = Challenge(deliverables={name: Score(tried=n, caught=c) for name, (c, n) in scores.items()})
        return verdict.passes(state, attempt, [found.model_copy(update={"result": "passed", "challenge": figures})])

    assert passes(a=(8, 10))
    assert not any([passes(), passes(a=(0, 0)), passes(a=(7, 10)), passes(a=(99, 99), b=(1, 5))])


@pytest.mark.parametrize("otherwise", ["exit 127", "kill -9 $$", "sleep 60"])
def test_a_check_that_gives_no_answer_catches_nothing(memory, otherwise):
    check = {"run": f"test -s out.txt || {{ {otherwise}; }}", "timeout": "2s"}
    score = challenged(memory, [check]).challenge.deliverables["result"]
    assert score.caught == 0 and len([miss for miss in score.missed if miss.error]) == 1


@pytest.mark.parametrize("good_runs", [0, 1])
def test_there_is_no_figure_unless_the_undamaged_copy_passes_first_and_last(memory, monkeypatch, good_runs):
    outcomes = iter([TrialResult()] * good_runs)
    monkeypatch.setattr(trials.Trial, "run", lambda *_: next(outcomes, TrialResult(failed=True)))
    status = challenged(memory, [EXACT], "1%")
    assert status.outcome is None and "did not pass on the undamaged copy" in status.blockers[0].detail
    assert status.challenge.deliverables["result"].tried == 0


def test_with_no_time_there_is_no_figure_and_the_work_stands(memory, monkeypatch):
    monkeypatch.setattr(challenge_job, "LONGEST_SECONDS", 0)
    status = challenged(memory, [EXACT])
    assert (status.outcome, status.challenge.figure) == ("verified", "no damaged copy was tried")


def test_checks_that_ask_or_reach_outside_are_left_out(memory, service):
    service.routes["/"] = "up"
    checks = [{"confirm": "Good?"}, {"reproducible": True}, {"http": service.url, "hidden": True}]
    status = challenged(memory, checks, "50%")
    memory.client.approve(status.id, "work")
    status = memory.wait(status.id)
    score = status.challenge.deliverables["result"]
    assert (status.outcome, score.tried) == (None, 0)
    assert score.left_out == [
        "`confirm: Good?`, as it asks a person",
        "`reproducible`, as it can only veto",
        "a hidden check, as it reaches outside the sandbox",
    ]


@pytest.mark.parametrize(("author", "all_caught"), [("person", True), ("model", False)])
def test_a_tasks_own_check_counts_only_from_a_person(memory, author, all_caught):
    mission = simple(top={"challenge": True, "author": author})
    mission["tasks"]["work"]["checks"] = [{"matches": r"\Aok\n\z"}]
    assert memory.run(mission).challenge.reaches("100%") == all_caught


def test_checks_that_read_it_and_those_on_the_whole_count(memory):
    mission = simple("echo ok | tee out.txt > other", top={"challenge": True}, outputs=["out.txt", "other"])
    mission["deliverables"]["other"] = {"file": "other", "reads": "result", "checks": [{"contains": "ok"}]}
    assert not memory.run(mission).challenge.deliverables["result"].reaches("100%")
    assert (
        memory.run(mission | {"checks": [{"matches": r"\Aok\n\z", "file": "out.txt"}]})
        .challenge.deliverables["result"]
        .reaches("100%")
    )
    mission["deliverables"]["other"]["checks"] = [{"run": "cmp out.txt other"}]
    assert memory.run(mission).challenge.reaches("100%")


def test_a_folder_is_damaged_file_by_file_even_if_it_is_empty(memory):
    def run(script, check):
        parts = {"file": "parts/", "allow_empty": True, "checks": [{"run": check}]}
        mission = simple(f"mkdir parts; {script}", outputs=["parts/"], top={"challenge": True})
        return memory.run(mission | {"deliverables": {"parts": parts}}).challenge.deliverables["parts"]

    missed = [miss.change for miss in run("echo 1 > parts/a; echo 2 > parts/b", "test -e parts/a").missed]
    assert "`parts/b` is missing" in missed and "`parts/a` is missing" not in missed
    assert run("true", 'test -z "$(ls parts)"').reaches("100%")


def test_a_group_is_challenged_by_its_deliverables_checks_and_the_rest_are_named(memory):
    run, outputs = 'echo "$MISSION_ITEM" > "p/$MISSION_ITEM"', ["p/{{ item }}"]
    mission = simple(run, top={"challenge": True}, each=["a", "b"], outputs=outputs)
    mission["tasks"]["work"]["checks"] = [{"matches": "."}]
    mission["deliverables"] = {"parts": {"file": "p/", "checks": [{"run": "test $(cat p/* | tr -d '\\n') = ab"}]}}
    score = memory.run(mission).challenge.deliverables["parts"]
    assert score.reaches("100%") and score.left_out == ["the checks of `work`, as each member has its own"]


def test_a_miss_tells_no_planner_and_no_client_of_a_hidden_check(memory):
    model = memory.script_model("no plan")
    checks = [{"contains": "ok", "hidden": True}]
    status = memory.run(simple(checks=checks, top={"challenge": "90%", "replan": True}))
    shown = status_with_feedback(memory.missions[status.id].read())
    assert "not ok" in status.blockers[0].detail and "not ok" not in json.dumps(shown)
    assert shown["challenge"]["deliverables"]["result"]["tried"] == 7
    memory.client.reject(status.id)
    assert memory.wait(status.id).outcome == "objective_failed"
    assert model.prompts and not any("not ok" in prompt for prompt in model.prompts)


def test_a_change_is_challenged_before_it_is_applied_and_its_loose_lines_are_named(memory, monkeypatch):
    monkeypatch.setattr(changes, "MOST_ALTERATIONS", 2)
    init_repository(memory)
    run = f"""{FIX}; printf '\\n\\ndef half(a):\\n    return a / 2\\n' >> src/calc.py; echo More. >> README
        sed -i 's/^def double.*/&  # Twice./' src/calc.py"""
    status = memory.run(
        with_suite(run, must_pass="tests/test_calc.py::test_add", apply="branch") | {"challenge": "100%"}
    )
    score = status.challenge.deliverables["fix"]
    assert (score.hunks, score.hunks_held, status.repository.branch) == (2, 1, None)
    assert "changed lines that no test is shown to hold: src/calc.py:7-10" in question(status).detail
    assert score.left_out == ["documents and comments (README:2, src/calc.py:5)"]


def test_code_that_hangs_is_caught_and_a_rejected_worker_is_told_of_no_miss(memory, monkeypatch):
    monkeypatch.setattr(trials, "SPARE_SECONDS", 3)
    monkeypatch.setattr(changes, "MOST_ALTERATIONS", 0)
    init_repository(memory, {"src/run.sh": "done=0\n:\nexit 1\n:\n"})
    run = "printf 'done=1\\n:\\ntest $done = 1 || sleep 60\\n:\\nunused=1\\n' > src/run.sh"
    status = memory.run(change(run, [{"run": "sh src/run.sh"}], top={"challenge": "100%"}))
    score = status.challenge.deliverables["fix"]
    assert (score.hunks_held, [miss.lines for miss in score.missed]) == (2, ["src/run.sh:5"])
    memory.client.reject(status.id, "combined-review", "add a test")
    memory.wait(status.id)
    state = memory.missions[status.id].read()
    told = prompts.feedback(state, state.task("combined-review"))
    assert "add a test" in told and "unused" not in told
