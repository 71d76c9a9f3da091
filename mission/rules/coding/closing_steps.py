"""Compiles a change to a repository into steps. They are derived from the plan, so no plan can leave them out."""

from graphlib import TopologicalSorter

from mission.domain import change
from mission.domain.mission_file import Specification, Task
from mission.domain.plans import Patch, Request, Step
from mission.domain.task_kinds import APPLY_ADAPTER, COMBINE_ADAPTER
from mission.rules.coding import change_checks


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
        required=change_checks.of_combined_review(specification),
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
            required=[change_checks.APPLIED],
            location=base and base.location,
            summary=base and f"commit to `{change.branch(request, mission_id)}` in {base.location}, on {base.commit}",
            approved_by_change=repository.apply == "merge",
            patches=review.final_patches,
        )
    return steps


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
        step = step.model_copy(
            update={"patches": ordered(upstream[name]), "patch": paths.get(name), "complete": complete}
        )
        if step.patch or any(map(specification.is_change, step.deliverables)):
            step = step.model_copy(update={"required": change_checks.of_planned_step(specification, step)})
        compiled[name] = step
    return compiled, ordered(editors)
