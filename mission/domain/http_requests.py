"""What HTTP tasks and checks have in common: the types of a URL and a status, a response, and the two errors."""

from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from mission.domain import urls
from mission.domain.records import Observation
from mission.domain.values import Text

REDIRECTS = (301, 302, 303, 307, 308)

Url = Annotated[Text, AfterValidator(urls.checked)]
Status = Annotated[int, Field(ge=200, le=599)]


class Unreachable(Exception):
    """The host gave no answer: it is unknown, refuses the connection or drops it."""


class RequestRefused(Exception):
    """The exchange was not allowed, or went past a limit. That says nothing of the service's health."""


class Response(NamedTuple):
    status: int
    body: bytes
    observation: Observation
    location: str | None

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300
