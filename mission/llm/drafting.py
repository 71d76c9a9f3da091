"""Has a model draft a mission file from a request in words. It can't change anything that the person gave."""

import io
import itertools
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString, walk_tree

from mission.artifacts import LocalStore
from mission.config.settings import Settings
from mission.domain.fleet import Member
from mission.domain.mission_file import Budget, Mission
from mission.domain.records import Usage
from mission.domain.text import storable, titled
from mission.domain.values import LEVELS, jsonable, rank
from mission.errors import Fault, Invalid, MissionError, Refused
from mission.intake import parsing, submission, weak_checks
from mission.intake.file_collector import FileCollector
from mission.llm import guide
from mission.llm.gateway import NO_MODEL, UNPRICED, Gateway, Reply
from mission.llm.provider_errors import ModelCallFailed, ProviderDown
from mission.rules import versions
from mission.rules.budget import overspent

LONGEST_REQUEST = 20_000
DRAFTING_SECONDS = 600
MOST_DRAFTS = versions.latest().most_drafts
OUTAGE_PAUSES_SECONDS = (1, 2, 4, 8)
LONGEST_PAUSE_SECONDS = 60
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


class DraftRequest:
    """The arguments of `mission ask`, checked. Paths are relative to `folder`, where the draft will be saved."""

    def __init__(
        self, settings: Settings, text: str, authority: str, save: Path | None, inputs: list[Path], repo: Path | None
    ) -> None:
        if not text.strip() or len(text) > LONGEST_REQUEST:
            remedy = "longer material goes in `--input`"
            raise Refused(f"say what you want in 1 to {LONGEST_REQUEST:,} characters; {remedy}")
        if (level := next((each for each in LEVELS if each == authority.strip().lower()), None)) is None:
            raise Refused(f"--authority is one of {', '.join(LEVELS)}")
        if not settings.model:
            raise Refused(NO_MODEL)
        self.request, self.authority, self.model = storable(text.strip()), level, settings.model
        self.file = _unused_path(save)
        self.folder = folder = self.file.absolute().parent
        self.inputs = [os.path.relpath(path, folder) + "/" * path.is_dir() for path in inputs]
        if outside := [path for path in self.inputs if path.startswith("../")]:
            raise Refused(f"{outside[0]} is outside {folder}, where the mission file goes; copy it in, or use --save")
        collector = FileCollector(folder, excluded={settings.home})
        files = collector.collect(("--input",), self.inputs)
        if collector.faults:
            raise Invalid(collector.faults)
        if repo and not (repo / ".git").exists():
            raise Refused(f"{repo} is not the top folder of a git repository")
        self.repository = os.path.relpath(repo, folder) if repo else None
        self.previews = guide.describe_files(files, LocalStore(collector.sources))


def _unused_path(save: Path | None) -> Path:
    if save is None:
        names = (Path("mission.yaml" if n == 1 else f"mission-{n}.yaml") for n in itertools.count(1))
        return next(name for name in names if not os.path.lexists(name))
    if os.path.lexists(save) or not save.parent.is_dir() or save.suffix.lower() == ".json":
        raise Refused(f"--save takes a new YAML file in a folder that exists, and {save} is not one")
    return save


class Drafter:
    def __init__(self, asked: DraftRequest, settings: Settings, budget: Mapping[str, object]) -> None:
        """Check the budget and the model's settings. The model is not called yet."""
        self._asked, self._settings = asked, settings
        self._budget = parsing.changed_budget(Budget(), budget) or Budget()
        self._gateway = Gateway(asked.model)
        if self._budget.usd is not None and not self._gateway.model.priced:
            raise Refused(UNPRICED.format(asked.model))
        self.usage: list[Usage] = []

    def draft(
        self, members: list[Member], on_refusal: Callable[[str, str], None], on_outage: Callable[[ProviderDown], None]
    ) -> Mission:
        """Ask for drafts until one is admitted. `on_refusal` gets a heading and the faults of each that is not."""
        asked, refused = self._asked, ""
        for number in range(1, MOST_DRAFTS + 1):
            tokens, usd = sum(each.tokens or 0 for each in self.usage), sum(each.usd or 0 for each in self.usage)
            if key := overspent(self._budget, tokens, usd):
                raise MissionError(f"the drafts have spent the budget; allow more with `--budget {key}=N`")
            sections = {
                "The inputs": asked.previews,
                "The repository": REPOSITORY if asked.repository else "",
                "What the workers can do": guide.describe_fleet(members),
                "The most authority that you may give it": asked.authority,
                "The request": asked.request,
                "Your last draft, which was refused": refused,
            }
            said = ""
            try:
                reply = self._call(titled(sections), on_outage)
                self.usage.append(reply.usage)
                said = reply.text
                return self._admit(reply.parsed(), members)
            except ModelCallFailed as error:
                if error.usage is None:
                    raise
                self.usage.append(error.usage)
                problem = str(error)
            except (ValueError, Invalid) as error:
                problem = str(error)
            on_refusal(f"draft {number} was refused ({self.usage[-1]}):", problem)
            refused = f"{said}\n\nIts faults:\n{problem}"
        remedy = "ask in other words, or use a stronger model"
        raise MissionError(f"the model's {MOST_DRAFTS} drafts were refused; {remedy}")

    def _call(self, prompt: str, on_outage: Callable[[ProviderDown], None]) -> Reply:
        """Call the model, and wait out a short outage."""
        pauses = iter(OUTAGE_PAUSES_SECONDS)
        while True:
            try:
                priced = self._budget.usd is not None
                return self._gateway.call(INSTRUCTIONS, prompt, DRAFTING_SECONDS, priced, as_json=True)
            except ProviderDown as error:
                self.usage += error.usage
                if (pause := next(pauses, None)) is None or error.outage.retry_seconds > LONGEST_PAUSE_SECONDS:
                    raise
                on_outage(error)
                time.sleep(max(pause, error.outage.retry_seconds))

    def _admit(self, drafted: dict[str, Any], members: list[Member]) -> Mission:
        asked, drafted = self._asked, {key.lower(): value for key, value in drafted.items()}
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
            faults += [*self._request_faults(mission), *guide.capability_faults(members, mission.tasks)]
        try:
            with submission.Intake(self._settings.home, folder=asked.folder).read(data) as given:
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


def as_yaml(mission: Mission, usage: list[Usage]) -> str:
    """Write a draft as YAML. The four fields that bound it are always there, even where they have their defaults."""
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
