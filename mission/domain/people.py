"""Who may use the dashboard and the API, and what each may do."""

from datetime import datetime
from typing import Literal, NamedTuple, get_args

from mission.domain.values import Value

# Each may do all that those before it may.
Role = Literal["viewer", "submitter", "operator"]
ROLES: tuple[Role, ...] = get_args(Role)


class Actor(NamedTuple):
    """Whoever makes a request. Events record the name in `by`."""

    name: str
    role: Role

    def has(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    @property
    def is_operator(self) -> bool:
        """Whether it may decide, and see hidden checks and fixtures."""
        return self.has("operator")

    def may_cancel(self, submitter: str | None) -> bool:
        """Whether it may cancel a mission that has this `submitter`."""
        return self.is_operator or (self.has("submitter") and self.name == submitter)


class Token(Value):
    """A named token, without its secret."""

    name: str
    role: Role
    added_by: str
    added_at: datetime
