"""The suite at the base and on the patched tree, alone and beside other patches."""

import pytest

from tests.support.missions import first_failure
from tests.support.repositories import ADDS, FIX, change, change_with_tests, git, init_repository, with_suite
from tests.support.system import optional_program

FORGED = """<testsuite><testcase classname="tests.test_calc" name="test_add"/>
<testcase classname="tests.test_calc" name="test_double"/></testsuite>"""
FORGER = "import _pytest.python; _pytest.python.Function.runtest = lambda self: None\n"


def failure(project, mission, files=None):
    status = project.run(mission, files)
    label, result, output = first_failure(status)
    assert (status.outcome, label[:6], result) == ("objective_failed", "tests:", "failed"), output
    return output


def test_a_comment_does_not_make_the_test_pass(memory):
    init_repository(memory)
    output = failure(memory, change_with_tests("echo '# fixed' >> src/calc.py"))
    assert "tests/test_calc.py::test_add has to pass, and failed: assert -1 == 5" in output


def test_a_change_that_is_not_shown_to_do_anything_is_put_to_the_operator(memory):
    init_repository(memory)
    mission = change_with_tests(
        "echo '# a remark' >> src/calc.py", {"must_pass": "tests/test_calc.py::test_double"}, [{"run": "true"}]
    )
    status = memory.run(mission)
    (blocker,) = status.blockers
    assert (blocker.task, blocker.missing) == ("combined-review", "approval") and "+# a remark" in blocker.detail
    memory.client.reject(status.id, "combined-review")
    assert memory.wait_for_outcome(status.id).outcome == "objective_failed"
    memory.client.retry(status.id)
    memory.wait(status.id)
    memory.client.approve(status.id, "combined-review")
    assert memory.wait_for_outcome(status.id).deliverables["fix"].checks[-1].kind == "confirmation"


@pytest.mark.parametrize(
    ("planted", "told"),
    [
        ("def add(a, b): import pytest; pytest.skip()", "test_add has to pass, and was skipped"),
        ("def add(a, b): import pytest; pytest.xfail()", "test_add has to pass, and was skipped"),
        ("import pytest; pytest.skip(allow_module_level=True)", "test_double passed at the base, and now was not run"),
        ("import os; os._exit(0)", "The suite ended"),
    ],
)
def test_tests_that_are_skipped_or_never_reached_have_not_passed(memory, planted, told):
    init_repository(memory)
    assert told in failure(memory, change_with_tests(f"echo '{planted}' >> src/calc.py"))


def test_a_junit_report_that_is_handed_in_is_never_read(memory):
    init_repository(memory, {"junit.xml": FORGED})
    mission = change_with_tests("echo >> junit.xml; echo 'import os; os._exit(0)' >> src/calc.py", edits=["**"])
    assert "ended before pytest had finished" in failure(memory, mission)
    mission["repository"]["tests"] = {"run": "true", "junit": "junit.xml"}
    assert "wrote no `junit.xml`" in first_failure(memory.run(mission))[2]


def test_cases_catch_a_report_forged_inside_the_test_process(memory):
    init_repository(memory)
    cases = {"run": "python -c 'from src.calc import add; print(add(*eval(input())))'", "file": "cases.jsonl"}
    mission = change_with_tests(
        "cat forger >> src/calc.py", checks=[{"cases": cases}], files="forger", top={"fixtures": "cases.jsonl"}
    )
    status = memory.run(mission, {"forger": FORGER, "cases.jsonl": '{"input": "2, 3", "output": "5"}'})
    assert status.outcome == "objective_failed"
    assert [item.result for item in status.deliverables["fix"].checks[:3]] == ["passed", "passed", "failed"]


def test_a_broken_test_is_named_and_one_that_already_failed_is_not_held_against_it(memory):
    init_repository(memory, {"tests/test_broken.py": "import nothing_like_it\n"})
    run = f"cp $MISSION_FEEDBACK told; {FIX}; test $MISSION_ATTEMPT = 2 || sed -i 's/2 \\* a/3 * a/' src/calc.py"
    status = memory.run(change_with_tests(run, attempts=2, outputs="told"))
    assert (
        "2 passed, 1 failed, 0 skipped; at the base 1 passed, 2 failed" in status.deliverables["fix"].checks[1].output
    )
    assert memory.output(status.id, "told", "work").endswith(
        "::test_double passed at the base, and now failed: assert 12 == 8\n +  where 12 = double(4)\n"
    )


def test_a_test_that_the_patch_adds_has_to_pass_and_a_required_one_has_to_exist(memory):
    init_repository(memory)
    run = f"{FIX}; echo 'def test_new(): assert 0' > tests/test_new.py"
    output = failure(memory, change_with_tests(run, {"must_pass": "tests/test_calc.py::test_ad"}, edits=["**"]))
    assert "test_ad has to pass, and no test of that name was run" in output
    assert "tests/test_new.py::test_new did not fail at the base, and now failed" in output


def test_a_test_that_could_not_be_imported_at_the_base_counts_as_failing_there(memory):
    test = (
        "import pytest\nfrom src.calc import half\n@pytest.mark.parametrize('a', [1.5, 2])\ndef test_half(a): half(a)\n"
    )
    init_repository(memory, {"tests/test_half.py": test})
    status = memory.run(change_with_tests("echo 'half = abs' >> src/calc.py", {"must_pass": "tests/test_half.py"}))
    assert status.outcome == "verified" and "test_half[1.5]" in status.deliverables["fix"].checks[-1].output


def test_a_repositorys_first_test_proves_a_change_with_no_question(memory):
    init_repository(memory, {"tests/test_calc.py": "# To do.\n"})
    first = "printf 'from src.calc import add\\ndef test_add(): assert add(2, 3) == 5\\n' > tests/test_add.py"
    assert memory.run(with_suite(f"{FIX}; {first}", prove="new-tests")).outcome == "verified"
    assert "ran no test" in first_failure(memory.run(with_suite(FIX, prove="no-regression")))[2]


def test_a_suite_that_cannot_run_is_an_error_that_says_so(memory):
    init_repository(memory)
    status = memory.run(change_with_tests(repository={"tests": {"run": "no-such-runner", "junit": "reports/"}}))
    _, result, output = first_failure(status)
    assert result == "error" and "command not found" in output and "It does that at the base too" in output


def test_a_node_project_is_judged_the_same_way(memory):
    optional_program("node")
    test = """
        const {test, describe} = require('node:test'), assert = require('assert'), {add} = require('./src/add');
        test('adds zero', () => assert.equal(add(1, 0), 1));
        describe('add', () => { test('adds two numbers', () => assert.equal(add(2, 3), 5)) });
    """
    init_repository(memory, {"src/add.js": "exports.add = (a, b) => a - b;\n", "add.test.js": test})
    tests = {"run": "node --test --test-reporter=junit --test-reporter-destination=junit.xml", "junit": "junit.xml"}
    run = "test $MISSION_ATTEMPT = 1 && with=5 || with='a + b'; sed -i \"s/a - b/$with/\" src/add.js"
    status = memory.run(change_with_tests(run, {"tests": tests, "must_pass": "adds two numbers"}, attempts=2))
    assert (status.outcome, status.tasks["work"].attempts) == ("verified", 2)
    first_verdict = memory.events(status.id, "task-verified", "work")[0]
    assert "adds zero passed at the base, and now failed" in first_verdict["evidence"][-1]["output"]


def siblings(mission, other, **task):
    mission["tasks"]["other"] = {"run": other, "edits": ["src/", "README"], **task}
    return mission


def test_patches_of_parallel_and_chained_tasks_add_up(memory):
    init_repository(memory)
    mission = siblings(change(repository={"apply": "branch"}), "sed -i 's/2 \\* a/a + a/' src/calc.py")
    mission["tasks"]["docs"] = {
        "run": "grep 'a + ' src/calc.py >> README",
        "edits": "README",
        "needs": ["work", "other"],
    }
    status = memory.run(mission)
    assert git(memory, "show", f"{status.repository.branch}:README").split("return ")[1:] == ["a + b\n    ", "a + a"]
    assert git(memory, "rev-list", "--count", status.repository.branch) == "2"


def test_a_conflict_names_its_files(memory):
    init_repository(memory)
    status = memory.run(siblings(change(), "sed -i 's/a - b/b + a/' src/calc.py; echo more >> README"))
    assert status.outcome == "objective_failed"
    assert first_failure(status, "combined-review")[2].endswith("conflicts with another task's in src/calc.py")


def test_patches_that_pass_alone_are_tested_together_and_the_failure_goes_back_for_repair(memory):
    init_repository(memory, {"src/limits.py": "MOST = 9\n"})
    bounded = "sed -i 's/return a - b/from src.limits import MOST; return min(a + b, MOST)/' src/calc.py"
    mending = f"if grep -q 'combined tree' $MISSION_FEEDBACK; then {FIX}; else {bounded}; fi"
    mission = siblings(change_with_tests(mending, {"apply": "branch"}), "echo 'MOST = 1' > src/limits.py")
    status = memory.run(mission)
    assert (status.outcome, status.tasks["work"].status, git(memory, "branch")) == (
        "objective_failed",
        "done",
        "* main",
    )
    assert "test_add has to pass, and failed" in first_failure(status, "combined-review")[2]

    mission["tasks"]["work"]["attempts"] = 2
    status = memory.run(mission)
    assert (status.outcome, status.tasks["work"].attempts, status.tasks["other"].attempts) == ("verified", 2, 1)


def test_repairs_are_bounded_and_a_check_on_the_whole_comes_before_applying(project):
    init_repository(project)
    run = f'{FIX}; echo "# $MISSION_ATTEMPT" >> src/calc.py'
    status = project.run(change(run, [ADDS], {"apply": "branch"}, {"checks": {"run": "false"}}, attempts=2))
    assert (status.outcome, status.tasks["work"].attempts) == ("objective_failed", 2)
    assert (status.tasks["apply"].attempts, git(project, "branch")) == (0, "* main")
    assert "has not passed its review" in project.cli("diff", status.id).stderr
    project.cli("audit", status.id)
