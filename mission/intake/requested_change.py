"""Makes a mission of a request in a person's words, for agents to carry out on a repository."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import IO, Any

from mission.domain.plans import ChangeNames
from mission.domain.text import one_line, safe
from mission.errors import Invalid, Refused
from mission.intake.project_settings import ProjectSettings
from mission.intake.submission import Intake, Submission
from mission.system.git import Git

MOST_REQUESTS = 100
LONGEST_REQUEST = 50_000
LARGEST_FILE_BYTES = 2**20
LONGEST_SUBJECT = 72
LONGEST_BRANCH_WORDS = 40
# The request itself is the objective. In a group's prompt, its `{{ item }}` would be taken for a placeholder.
PROMPT = "Make the change to this repository that the objective below asks for."


@dataclass(frozen=True)
class RequestedChanges:
    git: Git
    base: str
    requests: Sequence[str]
    # Several race. With none, a pool's own agent does the work.
    agents: Sequence[str]
    budget: Mapping[str, object]

    @contextmanager
    def admitted(self, settings: ProjectSettings, intake: Intake) -> Iterator[list[Submission]]:
        """Admit a mission for each request, all on one base, or raise Invalid."""
        try:
            with replace(intake, folder=self.git.folder).read(self._mission(settings)) as given:
                self._require_applicable(given)
                yield [self._with_request(given, text) for text in self.requests]
        except Invalid as error:
            raise Invalid([settings.locate(fault) for fault in error.faults]) from None

    def _mission(self, settings: ProjectSettings) -> dict[str, Any]:
        task: dict[str, Any] = {"agent": PROMPT, "edits": ["./"], "delivers": ["change"], "resume": True}
        if len(self.agents) > 1:
            task |= {"each": list(self.agents), "keep": "first", "with": {"agent": "{{ item }}"}}
        elif self.agents:
            task |= {"with": {"agent": self.agents[0]}}
        return {
            "objective": self.requests[0],
            "repository": settings.values | {"path": str(self.git.folder)},
            "budget": dict(self.budget),
            "deliverables": {"change": {}},
            "tasks": {"change": task},
        }

    def _require_applicable(self, given: Submission) -> None:
        base, repository = given.request.base, given.request.specification.repository
        assert base and repository
        if base.commit != self.base:
            raise Refused("HEAD moved while its settings were read; run this again")
        if repository.apply == "branch" and self.git.commit_at("refs/heads/mission"):
            remedy = "rename it, or give --apply patch"
            raise Refused(f"git can make no branch under `mission/` while there is one called `mission`; {remedy}")

    def _with_request(self, given: Submission, text: str) -> Submission:
        specification = given.request.specification.model_copy(update={"objective": text})
        own = {"specification": specification, "names": names(text), "agents": list(dict.fromkeys(self.agents))}
        return replace(given, request=given.request.model_copy(update=own))


def head(git: Git) -> str:
    if (commit := git.commit_at("HEAD")) is None:
        raise Refused("the repository has no commit `HEAD`; make a first commit")
    return commit


def tidy(text: str, where: str = "the request") -> str:
    """Return a request as it is stored, or refuse it."""
    text = text.replace("\r\n", "\n").strip()
    if not text:
        raise Refused(f"{where} is empty; say what has to change")
    if len(text) > LONGEST_REQUEST:
        raise Refused(f"{where} is over {LONGEST_REQUEST:,} characters; commit the details as a file, and name it")
    if re.search("[\0\ud800-\udfff]", text):
        raise Refused(f"{where} is not UTF-8 text; save it as UTF-8")
    return text


def read_requests(file: IO[bytes], name: str) -> list[str]:
    """Take a request from each line that isn't blank."""
    if len(data := file.read(LARGEST_FILE_BYTES + 1)) > LARGEST_FILE_BYTES:
        raise Refused(f"{name} is over {LARGEST_FILE_BYTES // 2**20} MB; split it")
    lines = enumerate((line.decode("utf-8-sig", "surrogateescape") for line in data.splitlines()), 1)
    requests = [tidy(line, f"line {number} of {name}") for number, line in lines if line.strip()]
    if not requests:
        raise Refused(f"{name} has no request; write one on each line")
    if len(requests) > MOST_REQUESTS:
        raise Refused(f"{name} has over {MOST_REQUESTS} requests; split it")
    return requests


def names(request: str) -> ChangeNames:
    """Derive a branch's words and a commit's message. A request too long for a subject follows that in full."""
    text = safe(request)
    first, _, rest = text.partition("\n")
    first = one_line(first, len(first))
    subject = re.split(r"(?<=\w\w)\. (?=[A-Z])", first)[0] if len(first) > LONGEST_SUBJECT else first
    if len(subject) > LONGEST_SUBJECT:
        subject = _shortened(subject, LONGEST_SUBJECT - 3, " ") + "..."
    body = rest.strip("\n") if subject == first else text
    letters = unicodedata.normalize("NFKC", request.partition("\n")[0]).lower().replace("'", "").replace("\u2019", "")
    words = "".join(sign if unicodedata.category(sign)[0] in "LMN" else " " for sign in letters).split()
    branch = _shortened("-".join(words), LONGEST_BRANCH_WORDS, "-") or "change"
    return ChangeNames(branch=branch, message=f"{subject}\n\n{body}".strip())


def _shortened(text: str, most: int, separator: str) -> str:
    """Cut a text between two words, unless its first word is itself too long."""
    return text if len(text) <= most else text[: most + 1].rpartition(separator)[0] or text[:most]
