"""Runs `go test` with `-json`, and prints what it would have printed without."""

import json
import os
import re
from collections import defaultdict
from typing import Any

from .recording import INSIDE_TESTS, Recording, exec_unrecorded, real_program, show

RUNS_NO_TEST = {"c", "n", "h", "help", "list"}
# Of each test's output. It is only needed for a message.
MOST_LINES_KEPT = 50
ALWAYS_KEPT = re.compile(r"^(PASS|FAIL|panic: |fatal error: )|--- (PASS|FAIL|SKIP): ")


def main(arguments: list[str]) -> None:
    go = real_program("go")
    words = " ".join(argument.replace(" ", "_") for argument in arguments)
    # `-C` has to be the first flag, before or after the command.
    start = re.match(r"(--?C[ =]\S+ )?test( --?C[ =]\S+)?( |$)", words)
    head = arguments[: len(start[0].split())] if start else []
    end = next((index for index, each in enumerate(arguments) if each in ("-args", "--args")), len(arguments))
    own, passed_on = arguments[len(head) : end], arguments[end:]
    flags = set(map(_flag, own))
    if not start or flags & RUNS_NO_TEST or INSIDE_TESTS in os.environ:
        exec_unrecorded([go, *arguments])
    kept = [argument for argument in own if _flag(argument) not in ("failfast", "json")]
    directory = next((re.sub(r"^--?C=", "", each) for each in head if each not in ("test", "-C", "--C")), ".")
    call = Recording([go, *head, "-json", "-count=1", "-failfast=false", *kept, *passed_on], {}, directory)
    printed: dict[tuple[str, str], list[bytes]] = defaultdict(list)
    ran_tests = False
    for line in call.lines():
        if (event := _event(line)) is None:
            ran_tests |= line.startswith(b"FAIL\t")
            call.keep(line)
            show(line)
            continue
        package, test, text = event.get("Package", ""), event.get("Test", ""), event.get("Output", "")
        ran_tests |= bool(package)
        lines = printed[package, test]
        if not package or not text or len(lines) < MOST_LINES_KEPT or ALWAYS_KEPT.search(text):
            call.keep(line)
        lines += [text.encode(errors="replace")] if text and not text.startswith("=== ") else []
        if "json" in flags:
            show(line)
        elif "v" in flags or not test:
            if "v" not in flags and text.startswith("FAIL\t"):
                show(b"".join(b"".join(printed.pop(key)) for key in list(printed) if key[0] == package and key[1]))
            show(text.encode(errors="replace"))
        elif event["Action"] == "fail":
            show(b"".join(lines))
        if event["Action"] in ("pass", "fail", "skip"):
            del printed[package, test]
    call.finish(ran_tests)


def _flag(argument: str) -> str:
    return argument.lstrip("-").removeprefix("test.").partition("=")[0] if argument.startswith("-") else ""


def _event(line: bytes) -> dict[str, Any] | None:
    try:
        event = json.loads(line)
    except ValueError:
        return None
    return event if isinstance(event, dict) and "Action" in event else None
