"""Real git repositories for the tests, and missions that change them."""

import subprocess

CALC = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return 2 * a\n"
TESTS = """\
from src.calc import add, double


def test_add():
    assert add(2, 3) == 5


def test_double():
    assert double(4) == 8


def test_never_worked():
    assert False
"""
FILES = {
    "src/__init__.py": "",
    "src/calc.py": CALC,
    "tests/test_calc.py": TESTS,
    "README": "A calculator.\n",
    ".gitignore": "*.log\n",
}
FIX = "sed -i 's/a - b/a + b/' src/calc.py"
PYTEST = {"run": "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q --junitxml=junit.xml", "junit": "junit.xml"}
ADDS = {"run": "python -c 'from src.calc import add; assert add(2, 3) == 5'"}


def git(project, *arguments):
    who = ["-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *who, *map(str, arguments)], cwd=project.folder, text=True).rstrip("\n")


def commit(project, files):
    project.write(files)
    git(project, "add", "--force", "--", *files)
    git(project, "commit", "--quiet", "--message", "A commit")
    return git(project, "rev-parse", "HEAD")


def init_repository(project, files=None, *options):
    git(project, "init", "--quiet", "--initial-branch=main", *options)
    return commit(project, FILES | (files or {}))


def change(run=FIX, checks=(ADDS,), repository=None, top=None, **task):
    """A mission of one task, `work`, that delivers one change, `fix`."""
    kind = {} if "agent" in task else {"run": run}
    return {
        "objective": "Make addition add",
        "repository": {"path": ".", "ref": "main", **(repository or {})},
        "deliverables": {"fix": {"description": "2 + 3 is 5", "checks": list(checks)}},
        "tasks": {"work": {**kind, "edits": ["src/"], "delivers": ["fix"], **task}},
        **(top or {}),
    }


def change_with_tests(run=FIX, repository=None, checks=(), **task):
    """As `change`, judged by the repository's own tests."""
    own = {"tests": PYTEST, "must_pass": ["tests/test_calc.py::test_add"]}
    return change(run, checks, own | (repository or {}), **task)


def with_suite(run, **repository):
    """A mission whose task may edit anything, with `tests` as a bare command and these keys of `repository`."""
    return change(run, (), {"tests": PYTEST["run"].rpartition(" ")[0], **repository}, edits=["./"])


def question(status):
    """Return what the review of a change asks the operator."""
    assert [(each.task, each.missing) for each in status.blockers] == [("combined-review", "approval")], status
    return status.blockers[0]
