"""A verified change reaches the user's repository whole, or not at all."""

import shutil
import socket

import pytest

from tests.support.repositories import FIX, change, commit, git, init_repository
from tests.support.system import free_port
from tests.support.waiting import eventually

MERGE = {"apply": "merge"}


def waiting(project, run=FIX):
    status = project.run(change(run, repository=MERGE))
    assert [(each.task, each.missing) for each in status.blockers] == [("apply", "approval")]
    return status


def question(project, mission_id):
    blockers = eventually(lambda: [b for b in project.client.status(mission_id).blockers if b.missing == "information"])
    return blockers[0].name


def test_a_branch_names_its_mission_and_leaves_the_checkout_alone(project):
    base = init_repository(project)
    project.write({"src/calc.py": "my own work\n"})
    status = project.run(change(repository={"apply": "branch"}))
    branch = f"mission/{status.id}"
    assert git(project, "log", "-1", "--format=%P %B", branch) == f"{base} Make addition add\n\nMission: {status.id}"
    assert git(project, "rev-parse", "HEAD") == base and (project.folder / "src/calc.py").read_text() == "my own work\n"
    git(project, "fsck", "--strict")


def test_a_merge_waits_for_approval_which_shows_the_diff_and_the_evidence(project):
    base = init_repository(project)
    status = waiting(project)
    shown = project.cli("status", status.id).stdout
    assert "+    return a + b" in shown and "failed at the base: run: python" in shown
    assert git(project, "rev-parse", "main") == base
    project.write({"README": "unstaged\n", "staged": "staged\n"})
    git(project, "add", "staged")
    project.cli("approve", status.id, "apply")
    assert project.wait_for_outcome(status.id).outcome == "verified"
    assert git(project, "rev-parse", "main~") == base and "a + b" in (project.folder / "src/calc.py").read_text()
    assert git(project, "status", "--porcelain", "--untracked-files=no") == " M README\nA  staged"
    project.cli("audit", status.id)


def test_a_rejected_merge_changes_nothing(project):
    base = init_repository(project)
    status = waiting(project)
    project.cli("reject", status.id, "apply")
    assert project.wait_for_outcome(status.id).status == "failed" and git(project, "rev-parse", "main") == base


def test_a_base_that_has_moved_blocks_and_names_the_new_commit(project):
    init_repository(project)
    status = waiting(project)
    moved = commit(project, {"README": "Newer.\n"})
    project.cli("approve", status.id, "apply")
    assert f"`main` has moved to {moved}" in question(project, status.id)
    project.cli("answer", status.id, "apply", "go ahead anyway")
    project.wait(status.id)
    project.cli("approve", status.id, "apply")
    eventually(lambda: len(project.events(status.id, "task-asked")) == 2)
    assert git(project, "rev-parse", "main") == moved and project.wait(status.id).status == "blocked"


@pytest.mark.parametrize("mine", ["src/calc.py", "src/new/file.py", "src/new"])
def test_uncommitted_work_in_the_way_is_untouched(project, mine):
    base = init_repository(project)
    status = waiting(project, f"{FIX}; mkdir src/new; touch src/new/file.py")
    project.write({mine: "my own work\n", ".git/info/exclude": "new\n"})
    project.cli("approve", status.id, "apply")
    assert f"would overwrite uncommitted work in {mine}." in question(project, status.id)
    assert git(project, "rev-parse", "main") == base and (project.folder / mine).read_text() == "my own work\n"
    git(project, "stash", "--quiet", "--all")
    project.cli("answer", status.id, "apply", "stashed")
    project.wait(status.id)
    project.cli("approve", status.id, "apply")
    assert project.wait_for_outcome(status.id).outcome == "verified" and git(project, "status", "--porcelain") == ""


@pytest.mark.parametrize(
    "begin",
    [["merge", "--no-ff", "--no-commit", "side"], ["-c", "sequence.editor=echo break >", "rebase", "-i", "HEAD"]],
    ids=["merge", "rebase"],
)
def test_a_merge_or_rebase_that_the_user_has_begun_is_left_alone(project, begin):
    base = init_repository(project)
    git(project, "switch", "--quiet", "--create", "side")
    commit(project, {"README": "Newer.\n"})
    git(project, "switch", "--quiet", "main")
    status = waiting(project)
    git(project, *begin)
    before = git(project, "status")
    project.cli("approve", status.id, "apply")
    assert f"is under way in {project.folder}." in question(project, status.id)
    assert git(project, "rev-parse", "main") == base and git(project, "status") == before


def test_a_worker_killed_half_way_is_followed_by_one_that_finishes(fleet, tmp_path):
    base = init_repository(fleet)
    # This git stops for good once the ref has moved, and before the files have followed.
    stalling = f'#!/bin/sh\n{shutil.which("git")} "$@" || exit\ncase "$*" in *"update-ref -m"*) exec sleep 600; esac\n'
    fleet.write({"../bin/git": stalling})
    (tmp_path / "bin/git").chmod(0o755)
    fleet.wait_until_registered(fleet.launch("scheduler"), fleet.launch("verifier"))
    doomed = fleet.start("worker", "--repository", tmp_path, PATH=f"{tmp_path}/bin:{fleet.env['PATH']}")
    status = waiting(fleet)
    fleet.write({"README": "my own work\n"})
    fleet.client.approve(status.id, "apply")
    eventually(lambda: git(fleet, "rev-parse", "main") != base)
    doomed.kill()
    fleet.start("worker", "--repository", tmp_path)
    assert fleet.wait_for_outcome(status.id).outcome == "verified"
    assert git(fleet, "rev-list", "--count", "main") == "2"
    assert git(fleet, "status", "--porcelain", "--untracked-files=no") == " M README"


def test_a_fleet_needs_no_access_to_the_repository_until_it_applies(fleet, tmp_path):
    init_repository(fleet)
    mission_id = fleet.submit(change(repository={"apply": "branch"}))
    fleet.client.status(mission_id)
    fleet.folder.rename(tmp_path / "away")
    fleet.start_all()
    (blocker,) = eventually(lambda: [b for b in fleet.client.status(mission_id).blockers if b.task == "apply"])
    assert (blocker.missing, blocker.name) == ("capability", f"repository {fleet.folder}")
    (tmp_path / "away").rename(fleet.folder)
    fleet.start(*blocker.remedy.partition("#")[0].split()[1:])
    assert fleet.wait_for_outcome(mission_id).outcome == "verified"


def test_policy_lets_small_merges_through_and_keeps_setup_off_the_network(fleet, tmp_path):
    init_repository(fleet)
    fleet.write(
        {"../mission.toml": '[policy]\napproval_from = "never"\nauto_apply = {paths = ["src/"], max_lines = 3}'}
    )
    fleet.start_all("--repository", tmp_path, MISSION_CONFIG=tmp_path / "mission.toml")
    for extra in ("seq 2 > src/long", "echo 1 >> README", "printf '\\0' > src/binary", "ln -s calc.py src/link"):
        status = fleet.run(change(f"{FIX}; {extra}", repository=MERGE, edits=["**"]))
        assert [(each.task, each.missing) for each in status.blockers] == [("apply", "approval")]
    offline = {"setup": "test $(grep -c : /proc/net/dev) = 1"}
    assert fleet.run(change(repository=MERGE | offline)).outcome == "verified"
    assert "a + b" in git(fleet, "show", "main:src/calc.py")


def test_on_the_local_stack_setup_has_the_network_and_the_task_has_not(project):
    init_repository(project)
    with socket.create_server(("127.0.0.1", port := free_port())):
        reach = f"echo > /dev/tcp/127.0.0.1/{port}"
        status = project.run(change(f"if ({reach}); then exit 1; fi; {FIX}", repository={"setup": reach}))
    assert status.outcome == "verified"


def test_policy_gives_a_fleets_setup_the_network(fleet, tmp_path):
    init_repository(fleet)
    fleet.write({"../mission.toml": "[policy]\nsetup_network = true"})
    fleet.start_all(MISSION_CONFIG=tmp_path / "mission.toml")
    with socket.create_server(("127.0.0.1", port := free_port())):
        assert fleet.run(change(repository={"setup": f"echo > /dev/tcp/127.0.0.1/{port}"})).outcome == "verified"


def test_a_verifier_that_cannot_reach_the_repository_asks_the_operator(fleet, tmp_path):
    init_repository(fleet)
    # To this git, the user's folder is not there.
    blind = f'#!/bin/sh\ntest "$2" != "{fleet.folder}" || exit 128\nexec {shutil.which("git")} "$@"\n'
    fleet.write({"../bin/git": blind})
    (tmp_path / "bin/git").chmod(0o755)
    fleet.wait_until_registered(fleet.launch("scheduler"), fleet.launch("worker", "--repository", tmp_path))
    fleet.start("verifier", PATH=f"{tmp_path}/bin:{fleet.env['PATH']}")
    status = fleet.run(change(repository={"apply": "branch"}))
    (blocker,) = status.blockers
    assert "can't reach the repository" in blocker.name
    assert git(fleet, "rev-parse", f"mission/{status.id}") in blocker.detail
    fleet.cli("approve", status.id, "apply")
    assert fleet.wait_for_outcome(status.id).outcome == "verified"
