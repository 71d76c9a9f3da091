"""The step that a diagnosis starts with: nothing runs until the verifier has seen the symptom."""

from mission.domain.mission_file import Check, Task
from mission.domain.plans import Request, RequiredCheck, Step
from mission.domain.task_kinds import SYMPTOM_ADAPTER

# The step's id, and the key of its check.
SYMPTOM = "symptom"


def symptom_check(check: Check) -> RequiredCheck:
    return RequiredCheck(SYMPTOM, check, "inputs", file=check.file, inverted=True)


def add_symptom_step(mission_id: str, request: Request, steps: dict[str, Step]) -> dict[str, Step]:
    """Put a step before all others. It does no work: only its verdict matters."""
    if (symptom := request.specification.symptom) is None:
        return steps
    first = {name: step.model_copy(update={"follows": [SYMPTOM]}) for name, step in steps.items() if not step.after}
    step = Step(
        id=SYMPTOM,
        task=Task(uses=SYMPTOM_ADAPTER),
        inserted=True,
        precondition=True,
        required=[symptom_check(symptom)],
        dependents=list(first),
    )
    return {SYMPTOM: step, **steps, **first}
