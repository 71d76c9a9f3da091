"""Compiles a change to a repository into steps and checks. They are derived, so no plan can leave them out."""

from dataclasses import replace
from graphlib import TopologicalSorter

from mission.domain import change
from mission.domain.mission_file import Check, Specification, Task
from mission.domain.plans import Patch, Request, RequiredCheck, Step
from mission.domain.task_kinds import APPLY_ADAPTER, COMBINE_ADAPTER
from mission.rules.verification import required_checks


def built_in(name: str, label: str, check: Check, stage: int | None = None, gate: bool = False) -> RequiredCheck:
    """Make a check that Mission adds. `workers.checks.verification` lists the code of each."""
    return RequiredCheck(f"repository.{name}", check, "inputs", built_in=name, label=label, stage=stage, gate=gate)


# A patch that the guard refuses is never run.
GUARD = built_in("guard", "guard: scope, protected paths, secrets, links and size", Check(), stage=0)
TESTS = built_in("tests", "tests: those that passed at the base, and those of `must_pass`", Check())
# It comes last, so that all else is known to pass on the changed tree.
EFFECT = built_in(
    "shown",
    "effect: something that fails at the base now passes",
    Check(confirm="Nothing that fails at the base is shown to pass with this change. Accept it?"),
    stage=4,
)
APPLIED = built_in(
    "applied",
    "applied: the repository has the verified commit",
    Check(confirm="The verifier can't reach the repository. Does it have this commit?"),
)


def _patch_checks(specification: Specification) -> list[RequiredCheck]:
    if not (specification.repository and (tests := specification.repository.tests)):
        return [GUARD]
    return [GUARD, replace(TESTS, check=Check(timeout=tests.timeout, requires=tests.requires))]


def _planned_checks(specification: Specification, step: Step) -> list[RequiredCheck]:
    """List the checks of a task that edits, or that delivers a change."""
    checks, changes = required_checks.of_step(specification, step), specification.changes
    # The operator confirms a change once, when it is whole.
    usual = [each for each in checks if not (each.question and each.deliverable in changes)]
    return [*_patch_checks(specification), *usual] if step.patch else usual


def _review_checks(specification: Specification) -> list[RequiredCheck]:
    own = (each for name in specification.changes for each in required_checks.of_deliverable(specification, name))
    return [
        *_patch_checks(specification),
        *(each for each in own if each.check.kind.counts),
        *required_checks.of_whole(specification),
        *([EFFECT] if specification.unconfirmed_changes else []),
    ]


def checks_of_change(specification: Specification, name: str, closing: list[Step]) -> list[RequiredCheck]:
    """List all that one change has to pass on its way, for a view of it. There are no closing steps before a plan."""
    added = [each for step in closing for each in step.required or [] if each.built_in] or _patch_checks(specification)
    if name not in specification.unconfirmed_changes:
        added = [each for each in added if each.key != EFFECT.key]
    last = [each for each in added if each.question and not each.gate]
    return [*(each for each in added if each not in last), *required_checks.of_deliverable(specification, name), *last]


def add_closing_steps(mission_id: str, request: Request, planned: dict[str, Step]) -> dict[str, Step]:
    """Add the review of all edits together, and after it the task that applies them."""
    specification, repository, base = request.specification, request.specification.repository, request.base
    if not (repository and specification.changes):
        return planned
    steps, patches = _with_patches(specification, planned)
    makers = {name: step.id for step in steps.values() for name in step.deliverables}
    editors = {patch.task for patch in patches}
    review = Step(
        id=change.REVIEW,
        task=Task(uses=COMBINE_ADAPTER, authority="propose"),
        inserted=True,
        closing=True,
        required=_review_checks(specification),
        reads=makers,
        follows=[name for name, step in steps.items() if not step.dependents],
        dependents=[] if repository.apply == "patch" else [change.APPLY],
        # Running a task again can mend the change only if that task edits.
        repairers=sorted(editors.intersection(makers[name] for name in specification.changes) or editors),
        patches=patches,
        patch=change.COMBINED,
        complete=True,
        combines=True,
    )
    for name in review.after:
        steps[name] = steps[name].model_copy(update={"dependents": [*steps[name].dependents, review.id]})
    steps[review.id] = review
    if review.dependents:
        steps[change.APPLY] = Step(
            id=change.APPLY,
            task=Task(uses=APPLY_ADAPTER, needs=[review.id], authority=repository.authority, idempotent=True),
            inserted=True,
            closing=True,
            required=[APPLIED],
            location=base and base.location,
            summary=base and f"commit to `{change.branch(request, mission_id)}` in {base.location}, on {base.commit}",
            approved_by_change=repository.apply == "merge",
            patches=review.final_patches,
        )
    return steps


def prove_competitors(mission_id: str, request: Request, steps: dict[str, Step]) -> dict[str, Step]:
    """Where members compete for the whole change, one has to meet `prove` to win, as it would at the review."""
    wanted = set(request.specification.unconfirmed_changes)
    whole = (step for step in steps.values() if wanted and step.task.keep and step.patch and step.complete)
    return steps | {
        step.id: step.model_copy(update={"required": [*(step.required or []), EFFECT]})
        for step in whole
        if wanted.issubset(step.deliverables)
    }


def _with_patches(specification: Specification, steps: dict[str, Step]) -> tuple[dict[str, Step], list[Patch]]:
    """Give each step its own patch and those upstream. Also return every patch, in an order in which they apply."""
    editors = {name for name, step in steps.items() if step.task.edits}
    upstream: dict[str, set[str]] = {}
    for name in TopologicalSorter({name: step.task.needs for name, step in steps.items()}).static_order():
        needs = steps[name].task.needs
        upstream[name] = editors.intersection(needs).union(*(upstream[need] for need in needs))
    # A task has more editors upstream than any of those has. The number is in the path because fingerprints hold it.
    paths = {name: f"{change.PATCHES}{len(upstream[name]):06}-{name}.patch" for name in editors}

    def ordered(names: set[str]) -> list[Patch]:
        return [Patch(name, paths[name]) for name in sorted(names, key=lambda n: (len(upstream[n]), f"{n}.patch"))]

    compiled = {}
    for name, step in steps.items():
        complete = len(upstream[name]) + (name in editors) == len(editors)
        traits = {"patches": ordered(upstream[name]), "patch": paths.get(name), "complete": complete}
        step = step.model_copy(update=traits)
        if step.patch or any(map(specification.is_change, step.deliverables)):
            step = step.model_copy(update={"required": _planned_checks(specification, step)})
        compiled[name] = step
    return compiled, ordered(editors)
