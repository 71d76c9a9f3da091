"""The HTTP requests that a mission file can describe."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from mission.domain import urls
from mission.domain.values import FileModel, Text, resolved

# The transport writes these itself, and a wrong one would send the request somewhere else or cut it short.
FRAMING_HEADERS = ("host", "content-length", "transfer-encoding", "connection")
HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
HEADER_VALUE = re.compile(r"[\t -~]*")


def _header_name(name: str) -> str:
    if not HEADER_NAME.fullmatch(name) or name.lower() in FRAMING_HEADERS:
        raise ValueError(f"a header's name has no spaces, and is none of {', '.join(FRAMING_HEADERS)}")
    return name


def _header_value(given: object) -> object:
    def text(value: object) -> str:
        if not isinstance(value, str | int | float) or not HEADER_VALUE.fullmatch(str(value)):
            raise ValueError("a header is one line of ASCII, or `{secret: NAME}` with an optional `prefix`")
        return str(value)

    if isinstance(given, dict) and {str(key).lower() for key in given} - {"prefix"} == {"secret"}:
        return {str(key).lower(): text(value) for key, value in given.items()}
    return text(given).strip()


def _capitals(value: object) -> object:
    return value.strip().upper() if isinstance(value, str) else value


Url = Annotated[Text, AfterValidator(urls.checked)]
Status = Annotated[int, Field(ge=200, le=599)]
Header = Annotated[str | dict[str, str], BeforeValidator(_header_value)]


class Call(FileModel):
    """A request that changes something."""

    method: Annotated[Literal["GET", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(_capitals)] = "POST"
    url: Url
    body: Annotated[JsonValue, BeforeValidator(resolved)] = Field(default=None, alias="json")
    headers: dict[Annotated[str, AfterValidator(_header_name)], Header] = {}


class Probe(FileModel):
    """A GET by the verifier. Without `status`, any 2xx will do."""

    url: Url
    status: Status | None = None
    contains: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _url_alone(cls, given: Any) -> Any:
        return {"url": given} if isinstance(given, str) else given

    def __str__(self) -> str:
        wanted = [f"gives {self.status}" if self.status else "", f"contains {self.contains}" if self.contains else ""]
        return f"{self.url} {' and '.join(filter(None, wanted))}".strip()
