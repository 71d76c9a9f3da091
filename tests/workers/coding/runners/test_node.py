"""The real `node --test`, jest and vitest, in the real sandbox."""

from pathlib import Path

import pytest

from tests.support.suites import named, outcomes, run_tests
from tests.support.system import optional_program

IMPORTS = "const { after, describe, it } = require('node:test');\n"
TWO_SUITES = """
describe('sum', () => { it('handles empty', () => {}); it.skip('skips', () => {}); it.todo('is planned'); });
describe('mean', () => { it('handles empty', () => { throw new Error('\\x1b[31mno') }); });
"""
OF_TWO_SUITES = {
    "test/a.test.js::sum::handles empty": "passed",
    "test/a.test.js::sum::skips": "skipped",
    "test/a.test.js::sum::is planned": "skipped",
    "test/a.test.js::mean::handles empty": "failed",
}
SNAPSHOT = "it('has no snapshot', () => { expect(1).toMatchSnapshot() });"
WRITES_NO_SNAPSHOT = "test ! -e test/__snapshots__ && echo went on"


@pytest.fixture
def node():
    return Path(optional_program("node")).resolve().parent


def run_installed(tool, node, command, files):
    """Run a command in a project that has the tool in its `node_modules`."""
    modules = Path(optional_program(tool)).parent.parent
    link = f"mkdir node_modules && ln -s '{modules}'/{{*,.bin}} node_modules"
    return run_tests(f"{link} && {command} && {WRITES_NO_SNAPSHOT}", files, [node, modules], junit="junit.xml")


def test_node_reports_each_test_in_its_file_and_suites(node):
    starts_a_runner = """it('starts a runner', () => {
        const env = { ...process.env, NODE_TEST_CONTEXT: undefined };
        require('assert').equal(require('child_process').spawnSync('node', ['--test', 'inner.js'], { env }).status, 1);
    });"""
    files = {
        "test/a.test.js": IMPORTS + TWO_SUITES + starts_a_runner,
        "inner.js": "throw 1",
        "test/script.js": "require('assert').ok(1)",
        "test/days.js": IMPORTS + "it('is declared', () => {}); require('../days')",
        "test/untidy.js": IMPORTS + "after(() => { throw new Error('in a hook') }); it('passes', () => {})",
    }
    run = run_tests("NODE_OPTIONS=--no-warnings node --test && echo went on", files, [node])
    assert outcomes(run) == OF_TWO_SUITES | {
        "test/a.test.js::starts a runner": "passed",
        "test/script.js::(whole file)": "passed",
        "test/untidy.js::passes": "passed",
    }
    assert run.unloaded == {"test/days.js": "Error: Cannot find module '../days'", "test/untidy.js": "Error: in a hook"}
    assert (run.runners, run.cut_short, run.exit_code) == (["node --test"], None, 0)
    assert run.printed.endswith("went on")


@pytest.mark.parametrize("stop", ["process.exit(0)", "process.kill(process.pid, 'SIGKILL')"])
def test_a_node_test_that_ends_its_process_has_failed(node, stop):
    text = IMPORTS + f"it('passes', () => {{}}); it('stops', () => {{ {stop} }}); it('is later', () => {{}})"
    run = run_tests("node --test", {"a.test.js": text}, [node])
    assert outcomes(run) == {"a.test.js::passes": "passed", "a.test.js::stops": "failed"}
    assert run.cut_short == "stopped in the middle of `stops`"


def test_nodes_own_junit_report_is_read_with_its_suites_and_its_illegal_characters(node):
    command = "MISSION_INSIDE_TESTS=1 node --test --test-reporter=junit --test-reporter-destination=junit.xml"
    run = run_tests(command, {"test/a.test.js": IMPORTS + TWO_SUITES}, [node], junit="junit.xml")
    assert {(*case.suites, case.name): case.outcome for case in run.cases} == {
        tuple(test.split("::")[1:]): outcome for test, outcome in OF_TWO_SUITES.items()
    }
    assert (run.runners, run.cut_short, run.exit_code) == (["junit"], None, 0)


def test_jest_runs_everything_once_and_keeps_its_reporters(node):
    retried = "jest.retryTimes(1); let tries = 0; it('is flaky', () => { expect(tries++).toBe(1) })"
    files = {
        "package.json": '{"jest": {"bail": 1, "transform": {}, "reporters": ["default", "jest-junit"]}}',
        "test/a.test.js": TWO_SUITES + SNAPSHOT,
        "test/days.test.js": "require('../days')",
        "test/flaky.test.js": retried,
    }
    run = run_installed("jest", node, "node_modules/.bin/jest --runInBand", files)
    others = {"test/a.test.js::has no snapshot": "failed", "test/flaky.test.js::is flaky": "passed"}
    assert outcomes(run) == OF_TWO_SUITES | others, run.printed
    assert run.unloaded == {"test/days.test.js": "Cannot find module '../days' from 'test/days.test.js'"}
    assert (run.runners, len(run.cases), run.cut_short, run.exit_code) == (["jest"], 6, None, 0)
    assert (named(run, "is flaky").retried, named(run, "is flaky").junit_id) == (True, " is flaky. is flaky")
    assert "Test Suites: 2 failed" in run.printed and run.printed.endswith("went on")


def test_vitest_runs_everything_once_and_keeps_its_reporters(node):
    settings = "globals: true, bail: 1, includeSource: ['src/*'], reporters: ['junit'], outputFile: 'junit.xml'"
    files = {
        "vitest.config.mjs": f"export default {{ test: {{ {settings} }} }}",
        "test/a.test.js": TWO_SUITES + SNAPSHOT,
        "test/days.test.js": "import '../days'",
        "test/known.test.js": "it.fails('is known', () => { throw 1 })",
        "src/sum.js": "if (import.meta.vitest) it('is in the source', () => {})",
    }
    run = run_installed("vitest", node, "node_modules/.bin/vitest --watch", files)
    others = {"test/a.test.js::has no snapshot": "failed", "src/sum.js::is in the source": "passed"}
    others["test/known.test.js::is known"] = "skipped"
    assert named(run, "is known").message == "expected to fail"
    assert outcomes(run) == OF_TWO_SUITES | others, run.printed
    assert list(run.unloaded) == ["test/days.test.js"]
    assert (run.runners, len(run.cases), run.cut_short, run.exit_code) == (["vitest"], 7, None, 0)
    assert [case.name for case in run.cases if case.inline] == ["is in the source"]
    assert named(run, "skips").junit_id == "test/a.test.js.sum > skips"
    assert run.printed.endswith("went on")
