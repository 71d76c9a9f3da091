"""What the kinds of check and of task have in common. A kind does no I/O: `workers` gives it a context for that."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pkgutil import resolve_name
from typing import IO, TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar, get_args

from mission.domain.model_options import DEFAULT_OPTIONS, ModelOptions
from mission.domain.network import Response
from mission.domain.records import Files, Usage
from mission.domain.values import canonical

if TYPE_CHECKING:
    from mission.domain.jobs import MissionContext

V = TypeVar("V")


class Kind(Generic[V]):
    """An instance wraps one check or task, and `value` is what the mission file has under the kind's key."""

    key: ClassVar[str] = ""
    # The pydantic type of the value. A subclass gives it as its type argument, as in `CheckKind[Text]`.
    shape: ClassVar[Any]
    # What a model that writes missions is told of it. Without this, the model is not told.
    guide: ClassVar[str] = ""
    # Which optional keys it takes: a check may have `file` and `with`, and a task `with`, `network`, `accept`, `edits`.
    options: ClassVar[tuple[str, ...]] = ()
    value: V

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        (cls.shape,) = get_args(cls.__orig_bases__[0])  # type: ignore[attr-defined]

    @property
    def label(self) -> str:
        """Its name in every view. The operator approves a task by its label, so that has to show all it does."""
        return f"{self.key}: {self.value.strip() if isinstance(self.value, str) else canonical(self.value)}"

    @property
    def urls(self) -> list[str]:
        """The URLs that it requests."""
        return []


class JobContext(Protocol):
    """What both checks and tasks can do. A call that runs past the job's timeout ends the job."""

    mission: "MissionContext"
    # The stored files that the job may see, by path.
    files: Files

    def open_file(self, path: str) -> IO[bytes] | None:
        """Open one of `files`, or a file of the repository. Return None if there is no such file."""

    def log(self, data: bytes) -> None:
        """Add to the job's log. Secrets are masked."""

    def time_limit(self) -> AbstractContextManager[None]:
        """Hold a block of Python code to the job's timeout."""

    def http_get(self, url: str, follow: bool = True) -> Response:
        """Send a GET. Raises Unreachable or RequestRefused."""

    def ask_model(
        self,
        instructions: str,
        files: Files,
        prompt: str,
        as_json: bool = False,
        options: ModelOptions = DEFAULT_OPTIONS,
    ) -> tuple[str, Usage]:
        """Show the model some files and a prompt. Return its reply and what the call used."""


def load(package: str, registered: Iterable[str]) -> dict[str, Any]:
    """Import each `module:Class` of a package, and index the classes by their keys."""
    return {kind.key: kind for kind in (resolve_name(f"{package}.{name}") for name in registered)}
