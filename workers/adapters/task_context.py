"""The built-in adapters that run no command: each makes one call or request, and what comes back is its output."""

import hashlib
import json
from collections.abc import Callable
from typing import NamedTuple

from mission.domain.jobs import Job
from mission.domain.mission_file import SYMPTOM
from mission.domain.records import Observation, Outage, Usage
from mission.domain.values import jsonable
from mission.llm.gateway import ModelCallFailed, ProviderDown
from workers.context import WorkerContext
from workers.interrupt import StopSignal
from workers.output_log import masked


class Got(NamedTuple):
    output: bytes | None = None
    # For the log, which is also what it is taken to have said.
    said: bytes = b""
    error: str | None = None
    usage: Usage | None = None
    observation: Observation | None = None
    receipt: str | None = None
    outage: Outage | None = None


def run(job: Job, context: WorkerContext, stop: StopSignal) -> Got:
    # A little longer than the gateway's own limit, which says more.
    with stop.after(job.task.timeout + bool(job.task.model)):
        return ADAPTERS[job.task.adapter](job, context)


# Each loads its libraries when it is first used, so that a worker which runs only commands carries none of them.
def _model(job: Job, context: WorkerContext) -> Got:
    from workers import asking

    try:
        reply = asking.work(job, context)
    except ProviderDown as error:
        return Got(said=str(error).encode(), outage=error.outage)
    except ModelCallFailed as error:
        return Got(error=str(error), usage=error.usage)
    return Got(reply.text.encode(), reply.text.encode(), usage=reply.usage)


def _fetch(job: Job, context: WorkerContext) -> Got:
    from workers.http import transport

    try:
        answer = transport.get(job.task.fetch or "", context.hosts(job.site))
    except (transport.Unreachable, transport.Unusable) as error:
        return Got(error=str(error))
    if 200 <= answer.status < 300 or answer.status in job.task.accept:
        return Got(answer.body, observation=answer.observation)
    error_page = (
        f"it gave {answer.status}; if that is what is to be observed, add `accept: {answer.status}` to the task"
    )
    return Got(said=answer.body[:2000], error=error_page, observation=answer.observation)


def _http(job: Job, context: WorkerContext) -> Got:
    """It follows no redirect, which would take its secrets, or its effect, somewhere that no one approved."""
    from workers.http import transport

    call = job.task.http
    assert call
    content = None if call.body is None else json.dumps(call.body).encode()
    headers = {"idempotency-key": job.idempotency_key} | ({"content-type": "application/json"} if content else {})
    for name, value in call.headers.items():
        if isinstance(value, dict) and value["secret"] not in context.secrets:
            remedy = "declare it under [secrets] in the MISSION_CONFIG file, and list it in the pool's `secrets`"
            return Got(error=f"this pool is not given the secret {value['secret']}; {remedy}")
        headers[name.lower()] = (
            value if isinstance(value, str) else value.get("prefix", "") + context.secrets[value["secret"]]
        )
    try:
        answer = transport.send(call.method, call.url, context.hosts(job.site), headers, content)
    except (transport.Unreachable, transport.Unusable) as error:
        return Got(error=str(error))
    receipt = f"{call.method} {answer.observation}"
    body = masked(answer.body, context.masked)
    error_status = None if 200 <= answer.status < 300 else f"{call.method} {call.url} gave {answer.status}"
    return Got(body, body[:2000], error_status, receipt=receipt)


def _inspect(job: Job, context: WorkerContext) -> Got:
    assert context.snapshot
    at, facts = context.snapshot()
    data = json.dumps(jsonable(facts), indent=1).encode() + b"\n"
    sha256 = hashlib.sha256(data).hexdigest()
    return Got(data, observation=Observation(url="runtime", at=at, sha256=sha256, content_type="application/json"))


ADAPTERS: dict[str, Callable[[Job, WorkerContext], Got]] = {
    "model": _model,
    "fetch": _fetch,
    "http": _http,
    "inspect": _inspect,
    SYMPTOM: lambda job, context: Got(),
}
