"""What each release made and promised still holds. Nothing under `released/` is ever changed to make these pass."""

import fcntl
import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.paths import ROOT, SUPPORT

RELEASED = ROOT / "tests/released"
RELEASES = sorted(path for path in RELEASED.iterdir() if (path / "missions").is_dir())
PROGRAM = RELEASED / "0cd11ea/program"
# The ledger of 0cd11ea names a repository in this folder, and a merge can be applied nowhere else.
RECORDED_FOLDER = Path("/tmp/mission-0cd11ea")
# What the model answers to the missions that were recorded with no plan.
PLAN = {"tasks": {"copy": {"run": "cp notes.txt copy.txt", "outputs": ["copy.txt"]}}}

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def run_commands(project, commands):
    """Return what each `mission` command prints. They share a process, since starting one is most of their cost."""
    printed = project.python(SUPPORT / "run_commands.py", json.dumps(commands, default=str)).splitlines()
    assert len(printed) == len(commands) > 0
    return [json.loads(line) for line in printed]


def still_says(then, now):
    """Keys may be added, and what is meant for people may be put another way."""
    if isinstance(then, dict):
        worded = ("remedy", "reason", "detail", "label")
        return all(key in now and (key in worded or still_says(value, now[key])) for key, value in then.items())
    if isinstance(then, list):
        return len(then) == len(now) and all(map(still_says, then, now))
    return then == now


def git(folder, *arguments, given=None):
    return subprocess.check_output(["git", "-C", folder, *arguments], input=given, text=True).strip()


def restore_repositories(release, folder):
    """Make the release's repositories in `folder`, with the commits that they had."""
    for history in release.glob("*.fast-export"):
        git(folder, "init", "--quiet", "--initial-branch=main", "--object-format=sha1", history.stem)
        git(folder / history.stem, "fast-import", "--quiet", given=history.read_text())
        git(folder / history.stem, "reset", "--quiet", "--hard")


@contextmanager
def repositories_at_their_recorded_path(release):
    """Yield the options that give them to a worker. A lock makes test runs on one machine take turns at the path."""
    if release.name != "0cd11ea":
        yield []
        return
    with os.fdopen(os.open(f"{RECORDED_FOLDER}.lock", os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o644)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # A run that was killed leaves the folder behind.
        shutil.rmtree(RECORDED_FOLDER, ignore_errors=True)
        RECORDED_FOLDER.mkdir(mode=0o700)
        try:
            (folder := RECORDED_FOLDER / "project").mkdir()
            restore_repositories(release, folder)
            yield ["--repository", folder]
        finally:
            shutil.rmtree(RECORDED_FOLDER)


def start_roles(fleet, release, repository_options):
    """Start the scheduler last, so that it finds every pool present."""
    fleet.env["MISSION_PLUGINS"] = os.pathsep.join(map(str, release.glob("missions/*.py")))
    program_plugins = ["--plugin", PROGRAM / "plugins.py"]
    fleet.launch("worker", "--concurrency", 1, "--capability", "gpu", "--capability", "spare", *program_plugins)
    fleet.launch("verifier", "--concurrency", 2, *program_plugins)
    if repository_options:
        # It offers just what the recorded worker did, so it reads the queue that the recorded claims name.
        fleet.launch("worker", "--concurrency", 2, *repository_options)
    fleet.wait_until_registered(*fleet.roles)
    fleet.start("scheduler")


def clear_blockers(client, then):
    """Approve or answer each blocker by the digest or the question that the release printed."""
    for blocker in then["blockers"]:
        if blocker["missing"] == "approval":
            assert blocker["digest"]
            client.approve(then["id"], blocker["task"], blocker["digest"], plan=blocker.get("plan", False))
        elif blocker["missing"] == "information":
            client.answer(then["id"], blocker["task"], "blue", question=blocker["name"])


def require_finished(fleet, then):
    """Require that the mission is verified, has its result, and has run no task again that was done."""
    status = fleet.wait_for_outcome(then["id"])
    assert status.outcome == "verified", fleet.cli("status", then["id"], code=None).stdout
    done = {name: task["attempts"] for name, task in then["tasks"].items() if task["status"] == "done"}
    assert {name: status.tasks[name].attempts for name in done} == done, status
    if status.repository is None:
        name, text = ("copy.txt", "The sky is blue.\n") if "copy" in status.deliverables else ("last", "last")
        assert fleet.output(status.id, name) == text
    elif "apply" in status.tasks:
        assert git(status.repository.path, "rev-parse", "main~") == then["repository"]["base"]
        assert "a + b" in Path(status.repository.path, "src/calc.py").read_text()
    else:
        patch = fleet.output(status.id, "change.patch")
        assert "+    return a + b" in patch and "+It adds." in patch


def require_clean_audits(fleet, ids):
    for printed in run_commands(fleet, [["audit", each] for each in ids]):
        assert "clean" in printed


@each_release
def test_all_that_was_promised_is_still_there(release):
    # It takes a second to import, which every pytest-xdist worker would spend while it collects.
    from tests.support import surface

    promised, now = set((release / "surface.txt").read_text().splitlines()), set(surface.lines())
    # What was required may become optional.
    assert sorted(promised - now - {f"{line}, required" for line in now}) == []
    owners = {line.partition(":")[0] for line in promised}
    assert [line for line in now - promised if line.endswith("required") and line.partition(":")[0] in owners] == []


@each_release
def test_its_mission_files_validate(release, project):
    shutil.copytree(release / "missions", project.folder, dirs_exist_ok=True)
    restore_repositories(release, project.folder)
    for printed in run_commands(project, [["validate", file] for file in project.folder.glob("*.yaml")]):
        assert "is valid" in printed


@each_release
def test_its_bundles_audit(release, project):
    outcomes = dict.fromkeys(release.glob("bundle.zip"), "verified")
    if (release / "bundles").is_dir():
        statuses = json.loads((release / "printed.json").read_text())
        for name, mission_id in json.loads((release / "ids.json").read_text()).items():
            then = statuses[f"status {mission_id} --json"]
            outcomes[release / f"bundles/{name}.zip"] = then["outcome"] or then["status"]
    audits = run_commands(project, [["audit", "--bundle", bundle] for bundle in outcomes])
    for outcome, printed in zip(outcomes.values(), audits, strict=True):
        assert "clean" in printed and outcome in printed
    for key in release.glob("key.pub"):
        assert (
            "signed by the trusted key"
            in project.cli("audit", "--bundle", release / "bundle.zip", "--trust", key).stdout
        )


@each_release
def test_its_ledger_opens_whole_and_its_missions_and_a_released_program_go_on(release, fleet, model):
    model.script(PLAN)
    settings = {name: value for name, value in fleet.env.items() if name.startswith("MISSION_")}
    # A lease that ran out on a busy machine would cost an attempt.
    fleet.env = model.environment | settings | {"MISSION_LEASE_SECONDS": "15"}
    fleet.sql("DROP SCHEMA mission CASCADE")
    fleet.sql((release / "ledger.sql").read_text())
    fleet.cli("migrate", MISSION_DATABASE_URL=fleet.url())

    printed = json.loads((release / "printed.json").read_text())
    for command, now in zip(printed, run_commands(fleet, [command.split() for command in printed]), strict=True):
        assert still_says(printed[command], json.loads(now)), command
    statuses = {each["id"]: printed[f"status {each['id']} --json"] for each in printed["list --json"]}
    require_clean_audits(fleet, statuses)
    histories = {each: list(fleet.client.events(each)) for each in statuses}
    deciding = {"mission/approved": "approve", "mission/rejected": "reject", "mission/cancelled": "cancel"}
    recorded = [(deciding[x["type"]], x["by"]) for all_ in histories.values() for x in all_ if x["type"] in deciding]
    listed = [(x.action, x.by) for each in statuses for x in fleet.client.status(each).decisions if not x.plan]
    assert recorded and recorded == [each for each in listed if each[0] in deciding.values()]

    unfinished = [then for then in statuses.values() if then["outcome"] is None]
    assert unfinished
    with repositories_at_their_recorded_path(release) as repository_options:
        start_roles(fleet, release, repository_options)
        for then in unfinished:
            clear_blockers(fleet.client, then)
        for then in unfinished:
            require_finished(fleet, then)
    assert fleet.python(PROGRAM / "greet.py") == "HELLO\n"

    for each, history in histories.items():
        now = list(fleet.client.events(each))
        assert (now if statuses[each]["outcome"] else now[: len(history)]) == history
    require_clean_audits(fleet, statuses)
    run_commands(fleet, [["report", each, "--out", f"{each}.html"] for each in statuses])
    assert all(each in (fleet.folder / f"{each}.html").read_text() for each in statuses)


def test_a_damaged_history_loses_no_check_in_the_migration(fleet):
    release = ROOT / "tests/released/0cd11ea"
    diagnosis = json.loads((release / "ids.json").read_text())["diagnosis"]
    fleet.sql("DROP SCHEMA mission CASCADE")
    fleet.sql((release / "ledger.sql").read_text())
    fleet.sql("UPDATE mission.events SET body = '{' WHERE mission_id = %s AND seq = 2", diagnosis)
    fleet.cli("migrate", MISSION_DATABASE_URL=fleet.url())
    ((step,),) = fleet.sql("SELECT step FROM mission.steps WHERE mission_id = %s AND id = 'symptom'", diagnosis)
    assert [each["key"] for each in step["required"]] == ["symptom"]
    assert "event 2" in fleet.cli("audit", diagnosis, code=1).stderr
