"""The mission file. These models hold its shape; `rules.admission` judges whether it makes sense."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from mission.domain.http_requests import Call, Probe, Status, Url
from mission.domain.values import (
    Authority,
    Capability,
    Count,
    Data,
    FileModel,
    Level,
    Many,
    RelativePath,
    Seconds,
    Text,
    canonical,
    highest,
    lowered,
)
from mission.errors import Place

Intent = Literal["produce", "explain", "assess", "diagnose", "change"]
Target = Literal["repository", "project", "service", "runtime"]

FILE_CHECKS = ("contains", "matches", "json_schema", "sections", "citations")
CHECK_KINDS = ("run", *FILE_CHECKS, "cases", "http", "reproducible", "review", "plugin", "confirm")
# Each key that says what does a task's work, with the least authority that it takes.
DOERS: dict[str, Level] = {
    "run": "analyze",
    "agent": "analyze",
    "model": "analyze",
    "fetch": "observe",
    "inspect": "observe",
    "http": "communicate",
    "uses": "observe",
}
# The id and the adapter of the task that stands for seeing a diagnosis's symptom.
SYMPTOM = "symptom"
BUILT_IN_ADAPTERS = (*(DOERS.keys() - {"uses"}), SYMPTOM, "git-combine", "git-apply")
LOOKING: tuple[Intent, ...] = ("explain", "assess", "diagnose")
APPLY_AUTHORITY: dict[str, Level] = {"patch": "propose", "branch": "create", "merge": "modify"}


class Cases(FileModel):
    run: Text
    file: RelativePath


class Check(FileModel):
    """One thing that the verifier tries. Exactly one of the fields up to `confirm` names its kind."""

    run: Text | None = None
    contains: Text | None = None
    matches: Text | None = None
    json_schema: Data | None = None
    sections: Annotated[Many[Text], Field(min_length=1)] | None = None
    citations: bool | None = None
    cases: Cases | None = None
    http: Probe | None = None
    reproducible: bool | None = None
    review: Text | None = None
    plugin: Text | None = None
    confirm: Text | None = None

    params: Data = Field(default={}, alias="with")
    file: RelativePath | None = None
    hidden: bool = False
    timeout: Seconds | None = None

    @model_validator(mode="before")
    @classmethod
    def _timeout_beside_its_url(cls, given: Any) -> Any:
        probe = given.get("http") if isinstance(given, dict) else None
        if not isinstance(probe, dict) or "timeout" not in probe or "timeout" in given:
            return given
        return given | {"http": {key: probe[key] for key in probe if key != "timeout"}, "timeout": probe["timeout"]}

    @property
    def seconds(self) -> float:
        return self.timeout or (30 if self.http else 600)

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in CHECK_KINDS if getattr(self, kind) is not None]

    @property
    def kind(self) -> str:
        return self.kinds[0]

    @property
    def counts(self) -> bool:
        """Getting the same wrong bytes twice proves nothing, and a model can be talked round, so these only veto."""
        return self.reproducible is None and self.review is None

    @property
    def reads_a_file(self) -> bool:
        return any(kind in FILE_CHECKS for kind in self.kinds)

    @property
    def label(self) -> str:
        if self.cases:
            return f"cases: {self.cases.run} on {self.cases.file}"
        if self.sections:
            return f"sections: {', '.join(self.sections)}"
        value = getattr(self, self.kind)
        return f"{self.kind}: {str(value).strip()}" if isinstance(value, str | Probe) else self.kind


class Deliverable(FileModel):
    """Something that was asked for, and the checks that prove it."""

    description: Text | None = None
    # The words of the request that asked for it.
    quote: Text | None = None
    file: RelativePath | None = None
    checks: Many[Check] = []
    reads: Many[Text] = []


class Task(FileModel):
    """One piece of work. Exactly one of the fields up to `uses` says what does it."""

    run: Text | None = None
    agent: Text | None = None
    model: Text | None = None
    fetch: Url | None = None
    inspect: Annotated[Literal["runtime"], BeforeValidator(lowered)] | None = None
    http: Call | None = None
    uses: Text | None = None
    params: Data = Field(default={}, alias="with")
    network: bool = False
    # The statuses beside 2xx that a fetch takes for an observation.
    accept: Many[Status] = []

    needs: Many[Text] = []
    files: Many[RelativePath] = []
    outputs: Many[RelativePath] = []
    checks: Many[Check] = []
    delivers: Many[Text] = []
    edits: Many[RelativePath] = []

    requires: Many[Capability] = []
    authority: Authority | None = None
    attempts: Count | None = None
    timeout: Seconds = 3600
    priority: Annotated[int, Field(ge=-(10**9), le=10**9)] = 0
    approval: bool = False
    idempotent: bool = False

    @property
    def doers(self) -> list[str]:
        return [key for key in DOERS if getattr(self, key)]

    @property
    def adapter(self) -> str:
        return self.uses or next(iter(self.doers), "run")

    @property
    def label(self) -> str:
        if self.uses:
            return f"uses: {self.uses} {canonical(self.params) if self.params else ''}".strip()
        if call := self.http:
            rest = call.model_dump(by_alias=True, exclude_defaults=True, exclude={"method", "url"})
            return f"http: {call.method} {call.url} {canonical(rest) if rest else ''}".strip()
        return f"{self.adapter}: {getattr(self, self.adapter)}".strip()

    @property
    def source(self) -> str | None:
        """The name by which what it observes is cited."""
        return self.fetch or self.inspect

    @property
    def visible(self) -> "Task":
        return self.model_copy(update={"checks": _visible(self.checks)})

    @property
    def urls(self) -> list[str]:
        return list(filter(None, [self.fetch, self.http.url if self.http else None, *_probed(self.checks)]))

    @property
    def tries(self) -> int:
        return self.attempts or (3 if self.agent or self.model else 1)

    @property
    def least_authority(self) -> Level:
        """As far as the file can tell. A plugin may declare more, which only its pool knows."""
        adapters: Level = "observe" if self.uses else "communicate" if self.network else DOERS[self.adapter]
        return highest(adapters, "propose" if self.edits else "observe", self.authority or "observe")


def _visible(checks: list[Check]) -> list[Check]:
    return [check for check in checks if not check.hidden]


def _probed(checks: list[Check]) -> list[str]:
    return [check.http.url for check in checks if check.http]


class Budget(FileModel):
    attempts: Count | None = None
    replans: Annotated[int, Field(ge=0, le=1000)] = 2
    time: Seconds | None = None
    tokens: Annotated[int, Field(ge=1, le=10**15)] | None = None
    usd: Annotated[float, Field(gt=0, le=10**9)] | None = None
    hidden: Count = 10


class Tests(FileModel):
    run: Text
    junit: RelativePath
    timeout: Seconds = 3600


class Repository(FileModel):
    """The git repository that every folder is laid over, and what a change to it has to satisfy."""

    path: RelativePath = "./"
    ref: Text = "HEAD"
    setup: Text | None = None
    tests: Tests | None = None
    must_pass: Many[Text] = []
    protect: Many[RelativePath] = []
    allow: Many[RelativePath] = []
    apply: Annotated[Literal["patch", "branch", "merge"], BeforeValidator(lowered)] = "patch"

    @property
    def authority(self) -> Level:
        return APPLY_AUTHORITY[self.apply]


class Specification(FileModel):
    """What was asked for. It is stored once, so no plan can weaken it."""

    objective: Text
    inputs: Many[RelativePath] = []
    fixtures: Many[RelativePath] = []
    # A change needs no key at all, so its id may stand alone.
    deliverables: dict[str, Annotated[Deliverable, BeforeValidator(lambda given: {} if given is None else given)]] = {}
    checks: Many[Check] = []
    authority: Authority | None = None
    intent: Annotated[Intent, BeforeValidator(lowered)] | None = None
    targets: Many[Annotated[Target, BeforeValidator(lowered)]] = []
    freshness: Annotated[Literal["current", "live"], BeforeValidator(lowered)] = "current"
    symptom: Check | None = None
    budget: Budget = Budget()
    repository: Repository | None = None
    decider: Annotated[Literal["model"], BeforeValidator(lowered)] | None = None
    replan: bool = False
    # A file can own up to a model's hand in it. It can't claim more trust than the way it came in gives it.
    author: Annotated[Literal["person", "model"], BeforeValidator(lowered)] = "person"

    @property
    def purpose(self) -> Intent:
        return self.intent or ("produce" if all(each.file for each in self.deliverables.values()) else "change")

    @property
    def ceiling(self) -> Level:
        if self.authority is None and self.intent in LOOKING:
            return "analyze"
        return self.authority or (self.repository.authority if self.repository else "propose")

    def is_change(self, deliverable: str) -> bool:
        return self.repository is not None and not self.deliverables[deliverable].file

    @property
    def changes(self) -> list[str]:
        """The deliverables that are changes to the repository."""
        return list(filter(self.is_change, self.deliverables)) if self.repository else []

    @property
    def unconfirmed_changes(self) -> list[str]:
        """Those that have to be shown to do something, as the operator isn't asked about them anyway."""
        return [name for name in self.changes if not any(check.confirm for check in self.deliverables[name].checks)]

    @property
    def all_checks(self) -> list[Check]:
        own = (check for deliverable in self.deliverables.values() for check in deliverable.checks)
        return [*self.checks, *own, *([self.symptom] if self.symptom else [])]

    @property
    def urls(self) -> list[str]:
        return _probed(self.all_checks)

    @property
    def visible(self) -> "Specification":
        """As a model may see it."""
        deliverables = {
            name: each.model_copy(update={"checks": _visible(each.checks)}) for name, each in self.deliverables.items()
        }
        return self.model_copy(update={"deliverables": deliverables, "checks": _visible(self.checks), "fixtures": []})


class Mission(Specification):
    """A whole mission file: the specification, and the plan in `tasks`."""

    tasks: dict[str, Task] = {}

    @property
    def specification(self) -> Specification:
        return Specification.model_construct(**{name: getattr(self, name) for name in Specification.model_fields})

    def placed_checks(self) -> Iterator[tuple[Place, Check]]:
        owners: list[tuple[Place, list[Check]]] = [((), self.checks)]
        owners += [(("deliverables", name), deliverable.checks) for name, deliverable in self.deliverables.items()]
        owners += [(("tasks", name), task.checks) for name, task in self.tasks.items()]
        yield from (
            ((*owner, "checks", index), check) for owner, checks in owners for index, check in enumerate(checks)
        )
        if self.symptom:
            yield ("symptom",), self.symptom
