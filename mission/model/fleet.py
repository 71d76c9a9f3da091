"""What the fleet's processes declare about themselves."""

from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal

from pydantic import BeforeValidator, field_validator

from mission.model.change import globs
from mission.model.paths import within
from mission.model.records import Changed
from mission.model.values import Authority, Count, Frozen, Level, Many, RelativePath, digest, rank

VERIFY_QUEUE = "verify"
ADVANCE_QUEUE = "advance"


class AutoApply(Frozen):
    """The merges that need no approval."""

    paths: Many[RelativePath]
    max_lines: Count

    @field_validator("paths")
    @classmethod
    def _are_globs(cls, paths: list[str]) -> list[str]:
        globs(paths)
        return paths

    def covers(self, changed: Changed) -> bool:
        lines = [count for count in changed.values() if count is not None]
        if not changed or len(lines) < len(changed):
            return False
        return sum(lines) <= self.max_lines and all(map(globs(self.paths).match_file, changed))


class Policy(Frozen):
    """The operator's word on every mission."""

    authority: Authority = "destroy"
    approval_from: Annotated[Level | Literal["never"], BeforeValidator(lambda level: str(level).lower())] = "modify"
    auto_apply: AutoApply | None = None
    # Whether a repository's `setup` has the network. By default it does on the local stack alone.
    setup_network: bool | None = None

    def asks(self, authority: Level, merging: Changed | None = None) -> bool:
        if merging is not None:
            return not (self.auto_apply and self.auto_apply.covers(merging))
        return self.approval_from != "never" and rank(authority) >= rank(self.approval_from)


class Offer(Frozen):
    """What one adapter needs."""

    authority: Level
    capabilities: tuple[str, ...] = ()


class Contract(Policy):
    """What a pool can do, and the policy that its workers hold it to."""

    pool: str
    adapters: dict[str, Offer]
    capabilities: tuple[str, ...] = ()
    # Folders that hold the repositories to which it may apply a change.
    repositories: tuple[str, ...] = ()

    def reaches(self, repository: str) -> bool:
        return any(within(repository, folder) for folder in self.repositories)

    @cached_property
    def queue(self) -> str:
        # Workers that share a pool's name and not its contract, as in a rolling upgrade, must not share a queue.
        return ".".join(["pool", self.pool, *self.capabilities, digest(self)[:8]])


class Member(Frozen):
    """One worker, verifier or scheduler."""

    id: str
    role: Literal["worker", "verifier", "scheduler"]
    slots: int = 0
    contract: Contract | None = None
    # The most tasks that its pool may run at once, over the whole fleet.
    limit: int | None = None
    policy: Policy | None = None
    seen_at: datetime | None = None
    present: bool = True
