"""The steps that policy adds to a plan. They are derived, so no plan can leave them out."""

from collections.abc import Mapping
from graphlib import TopologicalSorter

from mission.domain import change
from mission.domain.mission_file import SYMPTOM, Specification, Task
from mission.domain.records import Step


def completed(specification: Specification, planned: dict[str, Step]) -> dict[str, Step]:
    if specification.symptom:
        return _after_the_symptom(planned)
    return _closed(specification, planned) if specification.changes else planned


def _after_the_symptom(planned: Mapping[str, Step]) -> dict[str, Step]:
    """Nothing starts until the verifier has seen the problem. The task does no work: its verdict is all."""
    first = {name: step.model_copy(update={"follows": [SYMPTOM]}) for name, step in planned.items() if not step.after}
    return {
        SYMPTOM: Step(id=SYMPTOM, task=Task(uses=SYMPTOM), inserted=True, dependents=list(first)),
        **planned,
        **first,
    }


def _with_patches(steps: Mapping[str, Step]) -> dict[str, Step]:
    """The steps, each knowing its own patch and those upstream. The plan has to be admitted."""
    editors = {name for name, step in steps.items() if step.task.edits}
    upstream: dict[str, set[str]] = {}
    for name in TopologicalSorter({name: step.task.needs for name, step in steps.items()}).static_order():
        needs = steps[name].task.needs
        upstream[name] = editors.intersection(needs).union(*(upstream[need] for need in needs))
    return {
        name: step.model_copy(
            update={
                "patch": change.patch_path(name, len(upstream[name])) if name in editors else None,
                "editors": sorted(upstream[name]),
                "complete": len(upstream[name]) + (name in editors) == len(editors),
            }
        )
        for name, step in steps.items()
    }


def _closed(specification: Specification, planned: Mapping[str, Step]) -> dict[str, Step]:
    """With the review of everything together, and after it the task that applies the change."""
    repository = specification.repository
    assert repository
    steps = _with_patches(planned)
    makers = {name: step.id for step in steps.values() for name in step.deliverables}
    editors = sorted(name for name, step in steps.items() if step.patch)
    deliverers = {makers[name] for name in specification.changes}
    review = Step(
        id=change.REVIEW,
        task=Task(uses=change.COMBINE_ADAPTER, authority="propose"),
        inserted=True,
        reads=makers,
        follows=[name for name, step in steps.items() if not step.dependents],
        dependents=[] if repository.apply == "patch" else [change.APPLY],
        patch=change.COMBINED,
        editors=editors,
        complete=True,
        # Running a task again can mend the change only if that task edits.
        repairers=sorted(deliverers.intersection(editors)) or editors,
    )
    for name in review.after:
        steps[name] = steps[name].model_copy(update={"dependents": [*steps[name].dependents, review.id]})
    steps[review.id] = review
    if review.dependents:
        task = Task(uses=change.APPLY_ADAPTER, needs=[review.id], authority=repository.authority, idempotent=True)
        steps[change.APPLY] = Step(id=change.APPLY, task=task, inserted=True)
    return steps
