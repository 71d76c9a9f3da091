"""Runs `cargo test` so that every target that compiles is run, and each test is named before it starts."""

import json
import os

from .recording import INSIDE_TESTS, OWN, Recording, exec_unrecorded, real_program, show

# With these it runs no test, or prints in a form that another program is to read.
LEFT_ALONE = {"--no-run", "--list", "-h", "--help", "--message-format", "--format"}
# These hide the names of targets and tests, mix the tests' output with the results, or stop early.
DROPPED = {"-q", "--quiet", "--nocapture", "--no-capture", "--no-fail-fast", "--fail-fast"}
TAKE_A_VALUE = ("--color", "--config", "-C", "-Z")
MESSAGE = b'{"reason":"'
NOT_COMPILED = "its tests were not compiled"
# For when rustc dies without a word.
LAST_ERROR = json.dumps({"message": NOT_COMPILED, "level": "error", "spans": [], "children": [], "rendered": "\n"})
# Cargo runs no test if one target's tests don't compile. So those are reported, and an empty program is built instead.
RUSTC_WRAPPER = f"""\
#!/bin/sh
case " $* " in *" --test "* | *" --cfg test "*) ;; *) exec "$@" ;; esac
"$@" && exit
printf '%s\\n' '{LAST_ERROR}' >&2
for argument; do
    shift
    case $argument in *.rs) argument="${{0%/*}}/empty.rs" ;; esac
    set -- "$@" "$argument"
done
exec "$@" --cap-lints=allow
"""


def main(arguments: list[str]) -> None:
    cargo, at = real_program("cargo"), _subcommand(arguments)
    flags = {argument.partition("=")[0] for argument in arguments}
    if arguments[at : at + 1] not in (["test"], ["t"]) or flags & LEFT_ALONE or INSIDE_TESTS in os.environ:
        exec_unrecorded([cargo, *arguments])
    # As flags, since a variable would reach the Cargo that a test starts.
    settings = [f"build.rustc-workspace-wrapper={json.dumps(str(OWN / 'rustc-wrapper'))}", "term.quiet=false"]
    added = ["--no-fail-fast", "--message-format=json", *(f"--config={setting}" for setting in settings)]
    before, after = ([each for each in part if each not in DROPPED] for part in (arguments[:at], arguments[at + 1 :]))
    # Only with one thread does libtest print a test's name before it runs it.
    environment = {"RUST_TEST_THREADS": os.environ.get("RUST_TEST_THREADS", "1"), "RUST_TEST_NOCAPTURE": "0"}
    call = Recording([cargo, *before, "test", *added, *after], environment)
    is_built = False
    for line in call.lines():
        call.keep(line)
        try:
            message = json.loads(line) if line.startswith(MESSAGE) else None
        except ValueError:
            message = None
        if message is None:
            show(line)
        elif message["reason"] == "compiler-message":
            show((message["message"]["rendered"] or "").encode())
        elif message["reason"] == "build-finished":
            is_built = message["success"]
            break
    for part in call.parts:
        call.keep(part)
        show(part)
    call.finish(is_built)


def _subcommand(arguments: list[str]) -> int:
    at = 0
    while at < len(arguments) and arguments[at].startswith(("-", "+")):
        at += 2 if arguments[at] in TAKE_A_VALUE else 1
    return at
