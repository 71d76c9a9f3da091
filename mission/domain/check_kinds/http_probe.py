from typing import Any

from pydantic import model_validator

from mission.domain.check_kinds.check_kind import CheckContext, CheckKind, evidence
from mission.domain.network import REDIRECTS, RequestRefused, Status, Unreachable, Url
from mission.domain.records import Evidence
from mission.domain.values import FileModel, Text


class Probe(FileModel):
    """A GET by the verifier. Without `status`, any 2xx will do."""

    url: Url
    status: Status | None = None
    contains: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _url_alone(cls, given: Any) -> Any:
        return {"url": given} if isinstance(given, str) else given


class HttpProbe(CheckKind[Probe]):
    """`http: {url, status, contains}` sends a GET until the answer agrees, or the time is up."""

    key = "http"
    guide = '{"url", "status", "contains"}. The verifier\'s own GET.'
    default_seconds = 30
    evidence_kind = "observation"
    sees_effects = True
    live = True

    @classmethod
    def normalize(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Accept `timeout` beside the URL too."""
        probe = given[cls.key]
        if not isinstance(probe, dict) or "timeout" not in probe or "timeout" in given:
            return given
        return given | {cls.key: {key: probe[key] for key in probe if key != "timeout"}, "timeout": probe["timeout"]}

    @property
    def label(self) -> str:
        status, text = self.value.status, self.value.contains
        wanted = " and ".join(filter(None, [f"gives {status}" if status else "", f"contains {text}" if text else ""]))
        return f"http: {self.value.url} {wanted}".strip()

    @property
    def urls(self) -> list[str]:
        return [self.value.url]

    def run(self, context: CheckContext) -> Evidence:
        return context.poll(lambda: self._request(context))

    def run_without_work(self, context: CheckContext) -> Evidence:
        # With no work under way, waiting would change nothing.
        return self._request(context)

    def _request(self, context: CheckContext) -> Evidence:
        wanted = self.value
        try:
            response = context.http_get(wanted.url, follow=wanted.status not in REDIRECTS)
        except Unreachable as error:
            return evidence("failed", str(error))
        except RequestRefused as error:
            return evidence("error", str(error))
        seen = response.observation
        if not (response.status == wanted.status if wanted.status else response.is_success):
            problem = f"its status is not {wanted.status or '2xx'}"
        elif (wanted.contains or "").encode() not in response.body:
            problem = f"it does not contain {wanted.contains!r}"
        else:
            return evidence("passed", str(seen), observation=seen)
        start = response.body[:300].decode(errors="backslashreplace")
        return evidence("failed", f"{seen}\n{problem}; it starts: {start}", observation=seen)
