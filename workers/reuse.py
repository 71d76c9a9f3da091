"""The reuse key, a hash of all that a task could see. Two attempts with one key are the same work."""

from collections.abc import Callable, Sequence

from mission.domain import file_sets
from mission.domain.jobs import Job
from mission.domain.mission_file import BESIDE_THE_WORK
from mission.domain.records import Report
from mission.domain.values import digest
from workers.context import WorkerContext

# Given jobs with their keys, this returns the reports of the earlier attempts that they may take, by the jobs' tokens.
Lookup = Callable[[Sequence[tuple[Job, str]]], dict[str, Report]]

# Any other field of a job, and any other key of its task, is part of the key. So one that is added later is, too.
NOT_OF_THE_JOB = {"token", "attempt", "approved", "idempotency_key", "merging", "feedback", "briefing", "reuse"}
# Like feedback, this keeps the outputs from any mission but one that the operator tells to take them.
NOT_OF_THE_JOB |= {"prior"}
# These either decide only how it is judged, or choose files, variables and packages that the job itself lists.
NOT_OF_THE_TASK = BESIDE_THE_WORK | {"needs", "files", "inputs", "only_params", "env", "environment"}
NOT_OF_THE_TASK |= {"allow_empty", "idempotent"}


class EarlierWork:
    """What the jobs of one message may take. The first that asks looks them all up, so a batch shares one commit."""

    def __init__(self, jobs: Sequence[Job], look_up: Lookup) -> None:
        self._takers = {job.token: job for job in jobs if job.reuse and job.reuse.may_take}
        self._look_up = look_up
        self._found: dict[str, tuple[str | None, Report | None]] = {}

    def find(self, job: Job, worker: WorkerContext) -> tuple[str | None, Report | None]:
        """Return a job's key, and the report that it takes. A batch's jobs have one demand, and so one `worker`."""
        if job.token not in self._takers:
            return key(job, worker), None
        if not self._found:
            keys = {token: key(each, worker) for token, each in self._takers.items()}
            wanted = [(self._takers[token], own) for token, own in keys.items() if own]
            taken = self._look_up(wanted) if wanted else {}
            self._found = {token: (own, taken.get(token)) for token, own in keys.items()}
        return self._found[job.token]


def key(job: Job, worker: WorkerContext, ran_seconds: float | None = None) -> str | None:
    """Hash all that a job could see on this worker. Return None if its outputs may be neither taken nor given.

    If that is for the size of the mounts, a job may still get its key once it has run for long enough.
    """
    if job.reuse is None:
        return None
    seen: dict[str, object] = {name: value for name, value in vars(job).items() if name not in NOT_OF_THE_JOB}
    base, repository = job.mission.request.base, job.mission.request.specification.repository
    seen |= {
        "task": job.task.model_dump(mode="json", exclude=NOT_OF_THE_TASK, exclude_defaults=True),
        "files": file_sets.name_of(job.files),
        "prompt": job.reuse.prompt,
        "environment": job.environment and job.environment.key,
        "patches": list(job.patches),
        "approved_setups": [list(each.items()) for each in job.approved_setups],
        "sources": [[each.path, each.observation.url, each.observation.content_type] for each in job.sources],
        "mission": base and [base.commit, base.private, base.subfolder, base.tags, base.linked_tree],
        "setup": repository and [repository.setup, repository.tests and repository.tests.junit],
    }
    if repository and repository.setup and job.mission.environment:
        seen["environment_of_setup"] = job.mission.environment.key
    if job.task.kind.requires == "model":
        # A model that the task names with its provider is the same on any worker, and is in the task.
        is_named = ":" in str(job.task.params.get("model"))
        model = None if is_named else worker.gateway and worker.gateway.model.name
        return digest(seen | {"variables": None, "environment": None, "model": model})
    if worker.secrets:
        return None
    if job.task.kind.requires == "agent":
        seen["agent"] = worker.agent and [worker.agent.name, worker.agent.table]
    stamps, view, private = worker.host_stamps, worker.sandbox.view, job.mission.private
    if ran_seconds is not None:
        host = stamps.after(view, private, ran_seconds)
    else:
        host = stamps.now(view, private) if job.reuse.may_take else stamps.recent(view, private)
    return host and digest(seen | {"host": host, "sandbox": worker.sandbox.name})
