"""What attempts and verdicts produce. These never change once stored: events carry them, and rows hold them."""

import hashlib
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from mission.domain.challenge import Challenge
from mission.domain.suite_report import Names, SuiteReport
from mission.domain.terminal_output import COLOUR
from mission.domain.values import Frozen, Level, digest

Outcome = Literal["verified", "objective_failed", "task_failed", "budget_exhausted", "timed_out", "cancelled"]
Missing = Literal["capability", "information", "approval", "adapter", "authority"]
Result = Literal["passed", "failed", "error"]
# The budgets that calls to models spend.
CostKey = Literal["tokens", "usd"]
Author = Literal["person", "model", "mcp", "submitter"]
SandboxName = Literal["bubblewrap", "landlock"]
EvidenceKind = Literal["check", "observation", "confirmation", "statement", "receipt"]
# A worker reports one, and a column of text has to be able to hold it.
MissionId = Annotated[str, Field(pattern=r"^[a-z0-9-]{1,200}$")]
MOST_REFUSED_HOSTS = 50


class Blob(Frozen):
    """A file's bytes, by their hash."""

    sha256: str
    size: int
    executable: bool = False


EMPTY = Blob(sha256=hashlib.sha256().hexdigest(), size=0)
# Among a task's outputs, a path that ends in `/` is an empty folder, and its blob is `EMPTY`.
Files = dict[str, Blob]
# Each path that a change touches, with its lines added and removed. A binary file or a link has None.
Changed = dict[str, int | None]


AuthorityLimit = Literal["mission", "policy", "pool", "submitter"]


class Demand(Frozen):
    """What a task needs of a pool. It is all that routing may know of the task."""

    adapter: str
    requires: tuple[str, ...] = ()
    authority: Level
    ceiling: Level
    # A repository that the worker has to reach.
    repository: str | None = None
    # Whether its verdict needs a verifier that has a model.
    reviewed: bool = False
    # The agent that it names.
    agent: str | None = None
    # The capabilities that its own verdict needs of a verifier, and those that the mission's last verdicts need.
    verifier: tuple[str, ...] = ()
    last_verifier: tuple[str, ...] = ()
    # The most authority that the policy of its mission's submitter allows.
    submitted_limit: Level = "destroy"


class Blocker(Frozen):
    """What a task or a mission is waiting for."""

    missing: Missing
    name: str
    detail: str = ""
    # For an approval: the hash of exactly what is being approved.
    digest: str | None = None
    # For authority: whose ceiling is too low.
    limit: AuthorityLimit | None = None
    # Whether it is the plan that is missing, or waits for approval.
    plan: bool = False
    # Whether the change's branch has moved, which no answer mends.
    outdated: bool = False
    # For a capability: whether a verifier has to have it, and not a worker.
    verifier: bool = False
    # For a capability: the repository that no pool reaches. For an adapter: the agent that no pool offers.
    repository: str | None = None
    agent: str | None = None

    @property
    def on_fleet(self) -> bool:
        """Whether it is a worker or a verifier that is missing, and not a decision by the operator."""
        return self.missing in ("capability", "adapter", "authority")


class Usage(Frozen):
    """What one call to a model used, or one run of an agent. An agent's own account names no provider."""

    agent: str | None = None
    version: str | None = None
    provider: str | None = None
    model: str | None = None
    prompt_sha256: str | None = None
    tokens: Annotated[int, Field(ge=0, le=10**12)] | None = None
    usd: Annotated[float, Field(ge=0, le=10**9)] | None = None

    def __str__(self) -> str:
        tokens = None if self.tokens is None else f"{self.tokens:,} tokens"
        usd = None if self.usd is None else f"${self.usd:.4f}"
        who = f"{self.agent} {self.version or ''}".strip() if self.agent else self.provider
        counted = self.agent and self.provider and "counted by Mission"
        prompt = self.prompt_sha256 and f"prompt sha256:{self.prompt_sha256[:12]}"
        return ", ".join(filter(None, [who, self.model, tokens, usd, prompt, counted]))


class Cost(Frozen):
    """An amount of the two budgets that calls to models spend."""

    tokens: int = 0
    usd: float = 0

    @classmethod
    def total(cls, parts: Iterable["Cost | Usage | None"]) -> "Cost":
        given = list(filter(None, parts))
        return cls(tokens=sum(each.tokens or 0 for each in given), usd=sum(each.usd or 0 for each in given))


class Estimate(Frozen):
    """What a call will cost: at least its prompt, counted low, and most likely no more than `likely`."""

    least: Cost
    likely: Cost


class Spending(Frozen):
    """What the worker or verifier that has an attempt is spending on it. No event holds this."""

    # 0 for a worker, or else the verifier's.
    epoch: int = 0
    used: Cost = Cost()
    # The likely cost of a call that is under way.
    held: Cost = Cost()


class Shortfall(Frozen):
    """Why a call was not made: what is left of a budget can't pay for it."""

    key: CostKey
    reason: str
    # An agent that has run and given no price, so that what is left is unknown.
    unpriced: str | None = None


class Observation(Frozen):
    """What the runtime itself saw of something outside."""

    url: str
    # Where redirects led, if anywhere.
    final_url: str | None = None
    at: datetime
    sha256: str
    status: int | None = None
    content_type: str = ""

    def __str__(self) -> str:
        place = f"{self.url} -> {self.final_url}" if self.final_url else self.url
        return f"{place}{f' gave {self.status}' if self.status else ''} at {self.at:%F %T} UTC, sha256:{self.sha256}"


class Outage(Frozen):
    """A model's provider gave no answer, or a role's own host failed it. That says nothing of the work."""

    reason: str
    # How long it asked to be left alone.
    retry_seconds: Annotated[float, Field(ge=0, le=3600)] = 0
    of_host: bool = False
    # Whether the work may have had its effect by then.
    cut_off: bool = False


class Origin(Frozen):
    """The attempt that made outputs which a later one has taken. It is recorded whole, as it may be pruned."""

    mission: MissionId
    task: str
    token: str
    worker: str | None = None
    at: datetime
    seconds: float
    usage: Usage | None = None
    # The mission that `--from` named, if that had itself taken them.
    through: MissionId | None = None

    def other_mission(self, own: str) -> str | None:
        """Name the mission that the outputs were taken from, unless that is the one which took them."""
        return self.through or (None if self.mission == own else self.mission)

    def __str__(self) -> str:
        made = f"mission {self.mission}, where {self.worker} ran `{self.task}` at {self.at.astimezone(UTC):%F %T} UTC"
        return f"mission {self.through}, which had them from {made}" if self.through else made


class Report(Frozen):
    """A worker's account of an attempt. It can fail a task and never pass one."""

    outputs: Files = {}
    exit_code: int | None = None
    # Where its commands ran, if it had any.
    sandbox: SandboxName | None = None
    seconds: float = 0
    error: str | None = None
    question: str | None = None
    # Whether that is only to say that the change's branch has moved.
    outdated: bool = False
    # The end of what the work printed or returned. The whole is in `log`.
    statement: str = ""
    log: Blob | None = None
    usage: Usage | None = None
    observation: Observation | None = None
    # What a request that changes something was answered.
    receipt: str | None = None
    outage: Outage | None = None
    shortfall: Shortfall | None = None
    # Each `host:port` that the proxy did not let it reach.
    refused_hosts: list[str] = []
    # A doubt about its cost.
    warning: str | None = None
    # The hash of all that the work could see, if a later attempt may take its outputs.
    key: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None
    # Where its outputs are from, if it did no work.
    reused: Origin | None = None
    # In the report that Mission makes for a whole group: its members that failed.
    tolerated: list[str] = []


class Lock(Frozen):
    """An environment, resolved to exact versions. It names no registry that the mission's own files don't."""

    # What is installed: a record for each of conda's packages, the path of a uv.lock, and pinned requirements.
    conda: list[dict[str, JsonValue]] | None = None
    project: str | None = None
    requirements: str = ""
    # The mission's files that building it takes.
    files: Files = {}
    # What the verifier's build held. `python` is its host's, which conda's packages don't use.
    python: str | None = None
    packages: dict[str, str] = {}
    by_person: bool = False

    @cached_property
    def recipe(self) -> str:
        """Hash all that a build follows from."""
        return digest([self.conda, self.project, self.requirements, self.files])

    @property
    def key(self) -> str:
        return digest([self.recipe, self.python])

    def __str__(self) -> str:
        listed = ", ".join(f"{name} {version}" for name, version in sorted(self.packages.items())) or "no packages"
        return f"{listed}, on Python {self.python}" if self.python else listed


class Evidence(Frozen):
    """One thing that was found out about an attempt, such as the result of a check."""

    kind: EvidenceKind
    label: str
    result: Result | None = None
    output: str = ""
    # The key of the `RequiredCheck` that this answers.
    key: str | None = None
    deliverable: str | None = None
    hidden: bool = False
    # With a repository: the git tree that was checked, which is the base commit with the patches applied.
    tree: str | None = None
    # Where the commands behind it ran, if there were any.
    sandbox: SandboxName | None = None
    changed: Changed | None = None
    # What the change did to the tests, and the tests or checks that `prove` found to fail without it.
    tests: SuiteReport | None = None
    proof: Names | None = None
    # What it passed in spite of, each of which the operator has to accept before the change is verified.
    exceptions: list[str] = []
    # Whether a view has to show its output even when it passed, as that says what the pass is worth.
    always_shown: bool = False
    challenge: Challenge | None = None
    lock: Lock | None = None
    # Whether the error is the check's own, so that no work could pass it.
    broken: bool = False
    shortfall: Shortfall | None = None
    observation: Observation | None = None
    usage: Usage | None = None

    @property
    def against(self) -> bool:
        """Whether it fails the attempt."""
        return self.result in ("failed", "error")

    @property
    def is_verbatim(self) -> bool:
        """Whether its output is for a person to decide on, so that even a colour in it is shown as text."""
        return self.kind == "confirmation" or bool(self.changed)

    @property
    def plain_output(self) -> str:
        return self.output if self.is_verbatim else COLOUR.sub("", self.output)


class Delivered(Frozen):
    """How one deliverable ended."""

    status: Literal["verified", "failed", "missing"]
    task: str | None = None
    token: str | None = None
    files: Files = {}


class Evaluation(Frozen):
    """How one revision ended. Every view shows this and none computes its own."""

    outcome: Outcome
    reason: str = ""
    deliverables: dict[str, Delivered] = {}
    # The budget that ended it by being too small for a call, and not by being spent.
    short_of: CostKey | None = None
    evidence: list[Evidence] = []
