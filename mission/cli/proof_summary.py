"""Prints what an audit found: of the history, of a bundle's signature, and of the checks that were run again."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from mission.cli.terminal import Word, indented, show
from mission.domain.text import one_line

if TYPE_CHECKING:
    from mission.proof.audit import AuditResult
    from mission.proof.bundle import Bundle
    from mission.proof.recheck import Rechecked
    from mission.rules.state import State

MOST_LISTED_PASSES = 200


def print_audit(audited: AuditResult, *findings: str) -> None:
    mission, (checked, *others) = audited.state.mission, findings
    tolerated = f", {mission.tolerated:,} tolerated" if mission.tolerated else ""
    show(f"mission {mission.id} is ", Word(mission.outcome or mission.status), tolerated)
    show(f"clean: {checked} (events: {mission.seq}, artifacts: {len(audited.artifacts)})")
    for line in [*others, *_environments(audited.state)]:
        show(line)
    show(f"head {mission.head}")


def _environments(state: State) -> list[str]:
    from mission.rules import environments

    locks = {name: environments.resolved_by(state, name) for name, step in state.step_rows.items() if step.resolves}
    return [f"{name}: {one_line(str(lock), 100_000)}" for name, lock in locks.items() if lock]


def describe_signature(bundle: Bundle) -> str:
    if bundle.signer:
        return f"signed by the trusted key {bundle.signer}"
    if bundle.has_signature:
        return "its signature was not checked; to check it, add --trust KEY.pub"
    return "it has no signature, so anyone could have written it"


def print_recheck(checks: list[Rechecked]) -> int:
    """List the checks, and return the exit code."""
    counts: Counter[str | None] = Counter()
    show()
    for task, item in checks:
        counts[item.result] += 1
        if item.result != "passed" or counts["passed"] <= MOST_LISTED_PASSES:
            word = Word(f"{item.result or 'not rerun':<11}")
            show(word, f"{item.deliverable or task or 'the whole result'}: {one_line(item.label, 200)}")
            if item.output and (item.result != "passed" or item.always_shown):
                show(indented(item.plain_output, 4))
    if counts["passed"] > MOST_LISTED_PASSES:
        show(f"and {counts['passed'] - MOST_LISTED_PASSES:,} more that passed")
    tally = f"{counts['passed']:,} passed, {counts['failed']:,} failed, {counts[None]:,} not rerun"
    if counts["failed"]:
        show(f"the result does not hold here: {tally}")
    elif not counts["passed"]:
        show(f"no check could be run again, so this shows nothing: {tally}")
    elif counts[None]:
        show(f"only some checks could be run again: {tally}")
    else:
        show(f"rechecked: {tally}")
    return 1 if counts["failed"] else 3 if counts[None] or not counts["passed"] else 0
