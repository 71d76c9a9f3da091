"""What the kinds of check and the kinds of task have in common."""

from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Any, ClassVar, Generic, TypeVar

from mission.domain.values import canonical

V = TypeVar("V")


class Kind(Generic[V]):
    """An instance wraps one check or task, and `value` is what the mission file has under the kind's key."""

    key: ClassVar[str] = ""
    # The pydantic type of the value.
    shape: ClassVar[Any]
    # What a model that writes missions is told of it. Without this, the model is not told.
    guide: ClassVar[str] = ""
    # Which optional keys it takes: a check may have `file` and `with`, and a task `with`, `network`, `accept`, `edits`.
    options: ClassVar[tuple[str, ...]] = ()
    value: V

    @property
    def label(self) -> str:
        """Its name in every view. The operator approves a task by its label, so that has to show all it does."""
        return f"{self.key}: {self.value.strip() if isinstance(self.value, str) else canonical(self.value)}"

    @property
    def urls(self) -> list[str]:
        """The URLs that it requests."""
        return []


def load(package: str, registered: Iterable[str]) -> dict[str, Any]:
    """Import each `module:Class` of a package, and index the classes by their keys."""
    return {kind.key: kind for kind in (resolve_name(f"{package}.{name}") for name in registered)}
