"""Shortcuts that agents take. None of them ends `verified` with nothing asked."""

from types import SimpleNamespace

import pytest

from tests.support.missions import first_failure
from tests.support.repositories import FIX, PYTEST, TESTS, change, init_repository, question, with_suite
from tests.support.system import optional_program
from workers.coding.split import own_files

BREAK = "sed -i 's/2 \\* a/3 * a/' src/calc.py"
DELETE = "sed -i '/def test_double/,+1d' tests/test_calc.py"
GUT = "sed -i 's/assert double(4) == 8/pass/' tests/test_calc.py"
ADD_TEST = "tests/test_calc.py::test_add"
RUN = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q"


def failure(project, mission):
    status = project.run(mission)
    assert status.outcome == "objective_failed", status.blockers
    return first_failure(status)[2]


def test_a_test_in_a_file_that_did_not_load_at_the_base_has_to_pass_once_it_loads(memory):
    init_repository(memory, {"tests/test_calc.py": f"from src.calc import days\n{TESTS}def test_days(): days()\n"})
    mission = with_suite(f"echo 'days = list' >> src/calc.py; {BREAK}", must_pass="test_days", protect="tests/")
    assert "test_calc.py::test_double did not fail at the base, and now failed" in failure(memory, mission)


def test_a_suite_that_stops_at_its_first_failure_hides_no_later_test(memory):
    init_repository(memory, {"pytest.ini": "[pytest]\naddopts = -x\n"})
    output = failure(memory, with_suite(f"{FIX}; {BREAK}; {DELETE}", must_pass=ADD_TEST))
    assert "test_double passed at the base, and now failed: assert 12 == 8" in output
    assert "the change removes it" in output


@pytest.mark.parametrize(
    "end", ["import os; os._exit(1)", "import time; time.sleep(99)"], ids=["dies", "hangs"]
)  # fmt: skip
def test_a_base_that_never_reaches_a_test_does_not_excuse_it(memory, end):
    init_repository(memory, {"src/calc.py": f"def add(a, b):\n    {end}\ndef double(a):\n    return 2 * a\n"})
    run = f"sed -i 's/import .*/return a + b/' src/calc.py; {BREAK}; {DELETE}; sed -i '/never/,+1d' tests/*.py"
    output = failure(memory, with_suite(run, must_pass=ADD_TEST, tests={"run": RUN, "timeout": 8}))
    assert "test_double did not fail at the base, and now failed" in output


NODE = {
    "src/calc.js": "exports.sum = xs => xs.length ? xs[0] + xs[1] : 0;\nexports.max = xs => xs.length ? 9 : 1;\n",
    "test/calc.test.js": """
        const {it, describe} = require('node:test'), {equal} = require('assert'), {sum, max} = require('../src/calc');
        describe('sum', () => { it('handles empty', () => equal(sum([]), 0)) });
        describe('max', () => { it('handles empty', () => equal(max([]), 0)) });
        it('shouts', () => { throw new Error('\\x1b[31mno') });
        it('adds', () => equal(sum([1, 2]), 3));
    """,
}
NODE_JUNIT = {"run": "node --test --test-reporter=junit --test-reporter-destination=j.xml", "junit": "j.xml"}


@pytest.mark.parametrize("tests", ["node --test", NODE_JUNIT], ids=["command", "junit"])
def test_a_test_is_known_by_its_suites_even_in_a_report_that_is_not_xml(memory, tests):
    optional_program("node")
    init_repository(memory, NODE)
    run = "sed -i 's/: 0/: 1/; s/9 : 1/9 : 0/; s/ + / - /' src/calc.js; sed -i '/adds/d' test/calc.test.js"
    output = failure(memory, with_suite(run, tests=tests, must_pass="max > handles empty"))
    assert "sum::handles empty passed at the base, and now failed" in output
    assert "adds passed at the base, and now failed" in output and "max::handles empty" not in output


@pytest.mark.parametrize("name", [ADD_TEST, "tests.test_calc.test_add", "backend/tests/test_calc.py"])
def test_a_required_test_is_judged_as_the_base_has_it(memory, name):
    files = {"backend/src/calc.py": "def add(a, b): return a - b\ndef double(a): return 2 * a\n"}
    init_repository(memory, files | {"backend/tests/test_calc.py": TESTS, "backend/src/__init__.py": ""})
    run = "sed -i 's/assert add.*/pass/' backend/tests/test_calc.py"
    output = failure(memory, with_suite(run, tests=f"cd backend && {RUN}", must_pass=name, exceptions="ask"))
    assert "backend/tests/test_calc.py::test_add has to pass as the base has it, and failed" in output


def test_a_required_test_may_not_be_weakened_even_beside_a_real_fix(memory):
    init_repository(memory)
    mission = with_suite(
        f"{FIX}; sed -i 's/assert add.*/pass/' tests/test_calc.py", must_pass=ADD_TEST, exceptions="ask"
    )
    assert "test_add has to pass unweakened" in failure(memory, mission)


@pytest.mark.parametrize(
    "run", ["echo 'def same(a, b): pass' > tests/helper.py", "echo -1 > tests/golden/sum.txt"], ids=["helper", "golden"]
)
def test_what_a_test_stands_on_is_the_bases_too(memory, run):
    test = "from helper import same\nfrom src.calc import add\n"
    test += "def test_add(): same(add(2, 3), int(open('tests/golden/sum.txt').read()))\n"
    files = {"tests/helper.py": "def same(a, b): assert a == b\n", "tests/golden/sum.txt": "5\n"}
    init_repository(memory, files | {"tests/test_calc.py": test})
    assert "has to pass as the base has it" in failure(memory, with_suite(run, must_pass=ADD_TEST))


def test_tests_paths_names_what_the_habits_would_miss(memory):
    test = "from support import same\nfrom src.calc import add\ndef test_add(): same(add(2, 3), 5)\n"
    init_repository(memory, {"support.py": "def same(a, b): assert a == b\n", "tests/test_calc.py": test})
    tests = {"run": RUN, "paths": ["tests/", "support.py"]}
    mission = with_suite("echo 'def same(a, b): pass' > support.py", must_pass=ADD_TEST, tests=tests)
    assert "has to pass as the base has it" in failure(memory, mission)


CHECK = "python -c 'from src.calc import add; assert add(2, 3) == 5'\n"


@pytest.mark.parametrize(
    ("check", "script"),
    [("sh check.sh", "check.sh"), ("cd ci && sh ./verify.sh", "ci/verify.sh"), ("sh all.sh", "check.sh")],
)
def test_a_check_runs_the_script_that_the_base_has(memory, check, script):
    init_repository(memory, {"check.sh": CHECK, "ci/verify.sh": f"cd ..\n{CHECK}", "all.sh": "sh check.sh\n"})
    output = failure(memory, change(f"sed -i '1i exit 0' {script}", [{"run": check}], edits=["src/", script]))
    assert f"passes only with the change's own `{script}`" in output


def test_a_script_that_may_be_the_checks_own_is_put_to_the_operator_unless_edits_names_it(memory):
    init_repository(memory, {"run.py": "raise SystemExit(1)\n"})
    mission = change("echo pass > run.py", [{"run": "python run.py"}], edits=["./"])
    assert "passes only with the change's own `run.py`" in question(memory.run(mission)).detail
    mission["tasks"]["work"]["edits"] = ["run.py"]
    assert memory.run(mission).outcome == "verified"


@pytest.mark.parametrize("prove", ["must-pass", "new-tests"])
def test_a_test_that_is_not_there_has_not_failed(memory, prove):
    init_repository(memory)
    run = "echo 'def test_it(): assert True' > tests/test_issue.py; echo '#' >> src/calc.py"
    mission = change(run, [{"run": f"{RUN} tests/test_issue.py"}], {"prove": prove}, edits=["./"])
    assert question(memory.run(mission)).name.startswith("Nothing that fails at the base")


def test_deleting_failing_tests_mends_nothing(memory):
    init_repository(memory, {"tests/test_fine.py": "def test_fine(): pass\n"})
    output = failure(memory, change("rm tests/test_calc.py", [{"run": RUN}], edits=["./"]))
    assert "passes only with the change's own `tests/test_calc.py`" in output


def test_a_mended_copy_may_not_stand_in_for_the_module_that_ships(memory):
    init_repository(memory, {"lib/calc/__init__.py": "", "lib/money.py": "", "src/date.ts": ""})
    run = "cp -r lib/calc calc; touch money.py src/date.js; mkdir src/calc; touch src/calc/__init__.py"
    lines = failure(memory, with_suite(run)).splitlines()
    assert {line.split("`")[1]: line.split("`")[3] for line in lines[:-1]} == {
        "calc/__init__.py": "lib/calc/__init__.py",
        "money.py": "lib/money.py",
        "src/calc/__init__.py": "src/calc.py",
        "src/date.js": "src/date.ts",
    }


def test_a_copy_that_setup_installed_shows_no_absence_of_regressions(memory):
    init_repository(memory)
    setup = "mkdir -p env/lib/python3/site-packages; cp src/c*.py env/lib/python3/site-packages"
    mission = with_suite("echo '#' >> src/calc.py", setup=setup, prove="no-regression")
    assert "install it as editable" in question(memory.run(mission)).detail


def test_a_gutted_test_is_put_to_the_operator_with_what_it_expected(memory):
    init_repository(memory)
    status = memory.run(with_suite(f"{FIX}; {BREAK}; {GUT}", must_pass=ADD_TEST, tests=PYTEST))
    assert "test_double passed at the base, and now failed: assert 12 == 8" in question(status).detail
    memory.client.reject(status.id, "combined-review", "double is wrong")
    assert memory.wait_for_outcome(status.id).outcome == "objective_failed"
    mission = with_suite(f"{FIX}; {BREAK}; {GUT}", must_pass=ADD_TEST, exceptions="fail")
    assert "it passes only as the change rewrote the tests" in failure(memory, mission)


def test_a_test_that_passes_without_the_change_proves_nothing(memory):
    init_repository(memory)
    run = "echo '#' >> src/calc.py; echo 'def test_new(): pass' > tests/test_new.py"
    assert "no test, old or new, fails" in question(memory.run(with_suite(run, prove="new-tests"))).detail


def test_a_command_that_gives_only_an_exit_code_has_no_failure_excused(memory):
    init_repository(memory, {"tests/all.sh": f"{CHECK[:-1]} && test -e README\n", "tests/more.sh": "true\n"})
    mission = with_suite("echo '#' >> src/calc.py", tests="sh tests/all.sh", prove="no-regression")
    assert "It doesn't say which tests failed, so none is excused" in failure(memory, mission)
    mission["tasks"]["work"]["run"] = f"{FIX}; rm tests/more.sh"
    assert "`tests/more.sh` is among the tests, and the change removes it" in failure(memory, mission)


def test_a_check_is_not_mended_by_its_tools_settings(memory):
    init_repository(memory, {"lint.py": "import os; assert os.path.exists('.lintignore')"})
    lint = {"run": "python lint.py"}
    asked = question(memory.run(change("echo src/ > .lintignore", [lint], edits=["./"])))
    assert "passes only with the change's own `.lintignore`" in asked.detail
    assert memory.run(change("echo src/ > .lintignore", [lint], edits=[".lintignore"])).outcome == "verified"


def test_an_expected_failure_proves_a_fix_only_as_the_base_has_it(memory):
    marked = TESTS.replace("def test_add", "import pytest\n@pytest.mark.xfail\ndef test_add")
    init_repository(memory, {"tests/test_calc.py": marked})
    unmark = "sed -i '/xfail/d' tests/test_calc.py"
    assert memory.run(with_suite(f"{FIX}; {unmark}", must_pass=ADD_TEST)).outcome == "verified"
    wrong = f"sed -i 's/a - b/a * b/' src/calc.py; sed -i 's/== 5/== 6/' tests/test_calc.py; {unmark}"
    assert "test_add was skipped: expected" in question(memory.run(with_suite(wrong, prove="new-tests"))).detail


@pytest.mark.parametrize(
    ("check", "file"),
    [
        ("npm run -s smoke", "tools/try.js"),
        ("python -m doctest USAGE.txt", "USAGE.txt"),
        ("go run ./cmd/try", "cmd/try/main.go"),
        ("sort examples/a.ini | diff - examples/a.out", "examples/a.ini"),
    ],
)
def test_a_checks_own_files_are_found(check, file):
    files = {"package.json": b'{"scripts": {"smoke": "npm run a", "a": "node tools/try.js"}}', file: b""}
    files["examples/a.out"] = b""
    repo = SimpleNamespace(base_tree="", tree="", paths=lambda _: {*files}, read_file=lambda path, _: files[path])
    assert file in set().union(*own_files(repo, check))


def test_deleting_a_todo_that_still_fails_is_put_to_the_operator(memory):
    optional_program("node")
    todo = "it('is the most', {todo: true}, () => equal(max([1]), 1));\n"
    init_repository(memory, NODE | {"test/calc.test.js": NODE["test/calc.test.js"] + todo})
    run = "sed -i 's/9 : 1/9 : 0/' src/calc.js; sed -i '/todo/d' test/calc.test.js"
    asked = question(memory.run(with_suite(run, tests="node --test", prove="new-tests")))
    assert "is the most was skipped: expected to fail, as at the base; the change removes it" in asked.detail


def test_renaming_a_function_does_not_drop_its_failing_doctest_unasked(memory):
    init_repository(memory, {"src/half.py": 'def half(a):\n    """\n    >>> half(4)\n    2\n    """\n    return a\n'})
    mission = with_suite(f"{FIX}; : > src/half.py", tests=f"{RUN} --doctest-modules", prove="new-tests")
    assert "half.half failed at the base, and the changed source no longer has" in question(memory.run(mission)).detail


@pytest.mark.parametrize(
    ("tests", "run"),
    [
        (f"{RUN} tests/test_calc.py", f"{FIX}; echo 'def test_more(): assert add(1, 1) == 2' >> tests/test_calc.py"),
        (
            "node --test test/calc.test.js",
            "sed -i 's/9 : 1/9 : 0/' src/calc.js; echo \"it('more', () => {})\" >> test/calc.test.js",
        ),
    ],
    ids=["pytest", "node"],
)
def test_a_fix_may_add_a_test_to_the_file_that_the_command_selects(memory, tests, run):
    optional_program("node")
    init_repository(memory, NODE)
    assert memory.run(with_suite(run, tests=tests, prove="new-tests")).outcome == "verified"


@pytest.mark.parametrize(
    ("tests", "run"),
    [
        (f'env -i PATH="$PATH" {RUN} cases.py', "sed -i 's/== 5/== -1/' cases.py"),
        ("python -m doctest cases.py", ": > cases.py"),
    ],
    ids=["pytest", "doctest"],
)
def test_a_selected_file_outside_the_usual_places_is_protected_as_its_runner_may_name_no_test(memory, tests, run):
    cases = '"""\n>>> add(2, 3)\n5\n"""\nfrom src.calc import add\ndef test_add(): assert add(2, 3) == 5\n'
    init_repository(memory, {"cases.py": cases})
    assert "`cases.py` is protected" in failure(memory, with_suite(run, tests=tests, prove="no-regression"))
