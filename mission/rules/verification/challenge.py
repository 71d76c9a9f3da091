"""When a mission's checks are tried on damaged copies of its deliverables, and what the result decides."""

from mission.domain.mission_file import Check, Specification
from mission.domain.plans import RequiredCheck
from mission.domain.records import Evidence
from mission.domain.rows import AttemptRow
from mission.rules.state import State

KEY = "challenge"
# After every other check, as only work that passes is worth damaging.
STAGE = 9


def share(specification: Specification) -> str | None:
    """Return the share of the copies below which the operator is asked."""
    return specification.challenge if isinstance(specification.challenge, str) else None


def is_wanted(state: State) -> bool:
    request = state.request
    return bool(request.specification.challenge) or request.author in state.rules.challenged_authors


def required_check(specification: Specification) -> RequiredCheck:
    label, check = "challenge: the checks are tried on damaged copies", Check()
    if wanted := share(specification):
        label = f"challenge: the checks catch {wanted} of the damaged copies, or the operator accepts fewer"
        check = Check(confirm=f"The checks are not shown to catch {wanted} of the damaged copies. Accept the result?")
    return RequiredCheck(KEY, check, "whole", built_in=KEY, label=label, stage=STAGE)


def of_attempt(state: State, attempt: AttemptRow) -> list[RequiredCheck]:
    """List the challenge, if this attempt has it. That is the first to see the whole, before anything is applied."""
    if attempt.task == next(iter(state.mission.closing), None) and is_wanted(state):
        return [required_check(state.request.specification)]
    return []


def allows(state: State, item: Evidence) -> bool:
    """Whether evidence may count as a pass. A verifier's on the challenge has to follow from its own figures."""
    if item.key != KEY or item.kind == "confirmation":
        return True
    wanted = share(state.request.specification)
    return item.challenge is not None and (wanted is None or item.challenge.reaches(wanted))


def tells_of_hidden_checks(state: State) -> bool:
    """Whether the misses have to be kept from whoever does the work. They show what a check or a fixture overlooks."""
    makers = state.steps(list(state.mission.covers.values()))
    checks = [*state.request.specification.all_checks, *(check for step in makers for check in step.task.checks)]
    return bool(state.request.fixtures) or any(check.hidden for check in checks)


def why_left_out(state: State, required: RequiredCheck) -> str | None:
    """Say why a check is not run on damaged copies, or return None if it is."""
    kind = required.check.kind
    if kind.question:
        return "it asks a person"
    if kind.sees_effects:
        return "it reaches outside the sandbox"
    if not kind.counts:
        return "it can only veto"
    if required.scope == "task" and state.mission.planning.author != "person":
        # A plan could raise the figure with a check that only compares the work with itself.
        return "it comes from a plan that no person wrote"
    return None
