"""A mission's verdict in Markdown, as a pull request's body. All text but Mission's own words is set as code."""

import re
from collections.abc import Iterator
from datetime import UTC

from mission.domain.records import Evidence
from mission.domain.text import one_line, safe
from mission.views.status import Status

# GitHub takes 65,536 characters.
MOST_CHARACTERS = 60_000
MOST_OF_ONE_OUTPUT = 6000
MOST_MISSES = 5


def report(status: Status) -> str:
    kept, size = [], 0
    for block in _blocks(status):
        if (size := size + len(block) + 2) > MOST_CHARACTERS:
            kept.append(f"The rest is left out. To see it: `mission status {status.id}`")
            break
        kept.append(block)
    return "\n\n".join(kept) + "\n"


def without_verdict(reason: str) -> str:
    return f"## Mission: not verified\n\n{_block(reason)}\n"


def objections(status: Status) -> Iterator[tuple[str, str]]:
    """Yield the label and the output of each check that failed, and then each question for the operator."""
    failures = (item for task in status.tasks.values() for item in task.evidence if item.against)
    yield from dict.fromkeys(_described(item) for item in [*_checks(status), *failures] if item.against)
    yield from ((each.name, each.detail) for each in status.blockers)


def _blocks(status: Status) -> Iterator[str]:
    verdict = "verified" if status.outcome == "verified" else f"not verified ({status.outcome or status.status})"
    yield f"## Mission: {verdict}"
    yield _block(status.objective)
    facts = [f"Reason: {_span(status.reason)}"] if status.reason else []
    if repository := status.repository:
        facts.append(f"Base: `{repository.base}`, with `prove: {repository.prove}`")
        facts += [f"Tree that passed: `{repository.tree}`"] if repository.tree else []
        facts += [f"Branch: {_span(repository.branch)}"] if repository.branch else []
    if earlier := status.predecessor:
        facts += [f"Goes on from mission `{earlier.mission}`, by `mission {earlier.command}`"]
        facts += [f"Feedback, which no check reads: {_span(text)}" for text in earlier.feedback]
    facts += [f"Tolerated failures: {status.tolerated:,}"] if status.tolerated else []
    facts += [f"Checks written by {status.checks_written_by}", f"Mission `{status.id}`, revision {status.revision}"]
    yield "\n".join(f"- {fact}" for fact in facts)
    for each in status.blockers:
        yield f"### Waiting for {each.missing}"
        yield _block(f"{each.name}\n{each.detail}")
    asked = {each.detail for each in status.blockers}
    for name, deliverable in status.deliverables.items():
        yield f"### {_span(name)}: {deliverable.status}"
        for item in deliverable.checks:
            yield from _evidence(item, item.output not in asked)
    listed = _checks(status)
    failures = (item for task in status.tasks.values() for item in task.evidence if item.against and item not in listed)
    for title, items in (("The whole result", status.checks), ("Failed attempts", list(failures))):
        yield from [f"### {title}"] if items else []
        for item in items:
            yield from _evidence(item, item.output not in asked)
    yield from ["### Decisions"] if status.decisions else []
    for decision in status.decisions:
        when = f"{decision.at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"
        question = f" ({_span(decision.question)})" if decision.question else ""
        yield f"{when}: {_span(decision.by)} {_span(decision.summary)}{question}"
        yield from [_block(decision.reason)] if decision.reason else []
    if status.challenge:
        yield "### Challenge"
        yield _block("\n".join(status.challenge.lines(MOST_MISSES)))


def _checks(status: Status) -> list[Evidence]:
    return [*(item for each in status.deliverables.values() for item in each.checks), *status.checks]


def _described(item: Evidence) -> tuple[str, str]:
    return ("a hidden check", "") if item.hidden else (item.label, item.plain_output)


def _evidence(item: Evidence, with_output: bool) -> Iterator[str]:
    label, output = _described(item)
    yield f"**{item.result or ('open' if item.output else 'not run')}** {_span(label)}"
    if with_output and output and (item.always_shown or item.result != "passed" or item.kind == "confirmation"):
        yield _block(output)
    if item.exceptions:
        yield _block("\n".join(f"exception: {each}" for each in item.exceptions))


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\n[...]\n{text[-most // 2 :]}"


def _ticks(text: str, least: int) -> str:
    """Return more backticks than the text has in a row, so that it can't end its own quotation."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _span(text: str) -> str:
    text = safe(one_line(text, 300))
    return f"{_ticks(text, 1)} {text} {_ticks(text, 1)}"


def _block(text: str) -> str:
    text = shortened(safe(text).strip("\n"), MOST_OF_ONE_OUTPUT)
    return f"{_ticks(text, 3)}text\n{text}\n{_ticks(text, 3)}"
