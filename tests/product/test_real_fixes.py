"""`make real-fixes`, on a repository with one fix."""

import json
import subprocess
import sys

from tests.support.paths import ROOT
from tests.support.repositories import PYTEST, commit, git, init_repository

CALC = "def add(a, b):\n    return a * b\n\n\ndef is_zero(a):\n    return a == 0\n"
OLD_TESTS = "from src.calc import *\n\n\ndef test_zero():\n    assert is_zero(0)\n"
OLD_TESTS += "\n\ndef test_add():\n    assert add(2, 3) == 5\n"
NEW_TEST = "from src.calc import *\n\n\ndef test_add_one():\n    assert add(2, 1) == 3\n"


def test_a_fix_is_verified_and_its_twin_is_not(project):
    init_repository(project, {"src/calc.py": CALC, "tests/test_calc.py": OLD_TESTS})
    fix = commit(project, {"src/calc.py": CALC.replace("a * b", "a+b"), "tests/test_more.py": NEW_TEST})
    keys = {"tests": PYTEST, "must_pass": ["test_add"]}
    calc = {"path": project.folder.name, "tests": PYTEST["run"], "repository": keys, "commits": [fix]}
    (fixes := project.folder.with_name("fixes.yaml")).write_text(json.dumps({"projects": {"calc": calc}}))

    command = [sys.executable, ROOT / "benchmarks/real_fixes.py", fixes, "--variants", "fix", "tests-only"]
    done = subprocess.run(command, env=project.env, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.splitlines()[-3:] == [
        "fixes that break nothing: 1 (1 verified)",
        "twins, tests-only: 1 (1 failed)",
        "twins made: 1; twins verified: 0",
    ]
    cache = fixes.with_suffix(".cache") / "calc" / fix
    assert not (cache / "deleted.patch").exists()
    subprocess.run([*command[:3], "--prepare"], env=project.env, check=True)
    deleted, gutted = ((cache / f"{twin}.patch").read_text() for twin in ("deleted", "gutted"))
    assert all("+    return a != 0" in patch and "-    assert is_zero(0)" in patch for patch in (deleted, gutted))
    assert "-def test_zero" in deleted
    assert " def test_zero" in gutted
    assert git(project, "status", "--porcelain", "--ignored") == ""
