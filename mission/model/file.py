"""The mission file. These models hold its shape; `rules.admission` judges whether it makes sense."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from mission.model.values import (
    Authority,
    Capability,
    Count,
    Data,
    Level,
    Many,
    RelativePath,
    Seconds,
    Text,
    canonical,
    highest,
    lowered,
)

CHECK_KINDS = ("run", "contains", "matches", "json_schema", "sections", "cases", "reproducible", "plugin", "confirm")
BUILT_IN_ADAPTERS = ("run", "agent", "model", "fetch", "inspect", "http", "git-combine", "git-apply")
APPLY_AUTHORITY: dict[str, Level] = {"patch": "propose", "branch": "create", "merge": "modify"}


class Part(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        validate_by_name=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _as_people_type(cls, given: Any) -> Any:
        """`Needs:` is `needs:`, and a key with nothing after it has its default."""
        if not isinstance(given, dict):
            return given
        known = cls.__pydantic_fields__
        tidy = {}
        for key, value in given.items():
            lower = str(key).lower()
            if lower not in known and lower != "with":
                tidy[key] = value
            elif value is not None:
                tidy[key if lower in given or lower in tidy else lower] = value
        return tidy


class Cases(Part):
    run: Text
    file: RelativePath


class Check(Part):
    """One thing that the verifier tries. Exactly one of the fields up to `confirm` names its kind."""

    run: Text | None = None
    contains: Text | None = None
    matches: Text | None = None
    json_schema: Data | None = None
    sections: Annotated[Many[Text], Field(min_length=1)] | None = None
    cases: Cases | None = None
    reproducible: bool | None = None
    plugin: Text | None = None
    confirm: Text | None = None

    params: Data = Field(default={}, alias="with")
    file: RelativePath | None = None
    hidden: bool = False
    timeout: Seconds = 600

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in CHECK_KINDS if getattr(self, kind) is not None]

    @property
    def kind(self) -> str:
        return self.kinds[0]

    @property
    def counts(self) -> bool:
        """Getting the same wrong bytes twice proves nothing, so `reproducible` can only veto."""
        return self.reproducible is None

    @property
    def reads_a_file(self) -> bool:
        return any(kind in ("contains", "matches", "json_schema", "sections") for kind in self.kinds)

    @property
    def label(self) -> str:
        if self.cases:
            return f"cases: {self.cases.run} on {self.cases.file}"
        if self.sections:
            return f"sections: {', '.join(self.sections)}"
        value = getattr(self, self.kind)
        return f"{self.kind}: {value.strip()}" if isinstance(value, str) else self.kind


class Deliverable(Part):
    """Something that was asked for, and the checks that prove it."""

    description: Text | None = None
    file: RelativePath | None = None
    checks: Many[Check] = []
    reads: Many[Text] = []


class Task(Part):
    """One piece of work. Exactly one of `run`, `agent` and `uses` says what does it."""

    run: Text | None = None
    agent: Text | None = None
    uses: Text | None = None
    params: Data = Field(default={}, alias="with")
    network: bool = False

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
    def adapter(self) -> str:
        return self.uses or ("agent" if self.agent else "run")

    @property
    def label(self) -> str:
        given = f"{self.adapter}: {self.run or self.agent}"
        return (
            f"uses: {self.uses} {canonical(self.params) if self.params else ''}".strip() if self.uses else given.strip()
        )

    @property
    def tries(self) -> int:
        return self.attempts or (3 if self.agent else 1)

    @property
    def least_authority(self) -> Level:
        """As far as the file can tell. A plugin may declare more, which only its pool knows."""
        adapters: Level = "observe" if self.uses else "communicate" if self.network else "analyze"
        return highest(adapters, "propose" if self.edits else "observe", self.authority or "observe")


class Budget(Part):
    attempts: Count | None = None
    time: Seconds | None = None
    hidden: Count = 10


class Tests(Part):
    run: Text
    junit: RelativePath
    timeout: Seconds = 3600


class Repository(Part):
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


class Specification(Part):
    """What was asked for. It is stored once, so no plan can weaken it."""

    objective: Text
    inputs: Many[RelativePath] = []
    fixtures: Many[RelativePath] = []
    # A change needs no key at all, so its id may stand alone.
    deliverables: dict[str, Annotated[Deliverable, BeforeValidator(lambda given: {} if given is None else given)]] = {}
    checks: Many[Check] = []
    authority: Authority | None = None
    budget: Budget = Budget()
    repository: Repository | None = None

    @property
    def ceiling(self) -> Level:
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
        return [*self.checks, *(check for deliverable in self.deliverables.values() for check in deliverable.checks)]


class Mission(Specification):
    """A whole mission file: the specification, and the plan in `tasks`."""

    tasks: dict[str, Task] = {}

    @property
    def specification(self) -> Specification:
        return Specification.model_construct(**{name: getattr(self, name) for name in Specification.model_fields})
