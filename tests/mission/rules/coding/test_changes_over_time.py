"""A change goes through retries, replans and proof like any other deliverable."""

from tests.support.repositories import ADDS, FIX, change, commit, git, init_repository
from tests.support.system import sleep_processes, unique_sleep_argument
from tests.support.waiting import eventually

BRANCH = {"apply": "branch"}


def test_a_replan_keeps_the_pinned_base_and_the_patches_that_were_done(project):
    base = init_repository(project)
    mission = change("true", repository=BRANCH)
    mission["tasks"]["docs"] = {"run": "echo more >> README", "edits": "README"}
    failed = project.run(mission)
    assert failed.tasks["docs"].status == "done" and failed.tasks["work"].status == "failed"

    commit(project, {"later": "not in the base\n"})
    mission["tasks"]["work"]["run"] = FIX
    project.cli("replan", failed.id, project.file(mission))
    status = project.wait(failed.id)
    assert (status.outcome, status.tasks["docs"].attempts) == ("verified", 1)
    assert git(project, "rev-parse", f"mission/{status.id}~") == base
    assert git(project, "diff", "--name-only", base, f"mission/{status.id}") == "README\nsrc/calc.py"

    project.cli("export", status.id, "--out", "proof.zip")
    project.cli("audit", "--bundle", "proof.zip")
    assert project.cli("diff", status.id, "--task", "docs").stdout.startswith("diff --git a/README b/README\n")
    assert "work" in project.cli("why", status.id, "fix").stdout


def test_a_replan_puts_the_new_diff_up_for_approval(memory):
    base = init_repository(memory)
    first = memory.run(change(repository={"apply": "merge"}))
    second = change(f"{FIX}; echo '# second' >> src/calc.py", repository={"apply": "merge"})
    memory.client.replan(first.id, memory.file(second))
    assert [each.missing for each in memory.wait(first.id).blockers] == ["approval"]
    assert "+# second" in memory.wait(first.id).blockers[0].detail and git(memory, "rev-parse", "main") == base
    memory.client.approve(first.id, "apply")
    assert memory.wait_for_outcome(first.id).outcome == "verified"
    assert git(memory, "show", "main:src/calc.py").endswith("# second")


def test_a_task_that_is_redone_has_its_new_patch_reviewed(memory):
    init_repository(memory)
    whole = {"checks": {"run": "grep 'attempt 2' src/calc.py"}}
    failed = memory.run(change(f'{FIX}; echo "# attempt $MISSION_ATTEMPT" >> src/calc.py', top=whole))
    assert failed.outcome == "objective_failed"
    memory.client.retry(failed.id, redo=["work"])
    assert memory.wait(failed.id).outcome == "verified"
    diff = memory.diff(failed.id)
    assert "+# attempt 2" in diff and "attempt 1" not in diff


def test_each_change_has_to_be_shown_and_a_file_can_be_delivered_beside_them(memory):
    init_repository(memory)
    mission = change(repository=BRANCH)
    mission["deliverables"] |= {
        "manual": {"checks": [{"run": "grep adds README"}]},
        "notes": {"file": "notes.txt", "checks": [{"contains": "a + b"}]},
    }
    mission["tasks"] |= {
        "docs": {"run": "echo It adds. >> README", "edits": "README", "delivers": "manual"},
        "notes": {"run": "cp src/calc.py notes.txt", "needs": "work", "outputs": "notes.txt"},
    }
    status = memory.run(mission)
    assert status.outcome == "verified" and "a + b" in memory.output(status.id, "notes.txt")
    assert git(memory, "diff", "--name-only", "main", f"mission/{status.id}") == "README\nsrc/calc.py"

    mission["deliverables"]["manual"]["checks"] = [{"run": "grep calculator README"}]
    status = memory.run(mission)
    assert (status.outcome, [each.task for each in status.blockers]) == (None, ["combined-review"])


def test_a_cancelled_change_leaves_no_branch_and_no_patch(project):
    init_repository(project)
    mark = unique_sleep_argument()
    mission_id = project.submit(change(checks=[ADDS], repository=BRANCH, top={"checks": {"run": f"sleep {mark}"}}))
    eventually(lambda: sleep_processes(mark))
    project.cli("cancel", mission_id)
    eventually(lambda: not sleep_processes(mark))
    project.cli("result", mission_id, "--out", "out", code=None)
    assert (project.wait_for_outcome(mission_id).status, git(project, "branch")) == ("cancelled", "* main")
    assert not (project.folder / "out/change.patch").exists()
