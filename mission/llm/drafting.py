"""From a request in words to a mission file. The model proposes; what the person gave is not its to change."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString, walk_tree

from mission.config.settings import Settings
from mission.domain.fleet import Member
from mission.domain.mission_file import Budget, Mission
from mission.domain.records import Usage
from mission.domain.values import Level, jsonable, rank
from mission.errors import Fault, Invalid, MissionError
from mission.intake import parsing, submission, weak_checks
from mission.llm import guide
from mission.llm.gateway import Gateway, ModelCallFailed
from mission.rules.handoff.briefing import titled
from mission.rules.lifecycle.planning import MOST_DRAFTS, overspent

DRAFTING_SECONDS = 600
ITS_OWN = ("intent", "targets", "freshness", "authority", "symptom", "deliverables", "checks", "tasks")
ITS_OWN_OF_A_REPOSITORY = ("setup", "tests", "must_pass", "protect", "apply")
INSTRUCTIONS = f"""\
You turn a request into a mission for a runtime in which a separate verifier checks every result.
Reply with one JSON object and nothing else. Its keys are {", ".join(ITS_OWN)}.
Make one deliverable for each thing that the request asks for, and give it a "quote": the request's own words for it.

{guide.SPECIFICATION}

{guide.PLAN}

For the request "Count the lines of notes.txt", with that file as an input, a reply is:
{{"intent": "produce", "targets": [], "freshness": "current", "authority": "analyze",
 "deliverables": {{"count": {{"quote": "Count the lines of notes.txt", "file": "count.txt",
   "checks": [{{"run": "test \\"$(cat count.txt)\\" = \\"$(grep -c '' notes.txt)\\""}}]}}}},
 "tasks": {{"count": {{"run": "wc -l < notes.txt > count.txt", "outputs": ["count.txt"]}}}}}}"""
REPOSITORY = """\
Every folder holds its files. To change it, add a deliverable with no "file", and a task with "edits" that "delivers"
it. You may then add "repository": {"tests": {"run": a command, "junit": its report}, "must_pass": [ids of tests]}."""


@dataclass(frozen=True)
class Asked:
    """All that the person gave. Paths are relative to `folder`, where the file is to be."""

    request: str
    folder: Path
    inputs: list[str]
    repository: str | None
    authority: Level
    budget: Budget


class Drafter:
    def __init__(self, asked: Asked, gateway: Gateway, members: list[Member], settings: Settings) -> None:
        self._asked, self._gateway, self._members, self._settings = asked, gateway, members, settings
        self.usage: list[Usage] = []

    def draft(self, previews: str, tell: Callable[[str], None], retry_while_unavailable: Callable[..., Any]) -> Mission:
        asked, refused = self._asked, ""
        for number in range(1, MOST_DRAFTS + 1):
            tokens, usd = sum(each.tokens or 0 for each in self.usage), sum(each.usd or 0 for each in self.usage)
            if key := overspent(asked.budget, tokens, usd):
                raise MissionError(f"the drafts have spent the budget; allow more with `--budget {key}=N`")
            sections = {
                "The inputs": previews,
                "The repository": REPOSITORY if asked.repository else "",
                "What the workers can do": guide.fleet(self._members),
                "The most authority that you may give it": asked.authority,
                "The request": asked.request,
                "Your last draft, which was refused": refused,
            }
            said, priced = "", asked.budget.usd is not None
            try:
                reply = retry_while_unavailable(
                    self._gateway.call, INSTRUCTIONS, titled(sections), DRAFTING_SECONDS, priced, True
                )
                self.usage.append(reply.usage)
                said = reply.text
                return self._admitted(reply.parsed())
            except ModelCallFailed as error:
                if error.usage is None:
                    raise
                self.usage.append(error.usage)
                problem = str(error)
            except (ValueError, Invalid) as error:
                problem = str(error)
            tell(f"draft {number} was refused ({self.usage[-1]}):\n{problem}")
            refused = f"{said}\n\nIts faults:\n{problem}"
        raise MissionError(
            f"the model's {MOST_DRAFTS} drafts were refused; ask in other words, or use a stronger model"
        )

    def _admitted(self, drafted: dict[str, Any]) -> Mission:
        asked, drafted = self._asked, {key.lower(): value for key, value in drafted.items()}
        data = {key: drafted[key] for key in ITS_OWN if drafted.get(key) is not None}
        data = {"tasks": {}, **data, "objective": asked.request, "author": "model", "inputs": asked.inputs}
        data["budget"] = jsonable(asked.budget)
        if asked.repository:
            own = drafted["repository"] if isinstance(drafted.get("repository"), dict) else {}
            data["repository"] = {key: own[key] for key in ITS_OWN_OF_A_REPOSITORY if key in own}
            data["repository"]["path"] = asked.repository
        mission, faults = parsing.parse(data)[0], []
        if mission:
            if mission.authority is None:
                data["authority"] = min(mission.ceiling, asked.authority, key=rank)
            faults += [*self._overreach(mission), *guide.beyond(self._members, mission.tasks)]
        try:
            with submission.read(data, self._settings.home, folder=asked.folder) as given:
                if not faults:
                    weak_checks.require_failable_checks(given, self._settings)
                    return Mission.model_validate(data, by_name=False)
        except Invalid as invalid:
            faults += invalid.faults
        raise Invalid(faults)

    def _overreach(self, mission: Mission) -> Iterator[Fault]:
        given = self._asked.authority
        if mission.authority and rank(mission.authority) > rank(given):
            problem = f"`{mission.authority}` is above the `{given}` that the person gave"
            yield Fault(("authority",), problem, "stay within it; only they can raise it, with `--authority`")
        for name, deliverable in mission.deliverables.items():
            if not _spans(self._asked.request, deliverable.quote or ""):
                problem = "these words are not in the request" if deliverable.quote else "`quote` is missing"
                yield Fault(("deliverables", name, "quote"), problem, "copy the words of the request that ask for it")


def _spans(request: str, quote: str) -> list[tuple[int, int]]:
    words = re.findall(r"\w+", quote)
    pattern = r"(?<![a-z0-9])" + r"\W+".join(map(re.escape, words)) + r"(?![a-z0-9])"
    return [found.span() for found in re.finditer(pattern, request, re.IGNORECASE)][:1] if words else []


def uncovered(mission: Mission) -> list[str]:
    """The stretches of the request that no deliverable quotes."""
    request, left, at = mission.objective, [], 0
    covered = sorted(span for each in mission.deliverables.values() for span in _spans(request, each.quote or ""))
    for start, end in [*covered, (len(request), len(request))]:
        if re.search(r"\w", stretch := request[at:start]):
            left.append(" ".join(stretch.split()).strip(" ,.;:?!"))
        at = max(at, end)
    return left


def as_yaml(mission: Mission, usage: list[Usage]) -> str:
    """The four fields that bound a mission are written out, even where they have their defaults."""
    bounds = {"intent": mission.purpose, "targets": mission.targets, "freshness": mission.freshness}
    data = {"objective": mission.objective, "author": "model", **bounds, "authority": mission.ceiling}
    data |= {key: value for key, value in jsonable(mission).items() if key not in data}
    # A block can't escape anything, so only plain lines go in one.
    walk_tree(data, {"\n": lambda text: LiteralScalarString(text) if text.replace("\n", "").isprintable() else text})
    yaml, text = YAML(), io.StringIO()
    yaml.width = 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(data, text)
    return "".join(f"# Drafted by {each}\n" for each in usage) + text.getvalue()
