"""Who may use the dashboard and the API, and what each may do."""

from datetime import datetime
from typing import Literal

from mission.domain.values import Value

Role = Literal["viewer", "submitter", "operator"]


class Token(Value):
    """A named token, without its secret."""

    name: str
    role: Role
    added_by: str
    added_at: datetime
