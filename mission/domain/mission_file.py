"""The mission file as pydantic models. They hold its shape, and `rules.admission` judges whether it makes sense.

Stored events hold these models with their defaults left out. So a default never changes, and a shape never narrows.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, create_model, model_validator

from mission.domain.challenge import ChallengeSetting
from mission.domain.check_kinds import CHECK_KINDS
from mission.domain.check_kinds.check_kind import CheckKind
from mission.domain.environments import Declared
from mission.domain.fleet import Capability, NamedCapability
from mission.domain.groups import Items, Tolerance
from mission.domain.hosts import Network
from mission.domain.network import Status
from mission.domain.task_kinds import TASK_KINDS
from mission.domain.task_kinds.task_kind import TaskKind
from mission.domain.values import (
    READ_ONLY,
    Authority,
    Count,
    Data,
    FileModel,
    Level,
    Many,
    RelativePath,
    Seconds,
    Text,
    lowered,
    share_empty_values,
)
from mission.domain.variables import Env, Plain
from mission.errors import Place

Intent = Literal["produce", "explain", "assess", "diagnose", "change"]
Prove = Literal["must-pass", "new-tests", "no-regression"]
Target = Literal["repository", "project", "service", "runtime"]

READ_ONLY_INTENTS: tuple[Intent, ...] = ("explain", "assess", "diagnose")
APPLY_AUTHORITY: dict[str, Level] = {"patch": "propose", "branch": "create", "merge": "modify"}
# The keys of a task that change nothing of what it does.
BESIDE_THE_WORK = {"checks", "priority", "timeout", "attempts", "reuse", "resume"}


def _kind_keys(name: str, kinds: Mapping[str, Any]) -> Any:
    """Make a model with one optional field for each kind."""
    fields: dict[str, Any] = {key: (kind.shape | None, None) for key, kind in kinds.items()}
    return create_model(name, __base__=FileModel, **fields)


if TYPE_CHECKING:
    # A type checker can't see generated fields, and has to accept them in a user's program.
    class _KindKeys(FileModel):
        def __init__(self, **keys: Any) -> None: ...
        def __getattr__(self, key: str) -> Any: ...

    _CheckKeys = _KindKeys
    _TaskKeys = _KindKeys
else:
    _CheckKeys, _TaskKeys = _kind_keys("_CheckKeys", CHECK_KINDS), _kind_keys("_TaskKeys", TASK_KINDS)


class Check(_CheckKeys):
    """One thing that the verifier tries. It has the key of exactly one kind of check, and any of these options."""

    params: Data = Field(default={}, alias="with")
    file: RelativePath | None = None
    hidden: bool = False
    timeout: Seconds | None = None
    # What its verifier has to have.
    requires: Many[NamedCapability] = []

    @model_validator(mode="before")
    @classmethod
    def _normalize(cls, given: Any) -> Any:
        for key in CHECK_KINDS.keys() & given.keys() if isinstance(given, dict) else ():
            given = CHECK_KINDS[key].normalize(given)
        return given

    @property
    def kind(self) -> CheckKind[Any]:
        for key, kind in CHECK_KINDS.items():
            if (value := self.__dict__[key]) is not None:
                return kind(self, value)
        return CheckKind(self, None)

    @property
    def seconds(self) -> float:
        return self.timeout or self.kind.default_seconds


class Deliverable(FileModel):
    """Something that was asked for, and the checks that prove it."""

    description: Text | None = None
    # The words of the request that asked for it.
    quote: Text | None = None
    file: RelativePath | None = None
    checks: Many[Check] = []
    reads: Many[Text] = []
    # Whether its folder may hold no file.
    allow_empty: bool = False


class Task(_TaskKeys):
    """One piece of work. It has the key of exactly one kind of task, and any of these options."""

    params: Data = Field(default={}, alias="with")
    network: Network = False
    # The statuses beside 2xx that a fetch takes for an observation.
    accept: Many[Status] = []

    needs: Many[Text] = []
    files: Many[RelativePath] = []
    outputs: Many[RelativePath] = []
    # Whether a folder among its outputs may hold no file. For a deliverable, only the specification can allow that.
    allow_empty: bool = False
    checks: Many[Check] = []
    delivers: Many[Text] = []
    edits: Many[RelativePath] = []
    env: Env = {}
    # It takes the place of the mission's.
    environment: Declared = None
    # The mission's inputs and parameters that it sees. Without these, it sees them all.
    inputs: Many[RelativePath] | None = None
    only_params: Many[Text] | None = None

    each: Items = None
    tolerate: Tolerance = None
    keep: Annotated[Literal["first"], BeforeValidator(lowered)] | None = None

    requires: Many[Capability] = []
    authority: Authority | None = None
    attempts: Count | None = None
    timeout: Seconds = 3600
    priority: Annotated[int, Field(ge=-(10**9), le=10**9)] = 0
    approval: bool = False
    idempotent: bool = False
    # Whether its next attempt starts from the last one's patch and outputs.
    resume: bool = False
    # Without it, the mission's.
    reuse: bool | None = None

    @model_validator(mode="after")
    def _need_its_source(self) -> Self:
        if self.each and self.each.of and self.each.of not in self.needs:
            self.__dict__["needs"] = [*self.needs, self.each.of]
        return self

    @property
    def kind(self) -> TaskKind[Any]:
        for key, kind in TASK_KINDS.items():
            if (value := self.__dict__[key]) is not None:
                return kind(self, value)
        return TASK_KINDS["run"](self, "")

    @property
    def adapter(self) -> str:
        """The name under which a pool offers its work: a plugin's own, or else the key of its kind."""
        kind = self.kind
        return kind.value if kind.requires == "plugin" else kind.key

    @property
    def visible(self) -> "Task":
        """The task without its hidden checks."""
        return self.model_copy(update={"checks": _visible(self.checks)})

    @property
    def urls(self) -> list[str]:
        return [*self.kind.urls, *(url for check in self.checks for url in check.kind.urls)]

    @property
    def max_attempts(self) -> int:
        return self.attempts or self.kind.default_attempts

    @property
    def least_authority(self) -> Level:
        return self.kind.least_authority


def _visible(checks: list[Check]) -> list[Check]:
    return [check for check in checks if not check.hidden]


class Budget(FileModel):
    attempts: Count | None = None
    replans: Annotated[int, Field(ge=0, le=1000)] = 2
    time: Seconds | None = None
    tokens: Annotated[int, Field(ge=1, le=10**15)] | None = None
    usd: Annotated[float, Field(gt=0, le=10**9)] | None = None
    hidden: Count = 10


class Tests(FileModel):
    run: Text
    junit: RelativePath | None = None
    timeout: Seconds = 3600
    # The tests and what they stand on. Without it, each ecosystem's usual places.
    paths: Many[RelativePath] = []
    reruns: Annotated[int, Field(ge=0, le=20)] = 2
    requires: Many[NamedCapability] = []


class Setup(FileModel):
    run: Text
    again_if: Many[RelativePath] = []


def _tests_from_command(given: Any) -> Any:
    return {"run": given} if isinstance(given, str) else given


def _setup_from_mapping(given: Any) -> Any:
    """Validate a mapping at once, so that a fault in it is not also reported as a fault of the other form."""
    return Setup.model_validate(given) if isinstance(given, dict) else given


class Repository(FileModel):
    """The git repository that every folder is laid over, and what a change to it has to satisfy."""

    path: RelativePath = "./"
    ref: Text = "HEAD"
    setup: Annotated[Text | Setup | None, BeforeValidator(_setup_from_mapping)] = None
    tests: Annotated[Tests | None, BeforeValidator(_tests_from_command, Text | Tests | None)] = None
    prove: Annotated[Prove, BeforeValidator(lowered)] = "must-pass"
    # Without it, an altered expectation is put to the operator, and any other exception fails the attempt.
    exceptions: Annotated[Literal["fail", "ask"], BeforeValidator(lowered)] | None = None
    must_pass: Many[Text] = []
    protect: Many[RelativePath] = []
    allow: Many[RelativePath] = []
    apply: Annotated[Literal["patch", "branch", "merge"], BeforeValidator(lowered)] = "patch"

    @property
    def authority(self) -> Level:
        return APPLY_AUTHORITY[self.apply]

    @property
    def setup_command(self) -> str | None:
        return self.setup.run if isinstance(self.setup, Setup) else self.setup

    @property
    def again_if(self) -> list[str]:
        """The files whose change calls for `setup` to run on the changed tree."""
        return self.setup.again_if if isinstance(self.setup, Setup) else []


class Specification(FileModel):
    """What was asked for. It is stored once, so no plan can weaken it."""

    objective: Text
    # Once it is submitted, these are the values in force, and their placeholders have been replaced.
    params: dict[str, Plain] = {}
    env: Env = {}
    environment: Declared = None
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
    reuse: bool = False
    challenge: ChallengeSetting = False
    # A file may declare that a model wrote it. It can't claim more trust than the channel that it came through.
    author: Annotated[Literal["person", "model"], BeforeValidator(lowered)] = "person"

    @property
    def purpose(self) -> Intent:
        """The intent, stated or inferred."""
        return self.intent or ("produce" if all(each.file for each in self.deliverables.values()) else "change")

    @property
    def ceiling(self) -> Level:
        """The most authority that any of its tasks may have."""
        if self.authority is None and self.intent in READ_ONLY_INTENTS:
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
        """The changes that the operator is not asked about, and that therefore have to be shown to do something."""
        return [name for name in self.changes if not any(c.kind.question for c in self.deliverables[name].checks)]

    @property
    def all_checks(self) -> list[Check]:
        own = (check for deliverable in self.deliverables.values() for check in deliverable.checks)
        return [*self.checks, *own, *([self.symptom] if self.symptom else [])]

    @property
    def urls(self) -> list[str]:
        return [url for check in self.all_checks for url in check.kind.urls]

    @property
    def visible(self) -> "Specification":
        """The specification without its hidden checks and fixtures."""
        deliverables = {
            name: each.model_copy(update={"checks": _visible(each.checks)}) for name, each in self.deliverables.items()
        }
        return self.model_copy(update={"deliverables": deliverables, "checks": _visible(self.checks), "fixtures": []})


def _compact(task: Task, info: ValidationInfo) -> Task:
    """Shrink each task as intake reads it. Done later, this would free only pieces too small to use again."""
    for value in (task, *task.checks) if info.context == READ_ONLY else ():
        share_empty_values(value)
    return task


class Mission(Specification):
    """A whole mission file: the specification, and the plan in `tasks`."""

    tasks: dict[str, Annotated[Task, AfterValidator(_compact)]] = {}

    @property
    def specification(self) -> Specification:
        return Specification.model_construct(**{name: getattr(self, name) for name in Specification.model_fields})

    def placed_checks(self) -> Iterator[tuple[Place, Check]]:
        """Yield every check with its place in the file."""
        owners: list[tuple[Place, list[Check]]] = [((), self.checks)]
        owners += [(("deliverables", name), deliverable.checks) for name, deliverable in self.deliverables.items()]
        owners += [(("tasks", name), task.checks) for name, task in self.tasks.items()]
        for owner, checks in owners:
            yield from (((*owner, "checks", index), check) for index, check in enumerate(checks))
        if self.symptom:
            yield ("symptom",), self.symptom
