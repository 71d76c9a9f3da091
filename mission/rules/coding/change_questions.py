"""Adds the checks through which the operator decides on a change's exceptions, and on running `setup` on it."""

from dataclasses import replace

from mission.domain.mission_file import Check, Prove, Repository
from mission.domain.plans import Request, RequiredCheck, Step
from mission.rules.coding.change_steps import EFFECT, GUARD, built_in

SETUP = built_in(
    "setup",
    "setup: runs on the change only if the operator allows it",
    Check(confirm="This change alters what `setup` installs. Run `setup` on it, with whatever network `setup` has?"),
    stage=0,
    gate=True,
)
EXCEPTIONS = built_in(
    "exceptions",
    "exceptions: no altered expectation, lost test or protected file, unless the operator accepts it",
    Check(confirm="This change alters what it is judged by. Accept exactly the exceptions below?"),
    stage=4,
)
PROOFS: dict[Prove, str] = {
    "must-pass": "a required test or check that fails at the base now passes",
    "new-tests": "something goes from red to green; the change's own tests count",
    "no-regression": "nothing has to fail at the base",
}


def add_questions(mission_id: str, request: Request, steps: dict[str, Step]) -> dict[str, Step]:
    """Add the question on `setup` to each step that edits, and the one on exceptions to the review."""
    repository = request.specification.repository
    if not (repository and request.specification.changes):
        return steps
    return {
        name: step.model_copy(update={"may_ask": True, "required": _with_questions(repository, step)})
        for name, step in steps.items()
    }


def _with_questions(repository: Repository, step: Step) -> list[RequiredCheck] | None:
    if not (step.patch and step.required):
        return step.required
    effect = replace(EFFECT, label=f"effect (prove: {repository.prove}): {PROOFS[repository.prove]}")
    return [
        GUARD,
        *([SETUP] if repository.again_if else []),
        *(each for each in step.required if each not in (GUARD, EFFECT)),
        *([EXCEPTIONS] if step.combines else []),
        *([effect] if EFFECT in step.required else []),
    ]
