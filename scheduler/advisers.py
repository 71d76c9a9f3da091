"""Asks a model to plan a mission, or to order its ready tasks. The model is shown no hidden check or fixture."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from mission.artifacts import Store
from mission.domain.events import Consulted
from mission.domain.fleet import FleetMember
from mission.domain.jobs import Consultation
from mission.domain.paths import select, without_slash
from mission.domain.plans import PlannedTask
from mission.domain.records import Files
from mission.domain.templates import ITEM
from mission.domain.text import titled
from mission.domain.values import canonical
from mission.errors import Fault, Invalid
from mission.intake import parsing
from mission.llm import guide
from mission.llm.gateway import NO_MODEL, Gateway, Reply
from mission.llm.metering import Meter
from mission.llm.provider_errors import ModelCallFailed, OverBudget, ProviderDown
from mission.llm.reply_text import json_object

PLANNING_SECONDS = 600
# Nothing of the mission starts meanwhile.
DECIDING_SECONDS = 60
KEPT_CHARACTERS = 20_000
MOST_FAILURES_SHOWN = 20

PLANNER = f"""\
You plan work for a runtime in which a separate verifier checks every result. The specification is fixed.
Reply with one JSON object and nothing else: {{"tasks": {{...}}}}, the whole plan.

{guide.PLAN}

{guide.CHECKS}

When you replan, repeat unchanged each task that is done, so that its work is kept. Keep every check and approval."""
DECIDER = """\
You choose which of a mission's ready tasks start first: those that others wait for, or that may fail or take long.
Reply with one JSON object and nothing else: {"order": ["the id to start first", "the next", ...]}"""


class Advice(NamedTuple):
    event: Consulted
    plan: dict[str, PlannedTask] | None = None


def consult(
    job: Consultation, gateway: Gateway | None, meter: Meter, members: list[FleetMember], store: Store, who: str
) -> Advice:
    """Make one call to the model. Only planning raises ProviderDown, since tasks can always go in the plan's order."""
    consulted = partial(Consulted, token=job.token, verifier=who)
    if gateway is None:
        return Advice(consulted(result="no_model", problem=NO_MODEL))
    deciding = job.adviser == "decider"
    system, seconds = (DECIDER, DECIDING_SECONDS) if deciding else (PLANNER, PLANNING_SECONDS)
    prompt = _decider_prompt(job) if deciding else _planner_prompt(job, members, store)
    try:
        send = partial(gateway.call, system, prompt, seconds, job.mission.priced, as_json=True)
        # A planner has the mission to itself, and a decider must not keep the tasks waiting.
        reply = meter.call(partial(gateway.estimate, system + prompt), send, pause=None)
    except OverBudget as error:
        return Advice(consulted(result="failed", problem=str(error), shortfall=error.shortfall))
    except ProviderDown as error:
        if not deciding:
            raise
        return Advice(consulted(result="failed", problem=str(error), usage=error.usage[0] if error.usage else None))
    except ModelCallFailed as error:
        return Advice(consulted(result="refused" if error.usage else "failed", problem=str(error), usage=error.usage))
    said: dict[str, Any] = {"reply": reply.text[:KEPT_CHARACTERS], "usage": reply.usage}
    try:
        if deciding:
            return Advice(consulted(result="answered", order=_parse_order(reply, job), **said))
        return Advice(consulted(result="answered", **said), _parse_plan(reply, job, members))
    except (ValueError, Invalid) as error:
        return Advice(consulted(result="refused", problem=str(error)[:KEPT_CHARACTERS], **said))


def _decider_prompt(job: Consultation) -> str:
    tasks = (f"- {name}: {planned.task.kind.label[:200]}" for name, planned in job.plan.items())
    return titled({"The objective": job.mission.request.specification.objective, "Ready tasks": "\n".join(tasks)})


def _parse_order(reply: Reply, job: Consultation) -> list[str]:
    """Return the tasks that the reply names, and then those that it leaves out."""
    named = json_object(reply.text).get("order")
    if not isinstance(named, list):
        raise ValueError("the reply has no `order`")
    return list(dict.fromkeys([*(name for name in named if isinstance(name, str) and name in job.plan), *job.plan]))


def _planner_prompt(job: Consultation, members: list[FleetMember], store: Store) -> str:
    request, failure = job.mission.request, job.pending_failure
    failures = [f"## {name}\n{told}" for name, told in list(job.failures.items())[:MOST_FAILURES_SHOWN]]
    for item in failure.evidence if failure else ():
        if item.against:
            failures.append("A hidden check failed." if item.hidden else f"## {item.label}\n{item.output}")
    return titled(
        {
            "The specification": canonical(request.specification.visible),
            "The authority that no task may exceed": request.specification.ceiling,
            "The inputs": guide.describe_files(request.inputs, store),
            "What the workers can do": guide.describe_fleet(members),
            "The last plan": canonical({name: p.task.visible for name, p in job.plan.items()}) if job.plan else "",
            "Its files, which you may name again and can't change": guide.describe_files(_plan_files(job.plan), store),
            "Its tasks that are done": ", ".join(name for name in job.done if name in job.plan),
            "How it failed": "\n".join([failure.reason, *failures]) if failure else "",
            "Your last draft, which was refused": job.faults,
        }
    )


def _plan_files(plan: Mapping[str, PlannedTask]) -> Files:
    return {path: blob for planned in plan.values() for path, blob in planned.files.items()}


def _parse_plan(reply: Reply, job: Consultation, members: list[FleetMember]) -> dict[str, PlannedTask]:
    """Read the reply's `tasks`. They may name only the last plan's `files`, as no one is here to send others."""
    mission, faults, _ = parsing.parse({"objective": "?", "tasks": json_object(reply.text).get("tasks")})
    if mission is None or faults:
        raise Invalid(faults)
    known, plan = _plan_files(job.plan), {}
    for name, task in mission.tasks.items():
        own = known | (job.plan[name].files if name in job.plan else {})
        found = [select(own, without_slash(ITEM.sub("*", path) if task.each else path)) for path in task.files]
        if not all(found):
            faults.append(Fault(("tasks", name, "files"), "there is no such file", "write the script inside `run`"))
        plan[name] = PlannedTask(task=task, files={path: blob for files in found for path, blob in files.items()})
    # A kind of work that the last plan had may lack its worker only for the moment.
    before = [(planned.task.adapter, planned.task.requires) for planned in job.plan.values()]
    new = {name: task for name, task in mission.tasks.items() if (task.adapter, task.requires) not in before}
    if faults := [*faults, *guide.capability_faults(members, new)]:
        raise Invalid(faults)
    return plan
