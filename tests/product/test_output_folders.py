"""Folders and file times, from a task's outputs to its consumers, its checks and the user's own folder."""

import subprocess

import pytest

from mission.domain.mission_file import Task
from mission.domain.plans import PlannedTask
from mission.rules.admission import weakening
from tests.support.missions import first_failure, simple
from workers import scratch
from workers.checks.empty_output import probe_file


def folder_mission(run, check="true", task=None, **deliverable):
    deliverables = {"result": {"file": "d/", "checks": [{"run": check}], **deliverable}}
    return simple(run, outputs=["d/"], top={"deliverables": deliverables}, **(task or {}))


def test_empty_folders_reach_consumers_checks_the_result_and_a_bundle(project):
    # Without its empty `refs` and `objects`, git doesn't take a folder for a repository.
    is_repository = "git --git-dir d rev-parse"
    mission = folder_mission("git init -q --bare d", is_repository)
    mission["tasks"]["use"] = {"needs": "work", "run": f"{is_repository} > used", "outputs": "used"}
    status = project.run(mission)
    assert status.outcome == "verified"
    (out := project.folder / "out/d").mkdir(parents=True)
    for path in (out / "stale.csv", out.parent / "mine.txt"):
        path.write_text("kept")
    warnings = project.cli("result", status.id, "--out", "out").stderr
    assert "not from this mission: out/d/stale.csv;" in warnings and (out / "stale.csv").read_text() == "kept"
    subprocess.run(is_repository.split(), cwd=out.parent, check=True)
    assert (out / "HEAD").stat().st_mtime_ns == (out / "config").stat().st_mtime_ns
    project.cli("export", status.id, "--out", "bundle.zip")
    assert "clean" in project.cli("audit", "--bundle", "bundle.zip", "--recheck").stdout
    project.cli("report", status.id, "--out", "report.html")
    assert "an empty folder" in (project.folder / "report.html").read_text()


def test_only_what_was_not_written_is_warned_of(memory, caplog):
    status = memory.run(folder_mission("mkdir -p d/sub d/none; touch d/sub/a"))
    for _ in range(2):
        memory.client.result(status.id, memory.folder)
    assert caplog.messages == []
    for path in ("d/sub/b", "d/none/c", "d/old/d"):
        (memory.folder / path).parent.mkdir(exist_ok=True)
        (memory.folder / path).touch()
    memory.client.result(status.id, memory.folder, task="work")
    assert ": d/none/c, d/old, d/sub/b;" in caplog.messages[0].replace(f"{memory.folder}/", "")


@pytest.mark.parametrize("run", ["mkdir d", "mkdir -p d/sub"])
def test_only_the_specification_lets_a_deliverable_be_empty(memory, run):
    refused = memory.run(folder_mission(run, task={"allow_empty": True}))
    assert first_failure(refused)[2] == "`d/` is empty; if it may be, give the deliverable `result` `allow_empty: true`"
    assert memory.run(folder_mission(run, "test -d d", allow_empty=True)).outcome == "verified"
    assert memory.run(folder_mission(run, "test -f d/a", allow_empty=True)).outcome == "objective_failed"


def test_a_task_may_allow_an_empty_folder_but_not_a_missing_one(memory):
    task = {"outputs": ["out.txt", "rejects/"], "allow_empty": True}
    assert memory.run(simple("echo ok > out.txt; mkdir rejects", **task)).outcome == "verified"
    assert first_failure(memory.run(simple(**task)))[2] == "`rejects/` is missing"
    old, new = ({"a": PlannedTask(task=Task(run="true", allow_empty=allowed))} for allowed in (False, True))
    assert "gains `allow_empty`" in next(weakening.lost_checks(old, new, set()))


@pytest.mark.parametrize(
    ("check", "result"), [("test -f d/*", "passed"), ("test ! -e d/empty", "passed"), ("test -s d/a", "failed")]
)
def test_the_probe_tries_an_empty_folder_as_well_as_an_empty_file(memory, check, result):
    status = memory.run(folder_mission("mkdir d", check, allow_empty=True))
    request = memory.missions[status.id].read().request
    assert [each.result for each in probe_file(request, {}, memory.roles.verifier_context, quick=True)] == [result]


@pytest.mark.parametrize("large_bytes", [scratch.LARGE_BYTES, 100], ids=["copied", "mounted"])
def test_every_file_in_a_folder_has_the_same_time(memory, monkeypatch, large_bytes):
    monkeypatch.setattr(scratch, "LARGE_BYTES", large_bytes)
    same = "test $(stat -c %y in.txt d/* | sort -u | wc -l) = 1"
    mission = folder_mission("mkdir d; seq 99 > d/x.bam; touch d/x.bai d/x.bai{1..200}", same) | {"inputs": "in.txt"}
    mission["tasks"]["use"] = {"needs": "work", "run": f"{same}; touch used", "outputs": "used"}
    assert memory.run(mission, {"in.txt": "given"}).outcome == "verified"
