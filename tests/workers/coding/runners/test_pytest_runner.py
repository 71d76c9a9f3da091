"""The real pytest, in the real sandbox."""

import pytest

from tests.support.suites import named, outcomes, run_tests

EVERY_OUTCOME = """
import subprocess, sys, unittest, pytest

def test_fails(): assert 1 == 2, "\\x1b[31m" + "long " * 500
class TestOuter:
    class TestInner:
        @pytest.mark.parametrize("text", ["a::b"])
        def test_passes(self, text): pass
@pytest.mark.skip(reason="no database")
def test_skips(): pass
@pytest.mark.xfail
def test_expected_to_fail(): assert False
@pytest.fixture
def untidy():
    yield
    raise OSError("in teardown")
def test_teardown(untidy): pass
def test_setup(absent): pass
class Old(unittest.TestCase):
    def test_subtests(self):
        for n in (1, 2):
            with self.subTest(n): self.assertEqual(n, 2)
def test_runs_pytest(tmp_path):
    (tmp_path / "test_inner.py").write_text("def test_inner(): assert False")
    assert subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path).returncode == 1
"""
BACKEND = {
    "conftest.py": "raise SystemExit('this is above where pytest looks')",
    "backend/pytest.ini": "[pytest]\naddopts = -x --stepwise --doctest-modules",
    "backend/src/calc.py": "def add():\n    '''\n    >>> 1 + 1\n    2\n    '''",
    "backend/tests/test_all.py": EVERY_OUTCOME,
    "backend/tests/test_days.py": "from calc import days",
    "backend/tests/test_optional.py": "import pytest\npytest.importorskip('absent')",
}
PASSES = "def test_passes(): pass\n"
PLAIN = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest"


@pytest.mark.parametrize("options", ["", "-p xdist -n 1 --junitxml=../report.xml"])
def test_every_test_is_reported_whatever_the_command_and_the_settings_say(options):
    command = f"cd backend && PYTHONPATH=src {PLAIN} {options} && echo went on"
    run = run_tests(command, BACKEND, junit="report.xml" if options else None)
    assert outcomes(run) == {
        "backend/src/calc.py::calc.add": "passed",
        "backend/tests/test_all.py::test_fails": "failed",
        "backend/tests/test_all.py::TestOuter::TestInner::test_passes[a::b]": "passed",
        "backend/tests/test_all.py::test_skips": "skipped",
        "backend/tests/test_all.py::test_expected_to_fail": "skipped",
        "backend/tests/test_all.py::test_teardown": "failed",
        "backend/tests/test_all.py::test_setup": "failed",
        "backend/tests/test_all.py::Old::test_subtests": "failed",
        "backend/tests/test_all.py::test_runs_pytest": "passed",
        "backend/tests/test_optional.py::(whole file)": "skipped",
    }, run.printed
    error = "ImportError: cannot import name 'days' from 'calc' (backend/src/calc.py)"
    assert run.unloaded == {"backend/tests/test_days.py": error}
    assert (run.runners, len(run.cases), run.cut_short, run.exit_code) == (["pytest"], 10, None, 0)
    assert run.printed.endswith("went on")
    assert [case.name for case in run.cases if case.inline] == ["calc.add"]
    assert (named(run, "test_skips").message, len(named(run, "test_fails").message)) == ("no database", 600)
    inner = named(run, "test_passes[a::b]")
    assert inner.prefix == "tests.test_all"
    assert inner.junit_id == ("tests.test_all.TestOuter.TestInner.test_passes[a::b]" if options else "")


@pytest.mark.parametrize("stop", ["os._exit(0)", "pytest.exit('enough', 0)", "raise KeyboardInterrupt"])
def test_a_test_that_ends_the_run_has_failed_and_cuts_it_short(stop):
    text = f"import os, pytest\n{PASSES}def test_stops(): {stop}\ndef test_later(): pass"
    run = run_tests(PLAIN, {"test_a.py": text})
    assert outcomes(run) == {"test_a.py::test_passes": "passed", "test_a.py::test_stops": "failed"}
    assert run.cut_short


def test_tests_that_a_plugin_never_runs_cut_the_run_short():
    run = run_tests(PLAIN, {"test_a.py": PASSES, "conftest.py": "def pytest_runtestloop(): return True"})
    assert (run.cases, run.cut_short) == ([], "ended with 1 of its 1 tests not run")


def test_a_conftest_that_does_not_load_stands_for_its_folder_or_for_everything():
    files = {"test_a.py": PASSES, "more/conftest.py": "import absent", "more/test_b.py": PASSES}
    error = "ModuleNotFoundError: No module named 'absent'"
    run = run_tests(PLAIN, files)
    assert (outcomes(run), run.unloaded) == ({"test_a.py::test_passes": "passed"}, {"more": error})
    run = run_tests(f"{PLAIN} more", files)
    assert (run.runners, run.unloaded, run.exit_code) == (["pytest"], {"*": error}, 0)


def test_a_failure_of_another_kind_keeps_its_exit_code():
    fails = {"test_a.py": "def test_fails(): assert False"}
    assert run_tests(f"{PLAIN} && exit 3", fails).exit_code == 3
    threshold = "def pytest_collection_finish(session): session.testsfailed += 1"
    assert run_tests(PLAIN, {**fails, "conftest.py": threshold}).exit_code == 1


def test_a_run_that_keeps_the_plugin_out_is_known_by_its_exit_code():
    run = run_tests(f"{PLAIN} --noconftest -k 'fails or runs_pytest'", {"test_a.py": EVERY_OUTCOME})
    assert (run.runners, run.exit_code) == ([], 1)
