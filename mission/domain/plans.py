"""What a mission is given, and the steps that its plan is compiled into."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator

from mission.domain.fleet import Policy
from mission.domain.groups import Member, Part
from mission.domain.mission_file import Check, Specification, Task
from mission.domain.network import endpoints, find_urls
from mission.domain.predecessors import Predecessor
from mission.domain.records import Author, Blob, Evaluation, Evidence, Files, Result, Shortfall
from mission.domain.text import one_line
from mission.domain.values import Frozen
from mission.domain.variables import of_params


class Tag(Frozen):
    """A tag from which `git describe` may name the base."""

    name: str
    # How many commits the base has that the tag has not.
    distance: int
    annotated: bool


class BaseCommit(Frozen):
    """A repository's `ref` as it stood at intake."""

    commit: str
    # A git pack of that one commit, with none of its history.
    pack: Blob
    location: str
    # The local branch that `ref` named, as `refs/heads/...`. For `mission check`, it may be a remote one.
    branch: str | None = None
    # Committed files that are in no tree: the fixtures and the mission file.
    private: list[str] = []
    # Those that it lacks. A later base may have them.
    uncommitted_private: list[str] = []
    # The repository's own git folder, where it lies outside `location`.
    git_folder: str | None = None
    author: tuple[str, str]
    tags: list[Tag] = []
    # A tree in the pack with what the commit only points to: the files of its submodules, and those kept in Git LFS.
    linked_tree: str | None = None
    # The one folder of `location` that the mission works on, ending in `/`. Every other path here starts from it.
    subfolder: str = ""


def _with_offset(text: str) -> str:
    if datetime.fromisoformat(text).tzinfo is None:
        raise ValueError("a time needs its offset")
    return text


class Scheduled(Frozen):
    """The schedule that started a mission, and the time that the mission is for."""

    name: str
    # In ISO 8601, with the offset of the schedule's zone.
    at: Annotated[str, AfterValidator(_with_offset)]

    @property
    def variables(self) -> dict[str, str]:
        return {"MISSION_SCHEDULED_AT": self.at}


class ChangeNames(Frozen):
    """What a change is called in git. They are stored, so that every host and release makes the same commit."""

    # The words in its branch's name, and its commit's message without the trailer.
    branch: str
    message: str


class Request(Frozen):
    """A specification with the bytes that it names."""

    specification: Specification
    inputs: Files = {}
    fixtures: Files = {}
    author: Author = "person"
    # The name of the token that it came with, if that was a submitter's.
    submitter: str | None = None
    # The folder that the file came from, which a sandbox on the same host has to hide.
    origin: str | None = None
    base: BaseCommit | None = None
    # The operator's `--reuse`, `--from` and `--redo`. They are no part of the file, so a replan needn't repeat them.
    reuse: bool = False
    reuse_from: str | None = None
    redo: list[str] = []
    schedule: Scheduled | None = None
    # Whether `mission check` made it, of a change that already exists.
    existing_change: bool = False
    # From `mission fix`: names that follow the request, and the agents that the local stack starts for it.
    names: ChangeNames | None = None
    agents: list[str] = []
    # From `mission revise` or `mission rebase`.
    predecessor: Predecessor | None = None
    # The policy of whoever submitted it. It holds beside the fleet's, and so can only forbid more.
    policy: Policy | None = None

    def scheduled(self, name: str, at: str) -> "Request":
        return self.model_copy(update={"schedule": Scheduled(name=name, at=at)})

    @property
    def variables(self) -> dict[str, str]:
        """The plain variables that the specification's checks and the repository's tests get."""
        specification = self.specification
        return specification.env | of_params(specification.params) | (self.schedule.variables if self.schedule else {})

    @property
    def blobs(self) -> list[Blob]:
        earlier = self.predecessor.blobs if self.predecessor else []
        return [*self.inputs.values(), *self.fixtures.values(), *([self.base.pack] if self.base else []), *earlier]

    @property
    def named_hosts(self) -> list[str]:
        """Each `host:port` that a person named. In a model's draft, only the objective is the person's own words."""
        named = {"person": self.specification.urls, "model": find_urls(self.specification.objective)}
        return sorted(endpoints(named.get(self.author, [])))


class PlannedTask(Frozen):
    """A task with the bytes of its `files`."""

    task: Task
    files: Files = {}
    # Its checks that a model or an MCP client added, by index. They see no fixture, which they could print back.
    blind: list[int] = []


@dataclass(frozen=True)
class RequiredCheck:
    """One check that a verdict needs, with what it may see."""

    # Its evidence has the same key. Nothing is ever read out of it.
    key: str
    check: Check
    # What is in its folder, beside the mission's inputs, the fixtures and the patches:
    #   task: all that the attempt consumed and produced
    #   deliverable: the files of its deliverable, and of those that it `reads`
    #   whole: as for `task`, and the files of every deliverable
    #   inputs: nothing more
    scope: Literal["task", "deliverable", "whole", "inputs"]
    deliverable: str | None = None
    file: str | None = None
    # Whether it sees no fixture, as a model or an MCP client wrote it.
    blind: bool = False
    # Whether it is met by failing, as a symptom is.
    inverted: bool = False
    # For a check that Mission adds: the name by which the verifier finds its code, and its label. If its `check` has
    # a question, the operator is asked only where the verifier can't tell.
    built_in: str | None = None
    label: str | None = None
    # Checks run in the order of their stages, and none runs after a stage has failed. See `order`.
    stage: int | None = None
    # Whether its question has to be answered before the later stages may run.
    gate: bool = False

    @property
    def order(self) -> int:
        """Its stage. Work that is known to be wrong costs no call to a model, and no guess at a hidden check."""
        usual = 3 if self.check.hidden else 2 if self.check.kind.calls_model else 1
        return usual if self.stage is None else self.stage

    @property
    def question(self) -> str | None:
        return self.check.kind.question

    @property
    def public_label(self) -> str:
        """What to call it in a sentence that anyone may read."""
        return "a hidden check" if self.check.hidden else f"`{one_line(self.evidence(None).label)}`"

    @property
    def for_verifier(self) -> bool:
        return bool(self.built_in or not self.question)

    def evidence(self, result: Result | None, output: str = "", by_operator: bool = False) -> Evidence:
        """Make the evidence that answers this check."""
        kind = self.check.kind
        on_file = f" ({self.file})" if kind.reads_file else ""
        aim = "the symptom shows, as this fails: " if self.inverted else ""
        return Evidence(
            kind=kind.evidence_kind if self.for_verifier and not by_operator else "confirmation",
            label=self.label or aim + kind.label + on_file,
            result=result,
            output=output,
            key=self.key,
            deliverable=self.deliverable,
            hidden=self.check.hidden,
        )


class Patch(NamedTuple):
    """An output that holds a task's edits."""

    task: str
    path: str


class Step(PlannedTask):
    """A task in its place in the graph. The rules read these traits, and never ask what a step is for."""

    id: str
    deliverables: list[str] = []
    # The deliverables that its deliverables' checks read, each with the task that makes it.
    reads: dict[str, str] = {}
    dependents: list[str] = []
    # Those of its needs that observe something, each with the name by which that is cited.
    sources: dict[str, str] = {}
    # Tasks that come first, though it takes nothing from them.
    follows: list[str] = []

    # The groups upstream that may lose some members.
    tolerant: list[str] = []
    # For a member of a group: which.
    member: Member | None = None
    # For a member that has narrowed the files which `each` matched: all that it gets of its needs' outputs.
    selected: list[str] | None = None
    # For a group: those that are `of` it, and those upstream of which a member takes only its own item's work.
    followers: list[str] = []
    paired: list[str] = []
    # For a group: the tasks whose paths an item could give, and whether its items may be a worker's words.
    rivals: list[str] = []
    items_from_a_task: bool = False
    # For a copy of a group that holds a part of its items. It has no task, and is read only to make those members.
    part: Part | None = None

    # The step that resolves its own environment, if it has one, and whether it is such a step.
    environment: str | None = None
    resolves: bool = False

    # Whether Mission added it to the plan.
    inserted: bool = False
    # What its verdict needs, where that is not simply its own checks and its deliverables'.
    required: list[RequiredCheck] | None = None
    # Whether the mission is pointless if it fails, so that no other plan is tried.
    precondition: bool = False
    # Whether it runs after all planned work, outside the budget. A deliverable with no file waits for every such step.
    closing: bool = False
    # The tasks that run again if it fails.
    repairers: list[str] = []
    # A repository that its worker has to reach.
    location: str | None = None
    # What the operator is told that it does, in place of its command, above the evidence for its needs.
    summary: str | None = None
    # Whether the policy decides on its approval by what its needs changed, and not by its authority.
    approved_by_change: bool = False

    # The patches that it starts from, in the order in which they apply, and the output that holds its own.
    patches: list[Patch] = []
    patch: str | None = None
    # Whether its tree holds every edit of the mission, and whether its own patch does too.
    complete: bool = False
    combines: bool = False
    # Whether a closing step puts the exceptions that its checks find to the operator. If not, they fail it.
    may_ask: bool = False

    @property
    def after(self) -> list[str]:
        """The tasks that have to be done before it starts."""
        before = dict.fromkeys([*self.task.needs, *self.reads.values(), *self.follows])
        return [name for name in before if name != self.id]

    @property
    def outputs(self) -> list[str]:
        return [*self.task.outputs, self.patch] if self.patch else self.task.outputs

    @property
    def final_patches(self) -> list[Patch]:
        """The patches that give the tree as it leaves it."""
        own = [Patch(self.id, self.patch)] if self.patch else []
        return own if self.combines else [*self.patches, *own]


class Proposal(Frozen):
    """A plan that waits for the operator."""

    tasks: list[tuple[str, PlannedTask]]
    author: Author
    reasons: list[str]


class Planning(Frozen):
    """The state of planning: who wrote the plan, and what is known of the next one."""

    # Who wrote the plan that is in force.
    author: Author = "person"
    # Each `host:port` that a person has named in this mission.
    hosts: list[str] = []
    # The revisions that a model has drawn up after a failure.
    replans: int = 0
    # Its refused drafts of the next one, and what was wrong with the last.
    drafts: int = 0
    faults: str = ""
    # Why the budget can't pay for a first plan.
    shortfall: Shortfall | None = None
    # Why each of these agents gets no more work in this revision.
    unpriced: dict[str, Shortfall] = {}
    # Whether the last outage was a host's, which ends with the next verdict, and not a model's.
    outage_of_host: bool = False
    # Tasks that have become ready since a model last ordered them.
    unranked: int = 0
    # How the revision ended. The mission stays open while another may follow, and ends like this if none does.
    pending_failure: Evaluation | None = None
    proposal: Proposal | None = None
    approved: bool = False
