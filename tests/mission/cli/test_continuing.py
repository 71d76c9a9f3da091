"""`mission revise` and `mission rebase`, as commands."""

import json

from tests.support.repositories import change, git, init_repository

NAMES = ("one", "two", "three")


def adding(name):
    # It can't be done twice, so a rebase that ran it would show.
    run = f"date +%N >> src/{name}; if grep -q docstring $MISSION_FEEDBACK; then echo docstring >> src/{name}; fi"
    return change(run, [{"run": f"test -s src/{name}"}], {"apply": "merge"})


def status_of(project, *command, code):
    return json.loads(project.cli(*command, "--json", code=code).stdout)


def test_changes_from_one_base_are_merged_in_turn_each_verified_on_its_tip(project):
    init_repository(project)
    waiting = [project.wait(each).id for each in [project.submit(adding(name)) for name in NAMES]]
    project.cli("approve", waiting[0], "apply")
    project.cli("wait", waiting[0])
    project.cli("approve", waiting[1], "apply")
    (blocker,) = status_of(project, "wait", waiting[1], code=3)["blockers"]
    assert blocker["remedy"] == f"mission rebase {waiting[1]}"

    for first in waiting[1:]:
        tip, status = git(project, "rev-parse", "main"), status_of(project, "rebase", first, code=3)
        assert (status["repository"]["base"], status["predecessor"]["mission"]) == (tip, first)
        assert not project.events(status["id"], "task-started", "work")
        assert project.client.status(first).outcome == "cancelled"
        project.client.approve(status["id"], "apply")
        assert project.wait_for_outcome(status["id"]).repository.tree == git(project, "rev-parse", "main^{tree}")
        assert git(project, "rev-parse", "main~") == tip
    assert all((project.folder / "src" / name).exists() for name in NAMES)
    assert f"rebased from mission {first}" in project.cli("status", status["id"]).stdout
    assert "already" in project.cli("rebase", first, code=2).stderr
    project.cli("audit", first)


def test_a_rejected_merge_is_revised_and_holds_what_it_took_over(project):
    init_repository(project)
    first = project.run(adding("one")).id
    project.cli("reject", first, "apply")
    assert f"mission revise {first}" in project.cli("status", first).stdout
    assert "is empty" in project.cli("revise", first, " ", code=2).stderr
    done = project.cli("revise", first, "Good, but add a docstring", "--json", code=3)
    assert f"revised from mission {first}: Good, but add a docstring" in done.stderr
    project.client.approve(second := json.loads(done.stdout)["id"], "apply")
    assert project.wait_for_outcome(second).outcome == "verified"
    assert len((project.folder / "src/one").read_text().splitlines()) == 3
    # Pruning the first mission deletes whatever no other holds.
    reader = project.client._service.read
    assert all(reader.find_artifact(second, blob.sha256) for blob in reader.audit(second).artifacts)
