"""The real `go test`, in the real sandbox."""

import subprocess

import pytest

from tests.support.suites import named, outcomes, run_tests
from tests.support.system import optional_program

CALC = """
func TestPasses(t *testing.T) { os.Stdout.WriteString("--- FAIL: TestPrinted (0.00s)\\nno end of line") }
func TestTable(t *testing.T) {
    t.Run("a row", func(t *testing.T) { t.Error("1 is not 2") })
    t.Run("slow", func(t *testing.T) { t.Skip("no database") })
}
func TestLater(t *testing.T) {}
"""
CRASHES = """
func TestWaits(t *testing.T) { t.Parallel() }
func TestExits(t *testing.T) { t.Run("fine", func(t *testing.T) {}); t.Run("row", func(t *testing.T) { os.Exit(3) }) }
func TestUnreached(t *testing.T) {}
"""


@pytest.fixture(scope="module")
def mounts():
    return [subprocess.check_output([optional_program("go"), "env", "GOROOT"], text=True).strip()]


def source(body):
    return f'package p\nimport ("os"; "testing")\nvar _ = os.Exit\n{body}\n'


def test_every_outcome_in_a_module_below_the_top(mounts):
    files = {
        "Makefile": "test:\n\tcd api && go test -vet=off -failfast ./...\n",
        "api/go.mod": "module example.com/api\ngo 1.19\n",
        "api/calc_test.go": source(CALC),
        "api/days/days_test.go": source("func TestDays(t *testing.T) { days() }"),
        "api/exits/exits_test.go": source(CRASHES),
        "api/panics/panics_test.go": source('func TestPanics(t *testing.T) { panic("no") }'),
    }
    run = run_tests("make test && echo went on", files, mounts, timeout=300)
    found = outcomes(run)
    # Before Go 1.20, a subtest's result is only told when its parent ends.
    assert found.pop("api/exits/exits_test.go::TestExits::fine", "passed") == "passed"
    assert found == {
        "api/calc_test.go::TestPasses": "passed",
        "api/calc_test.go::TestTable": "failed",
        "api/calc_test.go::TestTable::a_row": "failed",
        "api/calc_test.go::TestTable::slow": "skipped",
        "api/calc_test.go::TestLater": "passed",
        "api/exits/exits_test.go::TestExits": "failed",
        "api/exits/exits_test.go::TestExits::row": "failed",
        "api/panics/panics_test.go::TestPanics": "failed",
    }
    row = named(run, "a_row")
    assert (row.unit, row.prefix, row.message) == ("example.com/api", "example.com/api", "calc_test.go:7: 1 is not 2")
    assert run.unloaded == {"example.com/api/days": "days/days_test.go: undefined: days"}
    assert "`TestExits/row`" in run.cut_short
    assert (run.runners, run.exit_code) == (["go"], 0)
    assert run.printed.endswith("went on") and '"Action"' not in run.printed


def test_a_run_that_cannot_start_fails(mounts):
    run = run_tests("go test ./... && echo went on", {"go.mod": "nonsense"}, mounts)
    assert "unknown directive: nonsense" in run.unloaded["*"]
    assert "went on" not in run.printed


def test_other_commands_are_left_alone(mounts):
    run = run_tests("go version && go nonsense", {"go.mod": "module m"}, mounts)
    assert (run.runners, run.exit_code) == ([], 2)
    assert run.printed.startswith("go version go")


@pytest.mark.parametrize("spoil", ["ln -s /etc/passwd output", "mkfifo output", "printf '\\377{\\n[]' > output"])
def test_a_spoiled_record_cuts_the_run_short(spoil):
    run = run_tests(f"mkdir -p ../go-runner/calls/1; cd ../go-runner/calls/1; {spoil}", {"go.mod": "module m"})
    assert run.cut_short and not run.cases
