"""The real `cargo test`, in the real sandbox."""

import subprocess

import pytest

from tests.support.suites import named, outcomes, run_tests
from tests.support.system import optional_program
from workers.coding.runners import libtest

LIB = """
/// ```
/// assert_eq!(my_calc::one(), 1);
/// ```
pub fn one() -> u8 { 1 }
mod parts;
"""
PARTS = """
#[cfg(test)]
mod tests {
    use std::io::Write;
    #[test] fn fails() { println!("test printed ... ok"); panic!("1 is not 2") }
    #[test] #[ignore = "no database"] fn is_ignored() {}
    #[test] #[should_panic] fn panics() { panic!() }
    #[test] fn writes() { std::io::stdout().write_all(b"\\ntest written ... FAILED\\nno end of line").unwrap() }
}
"""
WORKSPACE = {
    "rs/Cargo.toml": '[workspace]\nmembers = ["calc", "days"]\nresolver = "2"',
    "rs/calc/Cargo.toml": '[package]\nname = "my-calc"\nversion = "0.1.0"\nedition = "2021"',
    "rs/calc/src/lib.rs": LIB,
    "rs/calc/src/parts.rs": PARTS,
    "rs/calc/tests/aborts.rs": "#[test] fn a() {} #[test] fn b() { std::process::exit(0) } #[test] fn c() {}",
    "rs/days/Cargo.toml": '[package]\nname = "days"\nversion = "0.1.0"\n[lib]\ndoctest = false\n'
    '[[test]]\nname = "script"\nharness = false',
    "rs/days/src/lib.rs": "#[test] fn new() { days(); }",
    "rs/days/tests/script.rs": "fn main() { std::process::exit(1) }",
}


@pytest.fixture(scope="module")
def mounts():
    optional_program("cargo")
    return [subprocess.check_output([optional_program("rustc"), "--print", "sysroot"], text=True).strip()]


def test_every_outcome_in_a_workspace_below_the_top(mounts):
    run = run_tests("cd rs && cargo test -q -- --nocapture && echo went on", WORKSPACE, mounts, timeout=300)
    assert outcomes(run) == {
        "rs/calc/src/lib.rs::one": "passed",
        "rs/calc/src/parts.rs::parts::tests::fails": "failed",
        "rs/calc/src/parts.rs::parts::tests::is_ignored": "skipped",
        "rs/calc/src/parts.rs::parts::tests::panics": "passed",
        "rs/calc/src/parts.rs::parts::tests::writes": "passed",
        "rs/calc/tests/aborts.rs::a": "passed",
        "rs/calc/tests/aborts.rs::b": "failed",
        "rs/days/tests/script.rs::(whole file)": "failed",
    }
    assert [(named(run, name).unit, named(run, name).inline) for name in ("one", "fails", "a")] == [
        ("my-calc (doc)", True),
        ("my-calc (lib)", True),
        ("my-calc (test aborts)", False),
    ]
    assert "1 is not 2" in named(run, "fails").message and named(run, "is_ignored").message == "no database"
    assert run.unloaded == {"days (lib)": "cannot find function `days` in this scope"}
    assert run.cut_short == "stopped in the middle of `b`, in my-calc (test aborts)"
    assert (run.runners, run.exit_code) == (["cargo"], 0)
    assert run.printed.endswith("went on") and '"reason"' not in run.printed


def test_a_library_that_does_not_compile_leaves_nothing_to_run(mounts):
    files = {"Cargo.toml": '[package]\nname = "a"\nversion = "0.1.0"', "src/lib.rs": "pub fn f() { g() }"}
    run = run_tests("cargo test && echo went on", files, mounts)
    assert (run.unloaded, run.cases) == ({"*": "cannot find function `g` in this scope"}, [])
    assert "went on" not in run.printed


def test_the_results_of_a_program_that_a_test_starts_are_not_the_suites():
    inner = "running 1 test\ntest inner ... FAILED\ntest result: FAILED. 0 passed; 1 failed; 0 ignored;"
    outer = f"running 1 test\ntest outer ... \n{inner}\nok\ntest result: ok. 1 passed; 0 failed; 0 ignored;"
    results = libtest.parse(outer.split("\n"))
    assert (results.outcomes, results.cut_short) == ({"outer": "passed"}, None)


def test_results_that_do_not_add_up_cut_the_run_short():
    printed = "running 1 test\ntest a ... ok\ntest b ... ok\ntest result: ok. 1 passed; 0 failed; 0 ignored;"
    assert "don't add up" in libtest.parse(printed.split("\n")).cut_short
