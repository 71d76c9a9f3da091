"""Reads what one of Rust's test programs printed, among which is whatever its tests' child processes printed."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from workers.coding.runners.shim_calls import NEVER_ENDED
from workers.coding.runners.suite_run import Outcome

START = re.compile(r"running \d+ tests?$")
TEST = re.compile(r"test (.+?)(?: - (?:should panic|compile fail|compile))? \.\.\. ?(.*)")
RESULT = re.compile(r"(?:(ok)|(FAILED)(?: \(.*\))?|ignored(?:, (.*))?)$")
SLOW = re.compile(r"test (.+) has been running for over \d+ seconds")
HEADING = re.compile(r"---- (.+) stdout ----")
SUMMARY = re.compile(r"test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored;")


@dataclass
class ProgramOutput:
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    messages: dict[str, str] = field(default_factory=dict)
    # Whether the program is libtest's at all.
    has_started: bool = False
    # Why there may be more results than these. It follows the words "the suite".
    cut_short: str | None = None


def parse(lines: list[str]) -> ProgramOutput:
    """Read a program's output. Doc tests may come in two rounds, each with its own summary."""
    results, rest = ProgramOutput(), iter(lines)
    for line in rest:
        if START.match(line):
            results.has_started = True
            _read_round(rest, results)
    return results


def _read_round(lines: Iterator[str], results: ProgramOutput) -> None:
    outcomes: dict[str, Outcome | None] = {}
    last, summary, nested = "", None, 0
    for line in lines:
        test = TEST.match(line)
        is_waiting = bool(last) and outcomes[last] is None
        if nested:
            nested += bool(START.match(line)) - bool(SUMMARY.match(line))
        elif test and not is_waiting:
            last = test[1]
            outcomes[last] = None
            _note_result(last, test[2], outcomes, results)
        elif START.match(line):
            # A test has started a test program, often its own.
            nested = 1
        elif slow := SLOW.match(line):
            outcomes.setdefault(slow[1], None)
        elif not is_waiting and line in ("failures:", "successes:"):
            summary = _read_failures(lines, outcomes, results)
            break
        elif not is_waiting and (summary := SUMMARY.match(line)):
            break
        elif last and not test and (is_waiting or RESULT.match(line)):
            _note_result(last, line, outcomes, results)
    for name, outcome in outcomes.items():
        results.outcomes[name] = outcome or "failed"
        if outcome is None:
            results.messages[name] = NEVER_ENDED
            results.cut_short = f"stopped in the middle of `{name}`"
    counts = Counter(outcomes.values())
    if summary is None:
        results.cut_short = results.cut_short or "stopped early"
    elif summary.groups() != tuple(str(counts[outcome]) for outcome in ("passed", "failed", "skipped")):
        results.cut_short = "printed results that don't add up to their summary"


def _note_result(name: str, text: str, outcomes: dict[str, Outcome | None], results: ProgramOutput) -> None:
    if result := RESULT.search(text):
        outcomes[name] = "passed" if result[1] else "failed" if result[2] else "skipped"
        results.messages[name] = result[3] or ""


def _read_failures(
    lines: Iterator[str], outcomes: dict[str, Outcome | None], results: ProgramOutput
) -> re.Match[str] | None:
    """Read what the failed tests printed, up to the summary that follows the list of their names."""
    printed: dict[str, list[str]] = {}
    current: list[str] = []
    summary = None
    for line in lines:
        if (heading := HEADING.match(line)) and outcomes.get(heading[1]) == "failed":
            current = printed.setdefault(heading[1], [])
        elif (summary := SUMMARY.match(line)) and _ends_with_a_list(current, outcomes):
            break
        else:
            current.append(line)
    for name, output in printed.items():
        text = "\n".join(output).rsplit("\nfailures:\n", 1)[0]
        panic = re.search(r"^thread '.*?'(?: \(\d+\))? (panicked at .*)", text, re.MULTILINE | re.DOTALL)
        results.messages[name] = (panic[1] if panic else text).partition("note: run with `RUST_BACKTRACE")[0].strip()
    return summary


def _ends_with_a_list(lines: list[str], outcomes: dict[str, Outcome | None]) -> bool:
    return "failed" not in outcomes.values() or any(line.strip() in outcomes for line in lines[-2:])
