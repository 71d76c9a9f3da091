"""Each report has the shape that the tool named beside it writes."""

from pathlib import Path

import pytest

from workers.coding.runners.junit import parse_junit

PATHS = frozenset({"backend/tests/test_a.py", "test/a.test.js", "src/test/java/app/SumTest.java", "x/b.py", "y/b.py"})
FAILURE = "<failure message='no'/>"


def parse(*cases):
    return parse_junit([f"<testsuite name='all'>{''.join(cases)}</testsuite>".encode()], PATHS, Path("/top"))


def case(classname, name, inside="", more=""):
    return f"<testcase classname='{classname}' name='{name}' {more}>{inside}</testcase>"


@pytest.mark.parametrize(
    ("classname", "name", "more", "expected"),
    [
        ("tests.test_a.TestA", "test_b[1.5]", "", ("backend/tests/test_a.py", ("TestA",), "test_b[1.5]")),  # pytest
        ("test/a.test.js", "leap > 2000", "", ("test/a.test.js", ("leap",), "2000")),  # vitest
        (" sums", " sums", "file='/top/test/a.test.js'", ("test/a.test.js", (), "sums")),  # jest-junit
        ("app.SumTest$Empty", "adds", "", ("src/test/java/app/SumTest.java", ("Empty",), "adds")),  # Surefire
        ("b", "test_in_one_of_two_files", "", ("", (), "test_in_one_of_two_files")),
    ],
)
def test_a_case_is_placed_in_the_tree_and_keeps_its_id(classname, name, more, expected):
    (found,) = parse(case(classname, name, more=more)).cases
    assert (found.file, found.suites, found.name, found.junit_id) == (*expected, f"{classname}.{name}")


def test_what_did_not_load_is_no_test():
    traceback = "<error message='collection failure'>a.py:1: in module\nE   ImportError: no days</error>"
    run = parse(
        case("", "tests.test_a", traceback),
        case("test/a.test.js", "test/a.test.js", FAILURE),
        case("example.com/sum", "[build failed]", "<error message='Build error'>./a.go:3:9: undefined: Days</error>"),
    )
    assert run.cases == []
    assert run.unloaded == {
        "backend/tests/test_a.py": "ImportError: no days",
        "test/a.test.js": "no",
        "example.com/sum": "./a.go: undefined: Days",
    }


@pytest.mark.parametrize(
    ("cases", "expected"),
    [
        ([case("a", "b", FAILURE), case("a", "b", FAILURE), case("a", "b")], [("passed", True)]),
        ([case("app.SumTest", "adds", "<flakyFailure message='no'/>")], [("passed", True)]),
        ([case("a", "b"), case("a", "b", FAILURE)], [("passed", False), ("failed", False)]),
        ([case(" b", " b", FAILURE), case(" b", " b")], [("failed", False), ("passed", False)]),
    ],
)
def test_a_rerun_is_one_case_and_two_tests_of_one_name_are_two(cases, expected):
    assert [(each.outcome, each.retried) for each in parse(*cases).cases] == expected


@pytest.mark.parametrize("marks", ["<skipped type='pytest.xfail'/>", f"<skipped type='todo'/>{FAILURE}"])
def test_an_expected_failure_is_told_from_a_skip(marks):
    (found,) = parse(case("a", "b", marks)).cases
    assert (found.outcome, found.message) == ("skipped", "expected to fail")


def test_characters_that_xml_forbids_are_replaced():
    (found,) = parse(case("a", "b", "<failure message='\x1b&#27;&#x0;&#10;no'/>")).cases
    assert found.message == "\ufffd\ufffd\ufffd\nno"


@pytest.mark.parametrize(
    "broken", [b"", b"<a>" * 5000 + b"</a>" * 5000, b"<?xml version='1.0' encoding='none'?><a/>"], ids=len
)
def test_a_broken_report_cuts_the_run_short_and_the_others_are_read(broken):
    run = parse_junit([broken, case("a", "é").encode("utf-16")], PATHS, Path("/top"))
    assert [each.name for each in run.cases] == ["é"]
    assert run.cut_short.startswith("left a report that can't be read")
