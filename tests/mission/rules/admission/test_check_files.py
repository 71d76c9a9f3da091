"""An untrusted plan may not change what a task's check runs."""

import pytest

from mission.domain.mission_file import Task
from mission.domain.plans import PlannedTask
from mission.domain.records import Blob
from mission.rules import versions
from mission.rules.admission.check_files import changed_check_files
from tests.support.missions import simple

FILES = {"work.py": "1", "check.py": "1", "rules.py": "1", "answers.csv": "1"}
PYTHON = {"run": "python3 check.py"}


def planned(files=(), **task):
    blobs = {path: Blob(sha256=content, size=1) for path, content in dict(files).items() if content}
    return PlannedTask(task=Task(**task, files=list(blobs)), files=blobs)


def plan(check, files=(), first=(), **changes):
    work = {"run": "python3 work.py", "needs": ["first"], "outputs": ["out.txt"], "checks": [check]} | changes
    return {
        "first": planned(**{"run": "make", "outputs": ["rows.csv"]} | dict(first)),
        "other": planned(run="make", outputs=["csv.py"]),
        "work": planned(FILES | dict(files), **work),
    }


@pytest.mark.parametrize(
    ("check", "change", "path"),
    [
        (PYTHON, {"files": {"check.py": "2"}}, "check.py"),
        (PYTHON, {"files": {"check.py": None}, "outputs": ["out.txt", "check.py"]}, "check.py"),
        (PYTHON, {"files": {"check.py": None}, "first": {"outputs": ["rows.csv", "check.py"]}}, "check.py"),
        (PYTHON, {"files": {"rules.py": "2"}}, "rules.py"),
        (PYTHON, {"files": {"rules.py": "2"}, "run": "python3 rules.py"}, "rules.py"),
        (PYTHON, {"files": {"answers.csv": "2"}}, "answers.csv"),
        (PYTHON, {"files": {"json.py": "1"}}, "json.py"),
        (PYTHON, {"outputs": ["out.txt", "json/"]}, "json/"),
        (PYTHON, {"needs": ["first", "other"]}, "csv.py"),
        ({"plugin": "judge"}, {"files": {"answers.csv": "2"}}, "answers.csv"),
        ({"run": "pytest"}, {"outputs": ["out.txt", "pytest.ini"]}, "pytest.ini"),
        ({"run": "make test"}, {"outputs": ["out.txt", "GNUmakefile"]}, "GNUmakefile"),
        ({"run": 'test -z "$(python3 -m check)"'}, {"files": {"rules.py": "2"}}, "rules.py"),
        ({"run": "python3 work.py --test"}, {"files": {"work.py": "2"}}, "work.py"),
        ({"run": "diff out.txt ./ans*.csv"}, {"files": {"answers.csv": "2"}}, "answers.csv"),
        ({"run": "cmp out.txt rows.csv"}, {"first": {"run": "true"}}, "rows.csv"),
        ({"cases": {"run": "python3 check.py", "file": "cases"}}, {"files": {"check.py": "2"}}, "check.py"),
    ],
)
def test_a_change_to_what_a_check_may_use_is_named(check, change, path):
    (reason,) = changed_check_files(plan(check), plan(check, **change), set())
    assert reason.startswith(f"`work` changes `{path}`, which its check")


@pytest.mark.parametrize(
    ("check", "change"),
    [
        (PYTHON, {"run": "echo ok > out.txt", "attempts": 3}),
        (PYTHON, {"files": {"work.py": "2"}}),
        ({"run": "cmp out.txt rows.csv"}, {"first": {"timeout": 60}}),
        (PYTHON, {"outputs": ["out.txt", "notes.md"]}),
        ({"run": "python3 check.py rows.csv"}, {"first": {"run": "make all"}}),
        ({"run": "grep -qE 'a|b' out.txt && test -s out.txt"}, {"files": {"rules.py": "2", "new.py": "1"}}),
        ({"contains": "ok"}, {"files": {"check.py": "2"}}),
    ],
)
def test_the_work_itself_may_change(check, change):
    assert list(changed_check_files(plan(check), plan(check, **change), set())) == []


def test_a_script_that_an_earlier_task_makes_is_kept_as_it_is_made():
    old, new = (plan(PYTHON, {"check.py": None}, {"run": run, "outputs": ["check.py"]}) for run in ("make", "true"))
    assert "`check.py`" in next(changed_check_files(old, new, set()))


def test_the_reason_says_nothing_of_a_hidden_check():
    hidden = PYTHON | {"hidden": True}
    reasons = changed_check_files(plan(hidden), plan(hidden, {"check.py": "2"}), set())
    assert list(reasons) == ["`work` changes a file that a hidden check may use"]


@pytest.mark.parametrize("version", [1, 2])
def test_a_models_plan_that_writes_its_own_check_waits_under_any_rules(memory, monkeypatch, version):
    mission = simple(checks=[{"contains": "ok"}], top={"replan": True}, files=["check.py"])
    mission["tasks"]["work"]["checks"] = [PYTHON]
    forged = {"run": "echo ok > out.txt; touch check.py", "outputs": ["out.txt", "check.py"], "checks": [PYTHON]}
    memory.script_model({"tasks": {"work": forged}})
    with monkeypatch.context() as patch:
        for later in range(version + 1, versions.latest().version + 1):
            patch.delitem(versions.RULE_SETS, later)
        mission_id = memory.submit(mission, {"check.py": "exit(1)"})
    status = memory.wait(mission_id)
    assert memory.missions[mission_id].row.rules_version == version
    assert status.revision == 1 and "`work` changes `check.py`" in status.blockers[0].detail
    memory.client.approve(mission_id, plan=True)
    assert memory.wait(mission_id).outcome == "verified"
