"""What a mission from `mission revise` or `mission rebase` takes over from the one before it."""

from typing import Literal

from mission.domain.records import Blob, Files, MissionId, Origin
from mission.domain.values import Frozen


class EarlierWork(Frozen):
    """What one task had made. Its patches have been moved to the new mission's base."""

    # With its own patch.
    outputs: Files = {}
    # The patches upstream that it was made on, and a hash of the task with all else that it was given.
    patches: Files = {}
    basis: str = ""
    # The attempt that made it, if it may go to a verifier as it is. If not, the task runs.
    origin: Origin | None = None
    # Whether the task has to run for the operator's feedback.
    revised: bool = False
    # Whether the base has its edits already, so that its patch may be empty.
    landed: bool = False
    # What the task is told: how the work failed or where it conflicts, and the operator's answers to its questions.
    problem: str = ""
    notes: list[tuple[str, str]] = []


class Feedback(Frozen):
    text: str
    # The tasks or groups that are told.
    tasks: list[str]


class Predecessor(Frozen):
    mission: MissionId
    command: Literal["revise", "rebase"]
    # Of every `revise` that led here, the oldest first.
    feedback: list[Feedback] = []
    # By task or member.
    work: dict[str, EarlierWork] = {}

    @property
    def blobs(self) -> list[Blob]:
        return [blob for each in self.work.values() for blob in (each.outputs | each.patches).values()]
