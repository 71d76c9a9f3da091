"""Runs a bundle's checks again. The bundle may be anyone's, so only what `recheck_plan` allows is run at all."""

import copy
from collections.abc import Iterator

from mission.domain.outages import HostFault
from mission.domain.records import Evidence
from mission.domain.text import one_line
from mission.domain.values import digest
from mission.proof import recheck_plan
from mission.rules.coding.change_questions import EXCEPTIONS
from mission.rules.state import State
from mission.system.git import GitError
from workers.checks.verification import VerifierContext, run_check_now, run_required
from workers.coding.results import COMMAND
from workers.coding.setup import cached_setup
from workers.coding.suite import Suite
from workers.context import WorkerContext
from workers.environments.installer import BuildFailed
from workers.interrupt import StopSignal
from workers.patched_repo import TreeError
from workers.registries import OFFLINE_HINT
from workers.sandbox.interface import NoSandbox, OverLimit


def recheck(state: State, worker: WorkerContext) -> Iterator[Evidence]:
    """Yield evidence for each check of the plan, in its order. One that could not be run to its end has no result."""
    # Why an environment or `setup` failed, by what it was made from. Each is tried once, as it may be slow to fail.
    setup_faults: dict[str, str | None] = {}
    for verdict in recheck_plan.verdicts(state):
        job = verdict.job(state)
        unsafe = recheck_plan.unsafe_name(job)
        found: list[Evidence] = []
        untested = False
        for check_job in job.check_jobs:
            context, required = VerifierContext(job, check_job, worker, StopSignal()), check_job.required
            context.earlier = found
            why = None if unsafe is None else f"the bundle has the unsafe name {unsafe[:200]!r}"
            why = why or recheck_plan.obstacle(state, verdict.attempt, required)
            if not why and required.key == EXCEPTIONS.key and untested:
                why = "it sums up checks that did not all pass here"
            why = why or _environment_fault(context, setup_faults) or _setup_fault(context, setup_faults)
            found.append(required.evidence(None, why) if why else _run(context))
            untested |= found[-1].result != "passed" and _runs_code(context)
            yield found[-1]


def _runs_code(context: VerifierContext) -> bool:
    return bool(context.required.built_in) or context.required.check.kind.runs_code


def _environment_fault(context: VerifierContext, known: dict[str, str | None]) -> str | None:
    context, job = copy.copy(context), context.job.job
    if job and context.required.check.kind.reruns_task:
        context.environment = job.environment
    elif not _runs_code(context):
        return None
    if (lock := context.environment) and lock.key not in known:
        try:
            with context.built_environment():
                known[lock.key] = None
        except (BuildFailed, TreeError, HostFault, NoSandbox, OSError) as error:
            known[lock.key] = f"its environment can't be built here, with no network: {one_line(str(lock), 200)}"
            return f"{known[lock.key]}\n{str(error).removesuffix(OFFLINE_HINT)}"
    return known[lock.key] if lock else None


def _setup_fault(context: VerifierContext, known: dict[str, str | None]) -> str | None:
    if not (_runs_code(context) or context.required.check.kind.reruns_task):
        return None
    trees = [context.patches, *context.approved_setups] if context.approved_setups else []
    key = digest([list(patches.values()) for patches in trees])
    if key not in known:
        try:
            with cached_setup(context):
                known[key] = None
        except (BuildFailed, TreeError, GitError, HostFault, NoSandbox, OverLimit, OSError) as error:
            known[key] = "`setup` fails here, where it has no network"
            return f"{known[key]}:\n{str(error).removesuffix(OFFLINE_HINT)}"
    return known[key]


def _run(context: VerifierContext) -> Evidence:
    found = run_check_now(context, _run_and_require_tests)
    if found.result is None:
        return found.model_copy(update={"output": f"a person would have to decide it:\n{found.output}"})
    return found.model_copy(update={"result": None}) if found.result == "error" else found


def _run_and_require_tests(context: VerifierContext) -> Evidence:
    """The tester excuses what fails at the base too. Here that may be every test, for want of a tool."""
    found = run_required(context)
    if context.required.built_in == "tests" and found.result == "passed":
        results = Suite(context).change
        if not (results[COMMAND].passed or any(test.kind == "test" for test in results.passing)):
            return found.model_copy(update={"result": "error", "output": f"no test passes here:\n{found.output}"})
    return found
