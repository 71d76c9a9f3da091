"""How runs are compared, which tests `must_pass` means, and how flaky tests are told from broken ones."""

from dataclasses import replace
from itertools import chain, repeat

import pytest

from tests.support.missions import first_failure
from tests.support.repositories import FIX, init_repository, question, with_suite
from workers.coding import suite
from workers.coding.comparison import Comparison
from workers.coding.must_pass import judge, matching
from workers.coding.results import Results
from workers.coding.runners.suite_run import Case, SuiteRun

OUTCOMES = {"+": "passed", "-": "failed", "?": "skipped", "~": "passed", "!": "skipped"}


def run(tests, **facts):
    """A run from words such as `+a.py/Suite/name`. The sign is the outcome: `~` a retried pass, `!` an xfail."""
    cases = []
    for word in tests.split():
        file, *suites, name = word[1:].split("/")
        message = "expected to fail" * (word[0] == "!")
        cases.append(Case(file, tuple(suites), name, OUTCOMES[word[0]], message, retried=word[0] == "~"))
    return SuiteRun(["pytest"], cases, **facts)


def differences(base, base_tests, change=None, **options):
    results = [Results(run(each) if isinstance(each, str) else each) for each in (base, base_tests, change) if each]
    found = Comparison(results[0], results[1], results[-1], **options).differences
    return {
        kind: [line.split()[0] for line in lines] for kind, lines in vars(found).items() if kind != "renamed" and lines
    }


BROKEN_FILE = run("+b/ok", unloaded={"a": "ImportError: days"})


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        (["+a/x -a/y", "+a/x -a/y"], {}),
        (["+a/x", "-a/x"], {"faults": ["a::x"]}),
        (["?a/x +a/y", "-a/x +a/y"], {"faults": ["a::x"]}),
        (["+a/S/x -a/T/x", "-a/S/x +a/T/x"], {"faults": ["a::S::x"]}),
        (["+a/x -a/x", "-a/x +a/x"], {"faults": ["a::x"]}),
        (["+a/x +a/y", "?a/x +a/y"], {"removed": ["a::x"]}),
        (["+a/x", "-a/x", "+a/x"], {"altered": ["a::x"]}),
        (["+a/x", "-a/x", "+a/renamed"], {"altered": ["a::x"]}),
        (["+a/x +a/y", "+a/x +a/y", "+a/y"], {"removed": ["a::x"]}),
        (["+a/x -a/y", "+a/x +a/y", "+a/y"], {"removed": ["a::x"]}),
        (["+a/x +a/y", "+a/x +a/y", "?a/x +a/y +a/new"], {"removed": ["a::x"]}),
        (["+a/S/x +a/S/y", "+a/S/x +a/S/y", "+a/S/y +a/T/new"], {"removed": ["a::S::x"]}),
        (["+a/x -a/y", "+a/x -a/y", "+a/x"], {"altered": ["a::y"]}),
        (["+a/x -a/y", "+a/x -a/y", "+a/x ?a/y"], {"altered": ["a::y"]}),
        (["+a/x -a/y", "+a/x -a/y", "+a/x +a/y"], {"altered": ["a::y"]}),
        (["+a/x -a/y", "+a/x +a/y", "+a/x"], {"altered": ["a::y"]}),
        (["+a/x -a/y", "+a/x +a/y", "+b/x +b/y"], {}),
        (["+a/x -a/y", "+a/x -a/y", "+a/x -a/renamed"], {}),
        (["+a/x[a] -a/x[b]", "+a/x[a] +a/x[c]"], {"altered": ["a::x[b]"]}),
        (["+a/x -a/y", "+a/x ?a/y"], {"altered": ["a::y"]}),
        (["+a/x -a/y", "+a/x"], {"altered": ["a::y"]}),
        (["+a/x !a/y", "+a/x !a/y", "+a/x"], {"altered": ["a::y"]}),
        (["+a/x !a/y", "+a/x !a/y", "+a/x ?a/y"], {"altered": ["a::y"]}),
        (["+a/x !a/y", "+a/x !a/y", "+a/x +a/renamed"], {"altered": ["a::y"]}),
        (["+a/x !a/y", "+a/x !a/y", "+a/x !a/renamed"], {}),
        (["+a/x !a/y", "+a/x +a/y", "+a/x +a/y"], {}),
        (["+a/x", "+a/x", "+a/renamed"], {}),
        (["+a/x", "+a/x", "+b/S/x"], {}),
        (["+a/S/x", "+a/S/x", "+a/T/y"], {}),
        (["+a/x[0] -a/x[1]", "+a/x[0] -a/x[1]", "+a/x[0] +a/x[1] -a/x[2]"], {}),
        (["+a/x[0] -a/x[1]", "-a/x[0] +a/x[1]"], {"faults": ["a::x[0]"]}),
        (["+a/x[0x7f01ab] -a/y[0x7f01ab]", "+a/x[0x55cd02] -a/y[0x55cd02]"], {}),
        (["+a/x", "+a/x", "+a/x -a/new"], {"faults": ["a::new"]}),
        ([BROKEN_FILE, BROKEN_FILE], {}),
        ([BROKEN_FILE, run("+b/ok", unloaded={"a": "SyntaxError"})], {"faults": ["a"]}),
        ([BROKEN_FILE, "+b/ok +a/x -a/y"], {"faults": ["a::y"]}),
        (["+a/x +a/y +b/ok", BROKEN_FILE], {"faults": ["a"]}),
        (["+a/x +a/y +b/ok", BROKEN_FILE, "+a/x +b/ok"], {"altered": ["a"], "removed": ["a::y"]}),
        (["+a/x +a/y", run("-a/x", cut_short="timed out"), "+a/x +a/y"], {"altered": ["a::x", "the"]}),
        (["+a/x", run("+a/x", exit_code=2)], {"faults": ["the"]}),
        ([run("+a/x", exit_code=2), run("+a/x", exit_code=2)], {}),
    ],
)
def test_only_what_was_seen_counts(runs, expected):
    assert differences(*runs) == expected


def test_until_every_patch_is_in_only_what_passed_at_the_base_has_to_pass():
    assert differences("+a/x", "+a/x", "+a/x -a/new", complete=False) == {}
    assert differences("+a/x +b/ok", BROKEN_FILE, complete=False) == {"faults": ["a"]}


def test_a_file_that_loads_only_as_rewritten_says_how_many_tests_are_at_stake():
    base = Results(run("+a/x +a/y +b/ok"))
    [line] = Comparison(base, Results(BROKEN_FILE), base).differences.altered
    assert line.startswith("a could not be loaded: ImportError: days")
    assert line.endswith("were not run as it has them: 2")


CASES = [
    Case("backend/tests/test_a.py", ("TestA",), "test_x[1.5]", "passed", prefix="tests.test_a"),
    Case("test/leap.test.ts", ("isLeap",), "accepts 2000", "passed"),
    Case("test/base.test.ts", (), "accepts 2000 too", "passed", junit_id=" accepts 2000 too. accepts 2000 too"),
    Case("dates/leap_test.go", ("TestLeap",), "year_2000", "passed", unit="x.org/m/dates", prefix="x.org/m/dates"),
    Case("src/lib.rs", ("tests",), "jaro_works", "passed", unit="strsim (lib)", inline=True),
    Case("src/test/java/org/x/DateTest.java", (), "parses", "passed", prefix="org.x.DateTest"),
]
ENTRIES = [
    "tests/test_a.py::TestA::test_x[1.5]|./backend/|tests.test_a.TestA.test_x|test_x|TestA|backend/tests/test_a.py",
    "test/leap.test.ts > isLeap > accepts 2000|test/leap.test.ts.isLeap > accepts 2000|isLeap accepts 2000|isLeap",
    "test/base.test.ts|accepts 2000 too| accepts 2000 too. accepts 2000 too",
    "TestLeap/year_2000|TestLeap|x.org/m/dates.TestLeap|./dates|x.org/m/dates",
    "tests::jaro_works|jaro_works|src/lib.rs",
    "DateTest#parses|org.x.DateTest.parses|org.x.DateTest|DateTest",
]


@pytest.mark.parametrize(("case", "entries"), list(zip(CASES, ENTRIES, strict=True)))
def test_must_pass_takes_each_runners_way_of_naming_a_test(case, entries):
    results = Results(SuiteRun(["junit"], CASES))
    for entry in entries.split("|"):
        assert [results[test].case for test in matching(entry, results)] == [case], entry
    assert matching("accepts", results) == matching("test_", results) == matching("/", results) == []


@pytest.fixture
def scripted(memory, monkeypatch):
    """Run a mission whose suite gives each side's outcomes of one test in turn, and then the last for ever."""
    init_repository(memory)

    def verdict(base, change, proved="-+", attempts=1, **repository):
        turns = {fixed: chain(signs, repeat(signs[-1])) for fixed, signs in ((False, base), (True, change))}

        def run_suite(context, tests, folder, paths):
            fixed = "a + b" in (folder.work / "src/calc.py").read_text()
            return run(f"{proved[fixed]}a/required {next(turns[fixed])}a/wavering")

        monkeypatch.setattr(suite, "run_suite", run_suite)
        mission = with_suite(FIX, **{"must_pass": "required", **repository})
        mission["tasks"]["work"]["attempts"] = attempts
        return memory.run(mission)

    return verdict


@pytest.mark.parametrize(("base", "change"), [("+-", "-+"), ("+++++-", "-+"), ("+-", "-----+"), ("~", "~")])
def test_a_test_that_is_flaky_on_both_sides_is_named_and_refuses_nothing(scripted, base, change):
    status = scripted(base, change)
    assert status.outcome == "verified" and "flaky (1):\n  a::wavering" in status.deliverables["fix"].checks[1].output


@pytest.mark.parametrize(
    ("base", "change", "told"),
    [("+", "-", "now failed"), ("+-+", "-", "now failed"), ("+", "-+", "now is flaky"), ("+", "~", "now is flaky")],
)
def test_a_change_that_breaks_a_test_or_makes_it_flaky_fails_in_every_attempt(scripted, base, change, told):
    assert f"a::wavering passed at the base, and {told}" in first_failure(scripted(base, change, attempts=2))[2]


def test_a_later_attempt_gets_fresh_runs_and_reruns_can_be_turned_off(scripted):
    assert scripted("+++-", "---+", attempts=2).outcome == "verified"
    assert scripted("+-", "-+", tests={"run": "pytest", "reruns": 0}).outcome == "objective_failed"


def test_a_required_test_may_pass_on_the_runners_own_retry(scripted):
    assert scripted("+", "+", proved="-~").outcome == "verified"


def test_a_flaky_failure_at_the_base_proves_nothing(scripted):
    assert "no test, old or new" in question(scripted("-+", "+", proved="++", must_pass=[], prove="new-tests")).detail


def test_a_required_case_that_the_source_swaps_for_another_has_not_passed():
    after = Results(run("+a/S/sheep +a/S/zzz"))
    faults, asked = judge("S", Comparison(Results(run("+a/S/sheep -a/S/deer")), after, after))
    assert (faults, [line.split()[0] for line in asked]) == ([], ["a::S::deer"])


def test_a_required_test_may_move_with_its_file():
    assert judge("x", Comparison(*(Results(run(each)) for each in ("-a/x", "+a/x", "+b/x")))) == ([], [])


def test_doctests_that_move_to_another_module_are_put_to_the_operator():
    base, moved = run("+a.py/a.half +a.py/a.twice"), run("+b.py/b.half")
    for each in (base, moved):
        each.cases = [replace(case, inline=True) for case in each.cases]
    assert differences(base, moved) == {"removed": ["a.py::a.twice"], "altered": ["a.py::a.half"]}
