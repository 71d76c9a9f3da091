"""Honest changes of every shape are verified, or end in a fair question, and the verdict says what was tested."""

import pytest

from tests.support.missions import first_failure
from tests.support.repositories import CALC, FIX, TESTS, change, init_repository, question, with_suite

RUN = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q"
ADD_TEST = "tests/test_calc.py::test_add"
HALF = "echo 'def half(a): return a / 2' >> src/calc.py"
HALF_TEST = "printf 'from src.calc import half\\ndef test_half(): assert half(4) == 2\\n' > tests/test_half.py"


def said(status, key):
    """The output of one of Mission's own checks on a verified change."""
    assert status.outcome == "verified", status.blockers or first_failure(status)
    return next(item.output for item in status.deliverables["fix"].checks if item.key == f"repository.{key}")


def test_a_fix_is_proved_by_the_test_that_it_brings_only_where_the_specification_says_so(memory):
    init_repository(memory, {"tests/test_calc.py": TESTS.replace("add(2, 3) == 5", "add(2, 0) == 2")})
    run = f"{FIX}; echo 'def test_sum(): assert add(2, 3) == 5' >> tests/test_calc.py"
    status = memory.run(with_suite(run, prove="new-tests"))
    assert said(status, "shown").endswith("pass on the change: tests/test_calc.py::test_sum")
    assert status.repository.prove == "new-tests" and "new-tests" in status.deliverables["fix"].checks[-1].label
    assert "With `prove: new-tests`" in question(memory.run(with_suite(run))).detail
    by_a_model = with_suite(run, prove="new-tests") | {"author": "model"}
    assert "no person wrote the specification" in question(memory.run(by_a_model)).detail


def test_a_test_that_does_not_load_without_the_change_is_red(memory):
    init_repository(memory)
    assert "test_half" in said(memory.run(with_suite(f"{HALF}; {HALF_TEST}", prove="new-tests")), "shown")
    mission = change(f"{HALF}; {HALF_TEST}", [{"run": f"{RUN} tests/test_half.py"}], {"prove": "new-tests"}, edits="./")
    assert "test_half.py" in said(memory.run(mission), "shown")


def test_a_refactoring_needs_only_to_break_nothing(memory):
    init_repository(memory)
    status = memory.run(with_suite("sed -i 's/2 \\* a/a + a/' src/calc.py", prove="no-regression"))
    assert "it is not shown that anything was mended" in said(status, "shown")


ROWS = """
import os, pytest
@pytest.mark.parametrize("row", [[1], pytest.param([2], marks=pytest.mark.skip), [0], [3]])
def test_row(row): assert row[0]
@pytest.mark.parametrize("f", [lambda: 1, lambda: 2], ids=repr)
def test_callable(f): f()
@pytest.mark.parametrize("name", [os.urandom(4).hex()])
def test_random(name): pass
@pytest.mark.skipif("DATABASE_URL" not in os.environ, reason="needs DATABASE_URL")
def test_database(): pass
"""


def test_ids_that_shift_refuse_nothing_and_the_verdict_reads_like_a_review(memory):
    init_repository(memory, {"tests/test_rows.py": ROWS, "tests/test_cloud.py": "import no_such_sdk\n"})
    run = f"""{FIX}; {HALF}; {HALF_TEST}; sed -i 's/\\[\\[1\\]/[[9], [1]/' tests/test_rows.py
        sed -i 's/test_double/test_twice/' tests/test_calc.py"""
    review = said(memory.run(with_suite(run, must_pass=ADD_TEST)), "tests")
    assert review.startswith("pytest: 9 passed, 2 failed, 2 skipped; at the base 6 passed, 3 failed, 2 skipped\n")
    assert "mended (1):\n  tests/test_calc.py::test_add\n" in review
    assert "\n  tests/test_half.py::test_half\n" in review.partition("added")[2]
    assert "test_calc.py::test_double -> tests/test_calc.py::test_twice" in review
    assert "changed test files (2):\n  tests/test_calc.py\n  tests/test_rows.py\n" in review
    assert "test_rows.py::test_database: needs DATABASE_URL" in review.partition("skipped, so not tested")[2]
    assert "not tested (1):\n  tests/test_cloud.py could not be loaded: ModuleNotFoundError" in review


def test_the_fix_for_an_endless_loop_is_proved(memory):
    hanging = CALC.replace("return a - b", "while b: pass\n    return a - b")
    init_repository(memory, {"src/calc.py": hanging, "tests/test_calc.py": TESTS.partition("def test_never")[0]})
    mission = with_suite(f"{FIX}; sed -i '/while/d' src/calc.py", must_pass=ADD_TEST, tests={"run": RUN, "timeout": 8})
    assert said(memory.run(mission), "shown") == f"failed at the base: {ADD_TEST}"


def test_a_required_file_may_hold_a_test_that_always_skips(memory):
    slow = "import pytest\n@pytest.mark.skip('slow')\ndef test_slow(): pass\n"
    init_repository(memory, {"tests/test_calc.py": TESTS.partition("def test_never")[0] + slow})
    assert "test_slow: slow" in said(memory.run(with_suite(FIX, must_pass="tests/test_calc.py")), "tests")
    assert (
        "test_slow has to pass, and was skipped" in first_failure(memory.run(with_suite(FIX, must_pass="test_slow")))[2]
    )


def test_a_command_with_no_known_runner_is_judged_by_its_exit_code(memory):
    init_repository(memory, {"tests/all.sh": "grep -q 'a + b' src/calc.py\n"})
    status = memory.run(with_suite(FIX, tests="sh tests/all.sh", prove="new-tests"))
    assert said(status, "tests").startswith("judged by its exit code alone")


def test_doctests_are_run_as_the_base_has_them(memory):
    source = 'def add(a, b):\n    """\n    >>> add(2, 0)\n    2\n    """\n    return a - b\n'
    init_repository(memory, {"src/calc.py": source})
    mission = with_suite(f"{FIX}; sed -i 's/(2, 0)/(1, 1)/' src/calc.py", tests=f"{RUN} --doctest-modules src")
    mission["repository"]["prove"] = "new-tests"
    assert "src/calc.py" in said(memory.run(mission), "shown")
    mission["tasks"]["work"]["run"] = "sed -i 's/a - b/a * b/; s/    2$/    0/' src/calc.py"
    assert "it passes only as the change rewrote the tests" in question(memory.run(mission)).detail


def test_one_question_lists_every_exception_and_approving_it_redoes_nothing(memory):
    init_repository(memory, {"tests/test_old.py": "def test_old(): pass\n"})
    run = "sed -i 's/2 \\* a/3 * a/' src/calc.py; sed -i 's/== 8/== 12/' tests/test_calc.py; rm tests/test_old.py"
    status = memory.run(with_suite(f"{run}; touch setup.cfg", exceptions="ask"))
    asked = question(status)
    assert "Accept exactly the exceptions below?" in asked.name and "Nothing that fails" in asked.name
    listed = asked.detail.partition("open: exceptions")[2].partition("open: effect")[0]
    assert "test_double passed at the base, and now failed: assert 12 == 8" in listed
    assert "test_old passed; the change removes it" in listed and "`setup.cfg` is protected" in listed
    memory.client.approve(status.id, "combined-review", asked.digest)
    status = memory.wait_for_outcome(status.id)
    assert (status.tasks["work"].attempts, status.tasks["combined-review"].attempts) == (1, 1)
    assert "confirmed by operator" in said(status, "exceptions") and "test_old" in said(status, "exceptions")


@pytest.mark.parametrize("run", ["touch tests/more.py", "echo >> README", "echo ghp_$(printf a1B2%.0s {1..9}) > src/k"])
def test_protect_edits_and_secrets_are_never_asked_about(memory, run):
    init_repository(memory)
    mission = with_suite(f"{FIX}; {run}", exceptions="ask", protect="tests/")
    mission["tasks"]["work"]["edits"] = ["src/", "tests/"]
    assert first_failure(memory.run(mission))[0].startswith("guard:")


def test_a_file_in_allow_is_judged_as_the_change_has_it(memory):
    init_repository(memory)
    run = f"{FIX}; sed -i 's/2 \\* a/3 * a/' src/calc.py; sed -i '/def test_double/,+1d' tests/test_calc.py"
    assert "test_add" in said(memory.run(with_suite(run, must_pass=ADD_TEST, allow="tests/test_calc.py")), "shown")


SETUP = "mkdir vendor; for name in $(cat requirements.txt); do echo 'import operator as op' > vendor/$name.py; done"
DEPEND = "echo maths > requirements.txt; sed -i 's/return a - b/from vendor.maths import op; return a + b/' src/calc.py"


def test_a_new_dependency_that_setup_has_not_installed_is_explained(memory):
    init_repository(memory, {"requirements.txt": "other\n"})
    output = first_failure(memory.run(with_suite(DEPEND, setup=SETUP, must_pass=ADD_TEST, allow="requirements.txt")))[2]
    assert "ModuleNotFoundError" in output and "add `again_if: [requirements.txt]` to `setup`" in output


def test_setup_runs_on_a_changed_lock_file_only_once_the_operator_has_allowed_it(memory):
    init_repository(memory, {"requirements.txt": "other\n"})
    mission = with_suite(DEPEND, setup={"run": SETUP, "again_if": "requirements.txt"}, must_pass=ADD_TEST)
    mission["tasks"]["docs"] = {"run": "ls vendor/*.py > README", "edits": "README", "needs": "work"}
    status = memory.run(mission)
    (asked,) = status.blockers
    assert (asked.task, asked.missing) == ("work", "approval") and "-other\n+maths" in asked.detail
    assert [item.result for item in status.deliverables["fix"].checks[:3]] == ["passed", None, None]
    memory.client.approve(status.id, "work", asked.digest)
    status = memory.wait_for_outcome(status.id)
    assert (status.outcome, status.tasks["work"].attempts) == ("verified", 1) and "+vendor/maths.py" in memory.diff(
        status.id
    )

    refused = memory.run(mission)
    memory.client.reject(refused.id, "work")
    assert memory.wait_for_outcome(refused.id).outcome == "objective_failed"


def test_the_terminal_shows_the_review_and_what_proved_the_change(project):
    init_repository(project)
    project.write({"mission.json": with_suite(f"{HALF}; {HALF_TEST}", prove="new-tests")})
    printed = project.cli("run", "mission.json").stdout
    assert "added (1):" in printed and "the change's own tests count" in printed


OWN_RUNNER = """\
import runpy
case = '<testcase classname="calc" name="add">%s</testcase><testcase classname="sanity" name="test_sum">%s</testcase>'
found = [runpy.run_path("src/calc.py")["add"](2, 3) == 5, runpy.run_path("sanity.py")["test_sum"]()]
open("report.xml", "w").write("<testsuite>" + case % tuple("<failure/>" * (not ok) for ok in found) + "</testsuite>")
"""


def test_a_classname_marks_a_file_as_a_test_only_if_the_test_is_written_there(memory):
    sanity = "from src.calc import add\ndef test_sum(): return add(1, 1) == 2\n"
    init_repository(memory, {"own_runner.py": OWN_RUNNER, "sanity.py": sanity})
    keys = {"tests": {"run": "python own_runner.py", "junit": "report.xml"}, "must_pass": ["calc.add", "test_sum"]}
    assert memory.run(with_suite(FIX, **keys)).outcome == "verified"
    gutted = with_suite("echo 'def test_sum(): return True' > sanity.py", **keys | {"must_pass": ["test_sum"]})
    assert "test_sum has to pass as the base has it" in first_failure(memory.run(gutted))[2]
