"""A run that hangs, has no known runner, or leaves a report that can't be trusted."""

import pytest

from mission.config.operator_file import Limits
from tests.support.suites import outcomes, run_tests
from workers.coding.runners import report_files

BEGUN = '{"event": "begun", "case": {"file": "a.py", "suites": [], "name": "hangs", "outcome": "passed"}}'
FAILS = "<testsuite><testcase classname='other' name='fails'><failure/></testcase></testsuite>"


def test_an_unknown_runner_is_known_by_its_exit_code():
    run = run_tests("echo broken; exit 3", {})
    assert (run.runners, run.cases, run.cut_short, run.exit_code, run.printed) == ([], [], None, 3, "broken")


def test_a_timeout_keeps_what_was_seen():
    run = run_tests(f"echo '{BEGUN}' > ../pytest-runner/records/1; sleep 60", {}, timeout=1)
    assert (outcomes(run), run.cut_short) == ({"a.py::hangs": "failed"}, "timed out after 1s")


def test_a_run_that_is_over_a_limit_is_cut_short_and_does_not_exit_well():
    run = run_tests("for n in $(seq 30); do sleep 60 & done; wait", {}, limits=Limits(processes=20))
    assert run.cut_short.startswith("was stopped, as it took more than 20 processes") and run.exit_code


@pytest.mark.parametrize(
    ("command", "fault"),
    [
        ("echo '[1]' > ../pytest-runner/records/1", "a line is not a record of a test"),
        ("ln -s ../../work/a.xml ../node-runner/records/1", "is a link"),
        ("rm -r ../pytest-runner; ln -s work ../pytest-runner", "is a link"),
        ("ln -sf a.xml report.xml", "is a link"),
        ("echo '<testsuite>' > report.xml", "no element found"),
        ("head -c 2M /dev/zero > report.xml", "it is over 1 MB"),
        ("rm report.xml", "exited with code 0 and wrote no `report.xml`"),
    ],
)
def test_a_report_that_cannot_be_read_cuts_the_run_short(command, fault, monkeypatch):
    monkeypatch.setattr(report_files, "LARGEST_REPORT_BYTES", 2**20)
    assert fault in run_tests(f"cp a.xml report.xml; {command}", {"a.xml": FAILS}, junit="report.xml").cut_short


def test_a_report_adds_to_what_the_hooks_saw():
    files = {"test_a.py": "def test_fails(): assert False", "a.xml": FAILS}
    other = "mkdir reports; cp a.xml reports/; touch reports/a.txt; exit 2"
    run = run_tests(f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest; {other}", files, junit="reports/")
    assert outcomes(run) == {"test_a.py::test_fails": "failed", "::fails": "failed"}
    assert (run.runners, run.cut_short, run.exit_code) == (["pytest", "junit"], None, 0)
