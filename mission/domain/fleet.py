"""What the fleet's processes declare about themselves."""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator

from mission.domain.paths import globs, within
from mission.domain.records import Changed
from mission.domain.values import (
    Authority,
    Count,
    Frozen,
    Level,
    Many,
    RelativePath,
    Text,
    digest,
    lowered,
    rank,
    valid_name,
)

# A message on one of these names nothing, and only tells a verifier to look at the ledger.
VERIFY_QUEUE = "verify"
ADVANCE_QUEUE = "advance"
FIRE_QUEUE = "schedules"

Capability = Annotated[Text, BeforeValidator(lowered)]
# One that a verifier can declare.
NamedCapability = Annotated[Capability, AfterValidator(valid_name)]


def verifier_queue(capabilities: Iterable[str]) -> str:
    """Name the queue that wakes only the verifiers with just these capabilities."""
    return "+".join([VERIFY_QUEUE, *sorted(capabilities)])


def _valid_globs(paths: list[str]) -> list[str]:
    globs(paths)
    return paths


class AutoApply(Frozen):
    """The merges that need no approval."""

    paths: Annotated[Many[RelativePath], AfterValidator(_valid_globs)]
    max_lines: Count

    def covers(self, changed: Changed) -> bool:
        lines = [count for count in changed.values() if count is not None]
        if not changed or len(lines) < len(changed):
            return False
        return sum(lines) <= self.max_lines and all(map(globs(self.paths).match_file, changed))


class Policy(Frozen):
    """The operator's limits on every mission."""

    authority: Authority = "destroy"
    approval_from: Annotated[Level | Literal["never"], BeforeValidator(lambda level: str(level).lower())] = "modify"
    auto_apply: AutoApply | None = None
    # Whether `setup` and an environment's build have the network. By default, only a person's on the local stack.
    setup_network: bool | None = None
    # Whether every plan from a model or an MCP client waits for the operator.
    approve_plans: bool = False

    def asks(self, authority: Level, merging: Changed | None = None) -> bool:
        """Whether a task needs approval. A merge is judged by what it changes, and any other by its authority."""
        if merging is not None:
            return not (self.auto_apply and self.auto_apply.covers(merging))
        return self.approval_from != "never" and rank(authority) >= rank(self.approval_from)


class Offer(Frozen):
    """An adapter that a pool offers, with what it needs."""

    authority: Level
    capabilities: tuple[str, ...] = ()


class Contract(Policy):
    """What a pool can do, and the policy that its workers hold it to."""

    pool: str
    adapters: dict[str, Offer]
    capabilities: tuple[str, ...] = ()
    # Folders that hold the repositories to which it may apply a change.
    repositories: tuple[str, ...] = ()
    # The agents that a task may name. One that names none needs `agent` among the adapters.
    agents: dict[str, Offer] = {}

    def offer(self, adapter: str, agent: str | None) -> Offer | None:
        return self.adapters.get(adapter) if agent is None else self.agents.get(agent)

    def reaches(self, repository: str) -> bool:
        return any(within(repository, folder) for folder in self.repositories)

    @cached_property
    def queue(self) -> str:
        # Workers that share a pool's name and not its contract, as in a rolling upgrade, must not share a queue.
        return ".".join(["pool", self.pool, *self.capabilities, digest(self)[:8]])


class LanguageModel(Frozen):
    name: str
    priced: bool


class FleetMember(Frozen):
    """One worker, verifier or scheduler."""

    id: str
    role: Literal["worker", "verifier", "scheduler"]
    slots: int = 0
    contract: Contract | None = None
    # The most tasks that its pool may run at once, over the whole fleet.
    limit: int | None = None
    policy: Policy | None = None
    model: LanguageModel | None = None
    # A verifier's. A worker's are in its contract.
    capabilities: tuple[str, ...] | None = None
    seen_at: datetime | None = None
    present: bool = True
    # Why it can't work, as its own tests found.
    fault: str | None = None

    @property
    def standing(self) -> str:
        if not self.present or self.fault:
            return "faulty" if self.present else "absent"
        return "present" if self.slots or not self.contract else "stopping"


def fleet_problems(members: list[FleetMember]) -> list[str]:
    """Say which members can't work and why, and which roles have none present."""
    present = [member for member in members if member.present]
    absent = [role for role in ("scheduler", "verifier", "worker") if all(each.role != role for each in present)]
    faults = [f"{member.id} can't work: {member.fault}" for member in present if member.fault]
    return [*faults, *(f"no {role} is heard; see its log, or start `mission {role}`" for role in absent)]


def policy(members: list[FleetMember]) -> Policy | None:
    """Return the strictest of the live schedulers' policies, or else the last one seen."""
    schedulers = [member for member in members if member.role == "scheduler" and member.policy and member.seen_at]
    live = [member for member in schedulers if member.present]
    chosen = live or sorted(schedulers, key=lambda member: member.seen_at or 0)[-1:]
    return strictest(member.policy for member in chosen)


def strictest(given: Iterable[Policy | None]) -> Policy | None:
    """Join policies into one that allows only what they all do."""
    if not (policies := [each for each in given if each]):
        return None
    asking = [each.approval_from for each in policies if each.approval_from != "never"]
    agreed = all(each.auto_apply == policies[0].auto_apply for each in policies)
    return Policy(
        authority=min((each.authority for each in policies), key=rank),
        approval_from=min(asking, key=rank) if asking else "never",
        approve_plans=any(each.approve_plans for each in policies),
        auto_apply=policies[0].auto_apply if agreed else None,
        setup_network=False if any(each.setup_network is False for each in policies) else None,
    )


def stricter_keys(own: Policy, others: Iterable[Policy | None]) -> list[str]:
    """Name the settings in which `own` forbids something that the others, taken together, allow."""
    if (held := strictest(others)) is None:
        return list(Policy.model_fields)
    joined = strictest([own, held])
    return [key for key in Policy.model_fields if getattr(joined, key) != getattr(held, key)]


def pools(members: list[FleetMember]) -> list[Contract]:
    """List the pools that have a worker present."""
    contracts = {member.contract.queue: member.contract for member in members if member.present and member.contract}
    return [contracts[queue] for queue in sorted(contracts)]


def plans_wait(members: list[FleetMember], own: Policy) -> bool:
    """Whether a model's or an MCP client's plan needs approval, by the schedulers' policy or the caller's own."""
    return any(each.approve_plans for each in (own, policy(members)) if each)
