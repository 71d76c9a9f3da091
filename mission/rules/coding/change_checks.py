"""The checks that a change has to pass, beside those that its mission lists. `workers.coding` runs them."""

from mission.domain.mission_file import Check, Specification
from mission.domain.plans import RequiredCheck, Step
from mission.rules.verification import required_checks


def _built_in(name: str, label: str, check: Check, stage: int | None = None) -> RequiredCheck:
    return RequiredCheck(f"repository.{name}", check, "inputs", built_in=name, label=label, stage=stage)


# A patch that the guard refuses is never run.
GUARD = _built_in("guard", "guard: scope, protected paths, secrets, links and size", Check(), stage=0)
# It comes last, so that all else is known to pass on the changed tree.
EFFECT = _built_in(
    "shown",
    "effect: something that fails at the base now passes",
    Check(confirm="Nothing that fails at the base is shown to pass with this change. Accept it?"),
    stage=4,
)
APPLIED = _built_in(
    "applied",
    "applied: the repository has the verified commit",
    Check(confirm="The verifier can't reach the repository. Does it have this commit?"),
)


def _of_patch(specification: Specification) -> list[RequiredCheck]:
    if not (specification.repository and (tests := specification.repository.tests)):
        return [GUARD]
    label = "tests: those that passed at the base, and those of `must_pass`"
    return [GUARD, _built_in("tests", label, Check(timeout=tests.timeout))]


def of_planned_step(specification: Specification, step: Step) -> list[RequiredCheck]:
    """List the checks of a task that edits, or that delivers a change."""
    # The operator confirms a change once, when it is whole.
    usual = (
        each
        for each in required_checks.of_step(specification, step)
        if not (each.question and each.deliverable and specification.is_change(each.deliverable))
    )
    return [*(_of_patch(specification) if step.patch else []), *usual]


def of_combined_review(specification: Specification) -> list[RequiredCheck]:
    own = (each for name in specification.changes for each in required_checks.of_deliverable(specification, name))
    return [
        *_of_patch(specification),
        *(each for each in own if each.check.kind.counts),
        *required_checks.of_whole(specification),
        *([EFFECT] if specification.unconfirmed_changes else []),
    ]


def of_change(specification: Specification, name: str) -> list[RequiredCheck]:
    """List all that one change has to pass on its way, for a view of it."""
    return [
        *_of_patch(specification),
        *required_checks.of_deliverable(specification, name),
        *([EFFECT] if name in specification.unconfirmed_changes else []),
        *([APPLIED] if specification.repository and specification.repository.apply != "patch" else []),
    ]
