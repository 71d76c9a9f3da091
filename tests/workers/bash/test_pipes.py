"""A pipeline's result doesn't depend on how much was written to it."""

import subprocess

import pytest

from tests.support.missions import first_failure, simple
from workers.bash import pipes

LONG = "(echo ERROR; seq 200000)"
PYTHON = "python3 -c 'print(\"ERROR\\n\" * 200000)'"


def run(script, folder, is_check):
    command = ["bash", "-e", "-o", "pipefail", "-c", pipes.mended(script, is_check)]
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    return done.returncode, done.stdout


@pytest.mark.parametrize("is_check", [True, False])
@pytest.mark.parametrize(
    ("script", "code", "printed"),
    [
        (f"if {LONG} | grep -q ERROR; then exit 7; fi", 7, ""),
        (f"if {PYTHON} | grep -q ERROR; then exit 7; fi", 7, ""),
        (f"! {LONG} | cat | grep -m1 ERROR", 1, "ERROR\n"),
        (f"{LONG} | grep -q ERROR && exit 7 || true", 7, ""),
        (f"{LONG} | grep -q ERROR || exit 7", 0, ""),
        (f'f() {{ {LONG} | head -1; }}; x="$(f)`{LONG} | head -1`"; echo $x', 0, "ERRORERROR\n"),
        ("seq 200000 | head -3", 0, "1\n2\n3\n"),
        ('x=$(seq 200000); echo "$x" | head -1', 0, "1\n"),
        ("yes | tr y n | head -1", 0, "n\n"),
        ("tr -dc a </dev/urandom | head -c 2", 0, "aa"),
        ("while :; do echo y; done | head -1 || true", 0, "y\n"),
        (f"true && {LONG} 2>&1 | # why\n head -1 > f; cat f", 0, "ERROR\n"),
        ("sh -c 'seq 200000 >&2' |& head -1", 0, "1\n"),
        ("cat <<E | head -1\n$(seq 200000)\na | b\nE", 0, "1\n"),
        ("x=$(cat <<'E' | tr a b\na | a\nE\n); echo $x", 0, "b | b\n"),
        # A writer's own failure still counts, whenever it comes.
        ("(seq 200000; exit 3) | head -1", 3, "1\n"),
        ("seq 200000 > f; cat absent f | head -1", 1, "1\n"),
        ("{ false; echo late; } | cat", 1, ""),
        ("seq x | cat", 1, ""),
        ("set +o pipefail; (exit 3) | (exit 4) | true; echo ${PIPESTATUS[*]}", 0, "3 4 0\n"),
        ("false || echo $? | cat", 0, "1\n"),
        ("case 'a|b' in x|'a|b') [[ a =~ a|b ]] && echo é $((1 | 2)) '|' | cat;; esac", 0, "é 3 |\n"),
    ],
)
def test_a_reader_that_leaves_early_changes_nothing(tmp_path, script, code, printed, is_check):
    assert run(script, tmp_path, is_check) == (code, printed)


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("! echo ERROR | grep -q ERROR\ntrue", 1),
        ("true && ! true > f\ntrue", 1),
        ("! false\nif ! true; then exit 7; fi; ! true || echo", 0),
        ("if (echo ERROR; exit 2) | grep -q ERROR; then exit 7; fi", 1),
        ("! (echo ERROR; exit 2) | grep -q ERROR", 1),
        ("! (echo fine; exit 2) | grep -q ERROR", 0),
        # The grammar doesn't know a `for` without `in` or `;`.
        (f"for each do :; done; ! {LONG} | grep -q ERROR", 126),
    ],
)
def test_what_a_check_forbids_fails_it(tmp_path, script, code):
    assert run(script, tmp_path, is_check=True)[0] == code


def test_a_long_log_with_an_error_fails_its_check(memory):
    check = {"run": "if cat out.txt | grep -q ERROR; then exit 1; fi"}
    assert first_failure(memory.run(simple(f"{LONG} > out.txt", [check])))[1:] == ("failed", "exited with code 1")
    assert memory.run(simple("seq 200000 | head -3 > out.txt", [check])).outcome == "verified"
