"""Has a mission file drafted from a request in words. A draft can't change anything that the person gave."""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from mission.config.settings import Settings
from mission.domain.fleet import FleetMember
from mission.domain.mission_file import Budget, Mission
from mission.domain.text import titled
from mission.domain.values import jsonable, rank
from mission.errors import Fault, Invalid, MissionError
from mission.intake import parsing, submission, weak_checks
from mission.llm import guide, short_draft
from mission.llm.draft_request import DraftRequest
from mission.llm.reply_text import json_object
from mission.llm.writers import Writer
from mission.rules import versions

MOST_DRAFTS = versions.latest().most_drafts
DRAFTED_KEYS = ("intent", "targets", "freshness", "authority", "symptom", "deliverables", "checks", "tasks")
DRAFTED_REPOSITORY_KEYS = ("setup", "tests", "must_pass", "protect", "apply")
INSTRUCTIONS = f"""\
You turn a request into a mission for a runtime in which a separate verifier checks every result.
Reply with one JSON object and nothing else. Its keys are {", ".join(DRAFTED_KEYS)}.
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
it. You may then add "repository": {"tests": a command, "must_pass": [ids of tests that it already has]}."""


class AdmittedDraft(NamedTuple):
    mission: Mission
    # Why it is likely to fail, though it is admitted.
    doubt: str = ""


class Drafter:
    def __init__(self, asked: DraftRequest, settings: Settings, budget: Budget, members: list[FleetMember]) -> None:
        self._asked, self._settings, self._budget, self._members = asked, settings, budget, members
        self._intake = submission.Intake(settings.home, folder=asked.folder)

    def draft(self, writer: Writer, on_refusal: Callable[[str, str], None]) -> AdmittedDraft:
        """Ask for drafts until one is admitted. `on_refusal` gets a heading and the faults of each that is not."""
        asked, refused, number = self._asked, "", 0
        is_short = writer.starts_short and not asked.repository and len(asked.paths) <= short_draft.MOST_INPUTS
        doubtful: AdmittedDraft | None = None
        while number < MOST_DRAFTS:
            said = ""
            try:
                said = self._ask(writer, is_short, refused)
                drafted = {key.lower(): value for key, value in json_object(said).items()}
                if is_short and drafted.get("results") == []:
                    is_short, refused = False, ""
                    continue
                # A server that holds its model to no schema may give either form.
                is_short = is_short and "deliverables" not in drafted
                draft = self._admit_short(drafted.get("results")) if is_short else AdmittedDraft(self._admit(drafted))
                if not draft.doubt:
                    return draft
                doubtful, problem = draft, draft.doubt
            except (ValueError, Invalid) as error:
                problem = str(error)
            except MissionError:
                if doubtful is None:
                    raise
                break
            # Shown its last draft, a small model only repeats it.
            number, refused = number + 1, f"{'' if is_short else said}\n\nIts faults:\n{problem}".lstrip()
            on_refusal(f"draft {number} was refused ({writer.usage[-1]}):", problem)
        if doubtful:
            return doubtful
        remedy = "ask in other words, or use a stronger model"
        raise MissionError(f"the model's {MOST_DRAFTS} drafts were refused; {remedy}")

    def _ask(self, writer: Writer, is_short: bool, refused: str) -> str:
        asked = self._asked
        # What changes least comes first, for a server's cache. A small model answers whatever it has read last.
        sections = {
            "What the workers can do": guide.describe_fleet(self._members),
            "The most authority that you may give it": "" if is_short else asked.authority,
            "The inputs": asked.previews,
            "The repository": REPOSITORY if asked.repository else "",
            "Your last draft, which was refused": refused,
            "The request": asked.request,
        }
        if is_short:
            return writer.write(short_draft.INSTRUCTIONS, titled(sections), short_draft.schema(asked.paths))
        return writer.write(INSTRUCTIONS, titled(sections), None)

    def _admit_short(self, entries: object) -> AdmittedDraft:
        """Admit a short draft, and try whether its two ways to each result agree."""
        mission = self._admit(drafted := short_draft.expand(entries, self._asked.paths))
        with self._intake.read(short_draft.dry_run(drafted) | self._asked.files) as given:
            tried = weak_checks.try_checks(given, self._settings)
        failures = (item for item in tried if item.result == "failed" or item.broken)
        return AdmittedDraft(mission, "\n".join(map(short_draft.disagreement, failures)))

    def _admit(self, drafted: dict[str, Any]) -> Mission:
        asked = self._asked
        data = {key: drafted[key] for key in DRAFTED_KEYS if drafted.get(key) is not None}
        data = {"tasks": {}, **data, "objective": asked.request, "author": "model", "inputs": asked.inputs}
        data["budget"] = jsonable(self._budget)
        if asked.repository:
            own = drafted["repository"] if isinstance(drafted.get("repository"), dict) else {}
            data["repository"] = {key: own[key] for key in DRAFTED_REPOSITORY_KEYS if key in own}
            data["repository"]["path"] = asked.repository
        mission, faults = parsing.parse(data)[0], []
        if mission:
            if mission.authority is None:
                data["authority"] = min(mission.ceiling, asked.authority, key=rank)
            faults += [*self._request_faults(mission), *guide.capability_faults(self._members, mission.tasks)]
        try:
            with self._intake.read(data) as given:
                if not faults:
                    weak_checks.require_failable_checks(given, self._settings)
                    return Mission.model_validate(data, by_name=False)
        except Invalid as invalid:
            faults += invalid.faults
        raise Invalid(faults)

    def _request_faults(self, mission: Mission) -> Iterator[Fault]:
        given = self._asked.authority
        if mission.authority and rank(mission.authority) > rank(given):
            problem = f"`{mission.authority}` is above the `{given}` that the person gave"
            yield Fault(("authority",), problem, "stay within it; only they can raise it, with `--authority`")
        for name, deliverable in mission.deliverables.items():
            if not _quote_spans(self._asked.request, deliverable.quote or ""):
                problem = "these words are not in the request" if deliverable.quote else "`quote` is missing"
                yield Fault(("deliverables", name, "quote"), problem, "copy the words of the request that ask for it")


def _quote_spans(request: str, quote: str) -> list[tuple[int, int]]:
    words = re.findall(r"\w+", quote)
    pattern = r"(?<![a-z0-9])" + r"\W+".join(map(re.escape, words)) + r"(?![a-z0-9])"
    return [found.span() for found in re.finditer(pattern, request, re.IGNORECASE)][:1] if words else []


def uncovered(mission: Mission) -> list[str]:
    """Return the parts of the request that no deliverable quotes."""
    request, left, at = mission.objective, [], 0
    covered = sorted(span for each in mission.deliverables.values() for span in _quote_spans(request, each.quote or ""))
    for start, end in [*covered, (len(request), len(request))]:
        if re.search(r"\w", stretch := request[at:start]):
            left.append(" ".join(stretch.split()).strip(" ,.;:?!"))
        at = max(at, end)
    return left
