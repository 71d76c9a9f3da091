"""The names that a verdict keeps of a repository's tests."""

from functools import partial

from mission.domain.suite_report import Counts, Names, SuiteReport
from workers.output_log import readable


def test_a_long_list_is_counted_and_a_secret_is_masked_before_its_name_is_cut():
    secret = "hunter2-" * 10
    names = Names.of([f"{'x' * 150}[{secret}-{n}]" for n in range(2500)], partial(readable, secrets=[secret]))
    assert (names.total, len(names.first)) == (2500, 2000) and "hunter2" not in "".join(names.first)
    report = SuiteReport(runners=["pytest"], base=Counts(), change=Counts(passed=2500), findings={"flaky": names})
    lines = report.lines(2)
    assert (lines[1], lines[4:]) == ("flaky (2,500):", ["  and 2,498 more"])
