import json
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from mission.domain.network import Url
from mission.domain.records import Report
from mission.domain.task_kinds.task_kind import TaskContext, TaskKind
from mission.domain.values import FileModel, canonical, resolved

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


def _uppercased(value: object) -> object:
    return value.strip().upper() if isinstance(value, str) else value


Header = Annotated[str | dict[str, str], BeforeValidator(_header_value)]


class Call(FileModel):
    """A request that changes something."""

    method: Annotated[Literal["GET", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(_uppercased)] = "POST"
    url: Url
    body: Annotated[JsonValue, BeforeValidator(resolved)] = Field(default=None, alias="json")
    headers: dict[Annotated[str, AfterValidator(_header_name)], Header] = {}


class HttpCall(TaskKind[Call]):
    """`http: {method, url, json, headers}` sends one request that changes something."""

    key = "http"
    guide = (
        '{"method", "url", "json", "headers"}, a request that changes something. It needs the authority "communicate".'
    )
    authority = "communicate"

    @property
    def label(self) -> str:
        rest = self.value.model_dump(by_alias=True, exclude_defaults=True, exclude={"method", "url"})
        return f"http: {self.value.method} {self.value.url} {canonical(rest) if rest else ''}".strip()

    @property
    def urls(self) -> list[str]:
        return [self.value.url]

    @property
    def has_one_output(self) -> bool:
        return bool(self.task.outputs)

    def run(self, context: TaskContext) -> Report:
        call, headers = self.value, {"idempotency-key": context.job.idempotency_key}
        content = None if call.body is None else json.dumps(call.body).encode()
        if content:
            headers["content-type"] = "application/json"
        for name, value in call.headers.items():
            if isinstance(value, str):
                headers[name.lower()] = value
            elif value["secret"] in context.secrets:
                headers[name.lower()] = value.get("prefix", "") + context.secrets[value["secret"]]
            else:
                remedy = "declare it under [secrets] in the MISSION_CONFIG file, and list it in the pool's `secrets`"
                return Report(error=f"this pool is not given the secret {value['secret']}; {remedy}")
        # A redirect would take the secrets, or the effect, somewhere that no one approved.
        response = context.http_send(call.method, call.url, headers, content)
        body = context.mask(response.body)
        context.log(body[:2000])
        for path in self.task.outputs:
            context.write_output(path, body)
        error = None if response.is_success else f"{call.method} {call.url} gave {response.status}"
        return Report(error=error, receipt=f"{call.method} {response.observation}")
