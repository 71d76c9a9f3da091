"""The check of a step that resolves an environment. Its evidence holds the lock."""

from dataclasses import replace

from mission.domain.check_kinds.check_kind import evidence
from mission.domain.records import Evidence, Lock
from mission.domain.values import grouped
from mission.rules.environments import ENVIRONMENT
from workers.checks import empty_output
from workers.checks.verification import VerifierContext
from workers.environments import building
from workers.environments.installer import BuildFailed


def check(context: VerifierContext) -> Evidence:
    step, by_person = context.step, not context.job.untrusted
    assert step and step.task.environment
    try:
        lock = building.resolve(context.builder(by_person), step.task.environment, context.files, by_person)
    except BuildFailed as error:
        return evidence("error", str(error), broken=True)
    if step.id == ENVIRONMENT and not by_person and (weak := _weak_deliverable(context, lock)):
        problem = f"no check of `{weak}` is shown to fail on an empty output in it"
        return evidence("error", f"{problem}; submit a new mission with a check that does", broken=True)
    return evidence("passed", str(lock), lock=lock)


def _weak_deliverable(context: VerifierContext, lock: Lock) -> str | None:
    """Finish the probe of an untrusted specification, whose commands could not run before this was approved."""
    found = empty_output.probe(replace(context.mission, environment=lock), context.worker, True, context.stop)
    results = grouped((item.deliverable, item.result) for item in found)
    return next((name for name, own in results.items() if "failed" not in own), None)
