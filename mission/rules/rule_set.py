"""The rules that may differ between releases. `versions` lists each set that there has been."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from mission.domain.mission_file import Specification, Task
from mission.domain.path_owners import MemberPaths
from mission.domain.plans import PlannedTask, Request, Step
from mission.domain.records import Author
from mission.errors import Fault, Invalid
from mission.rules import graph

Plan = Mapping[str, PlannedTask]


@dataclass(frozen=True)
class Draft:
    """What an admission rule judges."""

    specification: Specification
    # Empty if the mission is yet to be planned.
    tasks: Mapping[str, Task]
    planned: bool
    rules_version: int

    @cached_property
    def makers(self) -> dict[str, str]:
        """Each covered deliverable, and the task that makes it."""
        return graph.covers(self.specification, self.tasks)

    def with_needs(self, names: Iterable[str]) -> list[str]:
        """List the named tasks and all that they need, directly or not."""
        return graph.reachable(names, lambda name: (need for need in self.tasks[name].needs if need in self.tasks))


@dataclass(frozen=True)
class RuleSet:
    version: int
    # What is wrong with a specification and its tasks, and then with the files that they turned out to name.
    admission: tuple[Callable[[Draft], Iterable[Fault]], ...]
    file_admission: tuple[Callable[[Request, Plan], Iterable[Fault]], ...]
    # Why an untrusted plan has to wait for the operator. Each is given the old plan, the new one, and the tasks whose
    # last attempt may have had its effect.
    weakening: tuple[Callable[[Plan, Plan, set[str]], Iterable[str]], ...]
    # Each adds steps or traits to an admitted plan. It is given the mission's id too.
    compilers: tuple[Callable[[str, Request, dict[str, Step]], dict[str, Step]], ...]

    # What is wrong with a group's members. They are given after the other tasks whose paths they could take.
    member_admission: tuple[Callable[[Request, Plan], Iterable[Fault]], ...]

    # A task fails at this many lost workers, or identical failures in a row. A planner gets this many drafts.
    most_losses: int
    most_repeats: int
    most_drafts: int
    # The wait before a task is tried again grows from the first to the longest.
    first_backoff_seconds: float
    longest_backoff_seconds: float
    longest_outage_wait_seconds: float
    # Whose specifications are challenged, whatever they say.
    challenged_authors: tuple[Author, ...] = ()
    # Whether a task fails at once, with no other attempt, when one of its checks is itself broken.
    stops_at_broken_check: bool = False
    # Whether outputs may be taken from another mission, or checked again after a replan that leaves the work as it was.
    reuses: bool = False
    # How many members of a group are added in one event. A race has fewer, and so is added whole.
    members_at_once: int = 10_000

    def faults(self, specification: Specification, tasks: Mapping[str, Task] | None) -> list[Fault]:
        """Find every fault in one pass. `tasks` is None for a mission that is yet to be planned."""
        draft = Draft(specification, tasks or {}, tasks is not None, self.version)
        return [fault for rule in self.admission for fault in rule(draft)]

    def file_faults(self, request: Request, plan: Plan) -> list[Fault]:
        return [fault for rule in self.file_admission for fault in rule(request, plan)]

    def admit(self, request: Request, plan: Plan | None) -> None:
        """Raise Invalid unless the plan can be run and proved."""
        tasks = None if plan is None else {name: planned.task for name, planned in plan.items()}
        if faults := self.faults(request.specification, tasks) or (plan and self.file_faults(request, plan)):
            raise Invalid(faults)

    def admit_members(self, request: Request, parts: Iterable[Plan], rivals: Plan, others: Iterable[Plan]) -> None:
        """Raise Invalid, with the first fault, unless a group's members can join the planned `rivals`.

        They come a part at a time, as do `others`, the members of rival groups.
        """
        taken = MemberPaths()
        for members in others:
            taken.add(members)
        for members in parts:
            compete = any(member.task.keep for member in members.values())
            plans = ({name: member} for name, member in members.items()) if compete else [{**rivals, **members}]
            found = (fault for plan in plans for rule in self.member_admission for fault in rule(request, plan))
            if fault := next(chain(found, taken.clashes(members)), None):
                raise Invalid([fault])
            taken.add(members)

    def compile(self, mission_id: str, request: Request, plan: Plan) -> dict[str, Step]:
        """Turn an admitted plan into its steps, in order."""
        steps = graph.steps(request.specification, plan)
        for compiler in self.compilers:
            steps = compiler(mission_id, request, steps)
        return steps
