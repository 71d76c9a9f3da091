"""Which checks a verdict needs."""

from collections.abc import Iterable

from mission.domain.mission_file import Check, Specification
from mission.domain.paths import only_file
from mission.domain.plans import RequiredCheck, Step
from mission.domain.rows import AttemptRow
from mission.rules.state import State
from mission.rules.verification import challenge


def of_whole(specification: Specification) -> list[RequiredCheck]:
    file = only_file([each.file for each in specification.deliverables.values() if each.file])
    return [
        RequiredCheck(f"checks[{index}]", check, "whole", file=check.file or file)
        for index, check in enumerate(specification.checks)
    ]


def of_deliverable(specification: Specification, name: str) -> list[RequiredCheck]:
    deliverable = specification.deliverables[name]
    file = only_file([deliverable.file] if deliverable.file else [])
    return [
        RequiredCheck(f"deliverables.{name}.checks[{index}]", check, "deliverable", name, check.file or file)
        for index, check in enumerate(deliverable.checks)
    ]


def task_check_key(task: str, index: int) -> str:
    return f"tasks.{task}.checks[{index}]"


def of_step(specification: Specification, step: Step) -> list[RequiredCheck]:
    """List a step's checks: those that it was compiled with, or else its own and its deliverables'."""
    if step.task.each:
        # Its members had the rest.
        own = (each for name in step.deliverables for each in of_deliverable(specification, name))
        return [each for each in (own if step.required is None else step.required) if each.scope == "deliverable"]
    if step.required is not None:
        return step.required
    file = only_file(step.task.outputs)
    planned = (
        RequiredCheck(task_check_key(step.id, index), check, "task", None, check.file or file, index in step.blind)
        for index, check in enumerate(step.task.checks)
    )
    return [*planned, *(each for name in step.deliverables for each in of_deliverable(specification, name))]


def of_attempt(state: State, attempt: AttemptRow) -> list[RequiredCheck]:
    specification = state.request.specification
    if attempt.task:
        return [*of_step(specification, state.step(attempt.task)), *challenge.of_attempt(state, attempt)]
    own = (each for name in specification.deliverables for each in of_deliverable(specification, name))
    # A closing step has already run the checks on the whole, so only those that can change with time run again.
    whole = (each for each in of_whole(specification) if each.check.kind.live or not state.mission.closing)
    return [*(each for each in own if each.check.kind.live), *whole, *challenge.of_attempt(state, attempt)]


def capabilities(checks: Iterable[Check]) -> tuple[str, ...]:
    return tuple(sorted({name for check in checks for name in check.requires}))


def capabilities_of_step(state: State, step: Step) -> tuple[str, ...]:
    """List what the verifier of a step has to have. One verifier runs all of a verdict's checks."""
    own = capabilities(each.check for each in of_step(state.request.specification, step))
    is_review = step.id in state.mission.closing[:1]
    return tuple(sorted({*own, *_of_challenge(state)})) if is_review else own


def capabilities_of_whole(state: State) -> tuple[str, ...]:
    """List what the verifier of the evaluation has to have."""
    specification = state.request.specification
    live = (check for each in specification.deliverables.values() for check in each.checks if check.kind.live)
    whole = (check for check in specification.checks if check.kind.live or not state.mission.closing)
    challenged = () if state.mission.closing else _of_challenge(state)
    return tuple(sorted({*capabilities([*live, *whole]), *challenged}))


def _of_challenge(state: State) -> tuple[str, ...]:
    """List what the challenge needs, which runs the checks of the specification and of the deliverables' makers."""
    if not challenge.is_wanted(state):
        return ()
    specification, makers = state.request.specification, state.steps(sorted({*state.mission.covers.values()}))
    own = (each.check for step in makers for each in of_step(specification, step))
    return capabilities([*own, *specification.checks])


def needs_model(specification: Specification, step: Step) -> bool:
    """Whether a check calls a model. One on the whole counts for every step, or work could not be judged in the end."""
    own = (check for name in step.deliverables for check in specification.deliverables[name].checks)
    return any(check.kind.calls_model for check in (*step.task.checks, *own, *specification.checks))
