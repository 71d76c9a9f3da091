"""`revise` and `rebase`: what a new mission takes over, on which base, and which tasks run."""

import pytest

from mission.errors import Refused
from mission.intake import existing_change, project_settings
from tests.support.missions import first_failure, plan, simple, unplanned
from tests.support.repositories import CALC, FIX, change, commit, git, init_repository
from tests.support.script_agent import add_agent

ADDS = {"run": "grep -q 'a + b' src/calc*.py"}
# The scripted agent does what its task says the first time, and later what it is told in a line that starts with `$ `.
FIXES = f"Mend it.\n$ grep -q '^This folder has' $MISSION_PROMPT || {FIX}"
DOCUMENTS = "Good, but say so.\n$ echo '# Adds' >> src/calc.py"


@pytest.fixture
def project(memory, monkeypatch):
    add_agent(memory, monkeypatch)
    return memory


def by_agent(apply="patch", prompt=FIXES, checks=(ADDS,), **task):
    return change(checks=checks, repository={"apply": apply}, agent=prompt, **task)


def revise(project, status, text=DOCUMENTS, **options):
    return project.wait(project.client.revise(status.id, text, **options))


def rebase(project, status, **options):
    return project.wait(project.client.rebase(status.id, **options))


def ran(project, status):
    return [each["task"] for each in project.events(status.id, "task-started") if each["task"] != "combined-review"]


def test_a_revision_has_the_whole_change_the_hidden_checks_and_every_feedback(project):
    base = init_repository(project)
    hidden = {"run": "! grep -qf forbidden src/calc.py", "hidden": True}
    mission = by_agent("branch", checks=[ADDS, hidden], attempts=1, top={"fixtures": ["forbidden"]})
    first = project.run(mission, {"forbidden": "eval\n"})
    branch = git(project, "rev-parse", first.repository.branch)
    commit(project, {"README": "Newer.\n"})
    for name in ("forbidden", "mission.yaml"):
        (project.folder / name).unlink()

    second = revise(project, first, "$ test ! -e forbidden; echo '# eval' >> src/calc.py")
    assert second.outcome == "objective_failed"
    third = revise(
        project, second, "$ grep -q 'A hidden check failed' $MISSION_PROMPT; sed -i s/eval/Adds/ src/calc.py"
    )
    assert third.outcome == "verified" and third.predecessor.mission == second.id
    assert len(third.predecessor.feedback) == 2 and not third.predecessor.unchanged
    assert git(project, "rev-parse", f"{third.repository.branch}~", first.repository.branch).split() == [base, branch]
    assert "+    return a + b" in project.diff(third.id) and "+# Adds" in project.diff(third.id)


def test_a_waiting_merge_is_revised_on_the_tip_and_a_merged_one_gets_a_further_commit(project):
    init_repository(project)
    first = project.run(by_agent("merge"))
    tip = commit(project, {"README": "Newer.\n"})
    second = revise(project, first, "Well done.")
    assert second.repository.base == tip and second.predecessor.unchanged
    assert second.id in project.client.status(first.id).reason
    project.client.approve(second.id, "apply")
    assert project.wait(second.id).outcome == "verified"

    with pytest.raises(Refused, match="has the change of mission"):
        rebase(project, second)
    tip = commit(project, {"src/calc.py": CALC.replace("a - b", "a + b  # edited since")})
    third = revise(project, second)
    assert third.repository.base == tip and "Nothing that fails at the base" in third.blockers[0].name
    assert third.objective.startswith("Good, but") and "a + b" not in project.diff(third.id)


def test_a_rebase_runs_an_agent_only_for_a_conflict_or_a_failure(project):
    init_repository(project)
    resolves = (
        "$ ! grep -q 'conflicts with it in: src/calc.py' $MISSION_PROMPT || sed -i '/^[<=>]/d; /a - b/d' src/calc.py"
    )
    mends = "$ ! grep -q 'wants it rounded' $MISSION_FEEDBACK || echo '# round' >> src/calc.py"
    rule = {"run": "test ! -e RULE || grep -q round src/calc.py || ! echo RULE wants it' 'rounded"}
    first = project.run(by_agent(prompt=f"{FIXES}\n{resolves}\n{mends}", checks=[ADDS, rule], attempts=1))

    git(project, "switch", "--quiet", "--create", "moved")
    git(project, "mv", "src/calc.py", "src/calculator.py")
    tip = commit(project, {"src/calculator.py": CALC.replace("2 * a", "a * 2")})
    clean = rebase(project, first, onto="moved")
    assert (clean.outcome, clean.repository.base, ran(project, clean)) == ("verified", tip, [])
    assert clean.tasks["work"].reused_from == first.id and "b/src/calculator.py" in project.diff(clean.id)

    git(project, "switch", "--quiet", "main")
    commit(project, {"src/calc.py": CALC.replace("a - b", "a - b  # theirs")})
    conflicted = rebase(project, first)
    assert (conflicted.outcome, ran(project, conflicted)) == ("verified", ["work"])

    commit(project, {"RULE": ""})
    failed = rebase(project, conflicted)
    assert (failed.outcome, ran(project, failed)) == ("verified", ["work"])
    assert "+    return a + b" in project.diff(failed.id) and "+# round" in project.diff(failed.id)


def test_markers_fail_and_a_file_with_hidden_checks_that_was_committed_since_stays_hidden(project):
    init_repository(project)
    first = project.run(by_agent(prompt=f"{FIXES}\n$ test ! -e mission.yaml", attempts=1))
    git(project, "add", "mission.yaml")
    commit(project, {"src/calc.py": CALC.replace("a - b", "a - b  # theirs")})
    assert "still has the markers of a conflict" in first_failure(rebase(project, first))[2]


def test_of_several_tasks_only_those_run_that_have_to(project):
    init_repository(project)
    mission = by_agent(prompt=FIXES, needs=["notes", "docs"], delivers=[])
    mission["tasks"] |= {
        "notes": {"agent": "$ date +%N > notes", "outputs": ["notes"]},
        "docs": {"agent": "$ echo 'It adds.' > USAGE", "edits": ["USAGE"]},
        "format": {
            "run": "echo '# formatted' >> src/calc.py",
            "edits": ["src/"],
            "needs": ["work"],
            "delivers": ["fix"],
        },
        "count": {"run": "cat README > count", "outputs": ["count"], "needs": ["format"]},
    }
    first = project.run(mission)
    # One task's whole patch is now in the base.
    commit(project, {"README": "Newer.\n", "USAGE": "It adds.\n"})
    second = rebase(project, first)
    assert (second.outcome, ran(project, second)) == ("verified", ["count"])
    assert project.output(second.id, "count", "count") == "Newer.\n"
    with pytest.raises(Refused, match="did you mean `work`"):
        revise(project, second, tasks=["wrok"])
    third = revise(project, second, tasks=["work"])
    assert (third.outcome, ran(project, third)) == ("verified", ["work", "format", "count"])
    assert project.diff(third.id).count("# formatted") == 1


def test_only_the_winner_of_a_race_goes_on(project):
    init_repository(project)
    prompt = f"$ test $MISSION_ITEM = good\n{FIXES}"
    first = project.run(by_agent(prompt=prompt, each=["bad", "good", "idle"], keep="first", attempts=1))
    commit(project, {"README": "Newer.\n"})
    second = rebase(project, first)
    assert (second.outcome, ran(project, second)) == ("verified", [])
    third = revise(project, second)
    assert (third.outcome, ran(project, third)) == ("verified", ["work.good"])


def test_a_checked_change_is_checked_again_or_goes_to_an_agent(project):
    init_repository(project, {".mission.yaml": "tests: {run: grep -q 'a + b' src/*.py, reruns: 0}\n"})
    git(project, "switch", "--quiet", "--create", "mine")
    commit(project, {"src/calc.py": CALC.replace("a - b", "a + b"), "src/kept.log": "ignored, but committed\n"})
    found = existing_change.read(existing_change.open_repository(project.folder), "main", None)
    first = project.wait(project.client.check(found, project_settings.choose(found.git, found.base, {})))

    second = revise(project, first)
    assert second.outcome == "verified" and not second.repository.existing_change
    assert all(part in project.diff(second.id) for part in ("+    return a + b", "+# Adds", "src/kept.log"))

    git(project, "switch", "--quiet", "main")
    tip = commit(project, {"README": "Newer.\n"})
    git(project, "switch", "--quiet", "mine")
    third = rebase(project, first)
    assert (third.outcome, third.repository.base, third.repository.existing_change) == ("verified", tip, True)
    git(project, "switch", "--quiet", "main")
    commit(project, {"src/calc.py": CALC.replace("a - b", "b - a")})
    with pytest.raises(Refused, match="conflicts with `main` in src/calc"):
        rebase(project, third)


def test_a_project_in_a_folder_is_moved_after_its_base_is_gone(project):
    git(project, "init", "--quiet", "--initial-branch=main")
    commit(project, {"app/src/calc.py": CALC, "other": "1\n"})
    first = project.run(change(checks=[ADDS], repository={"path": "app"}, agent=FIXES))
    project.write({"other": "2\n", "app/src/calc.py": CALC + "# theirs\n"})
    git(project, "commit", "--quiet", "--all", "--amend", "--no-edit")
    git(project, "reflog", "expire", "--expire=now", "--all")
    git(project, "gc", "--quiet", "--prune=now")
    second = revise(project, rebase(project, first))
    assert second.outcome == "verified" and "b/app/src/calc.py" in project.diff(second.id)
    assert "+    return a + b" in project.diff(second.id) and " # theirs" in project.diff(second.id)


def test_a_plan_that_a_model_wrote_stays_the_models(project):
    project.script_model(plan())
    first = project.run(unplanned())
    second = revise(project, first, "Once more.", tasks=["work"])
    assert (second.outcome, second.author, second.planned_by) == ("verified", "person", "model")
    assert revise(project, project.run(simple(top={"author": "model"})), "Again.", tasks=["work"]).author == "model"


def test_outputs_are_revised_and_an_effect_is_not_repeated_unasked(project):
    project.roles.policy = project.roles.policy.model_copy(update={"approval_from": "destroy"})
    mission = simple(agent="$ echo ok >> out.txt", top={"authority": "modify"})
    mission["tasks"]["send"] = {"run": "touch sent", "outputs": ["sent"], "authority": "modify"}
    first = project.run(mission)
    with pytest.raises(Refused, match="changes no repository"):
        rebase(project, first)
    second = revise(project, first, "Once more.")
    assert project.output(second.id, task="work") == "ok\nok\n"
    assert [(each.task, each.missing) for each in second.blockers] == [("send", "approval")]
    with pytest.raises(Refused, match="no agent or model works"):
        revise(project, project.run(simple()))
    with pytest.raises(Refused, match="is still at work"):
        project.client.revise(project.submit(mission), "Now.")
