"""Chooses the keys of `repository` for a change with no mission file. It reads only the base commit."""

import logging
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mission.domain.change import SETTINGS_FILE
from mission.errors import Fault, Invalid, Refused
from mission.intake import document, ecosystems
from mission.system.git import Git

DEFAULTS = {"prove": "new-tests", "exceptions": "ask", "apply": "branch"}
FLAGS = {"tests": "--test", "setup": "--setup", "prove": "--prove", "apply": "--apply"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ProjectSettings:
    values: dict[str, Any]
    # Where each came from.
    origins: dict[str, str]
    # The project's other ecosystems, whose tests won't run.
    passed_over: list[str]
    file: document.Document

    def lines(self) -> list[str]:
        shown = {key: _command(value) or value for key, value in self.values.items()}
        lines = [f"{key}: {'none' if value is None else value}  ({self.origins[key]})" for key, value in shown.items()]
        return lines + [f"not run: the tests for {name}; name them all in `tests`" for name in self.passed_over]

    def locate(self, fault: Fault) -> Fault:
        """Point a fault of the mission at the flag or the line that caused it."""
        if fault.place[:1] != ("repository",) or len(fault.place) < 2:
            return fault
        origin = self.origins.get(str(fault.place[1]), "")
        if origin.startswith("--"):
            return replace(fault, place=(origin,))
        return self.file.locate(replace(fault, place=fault.place[1:])) if origin == SETTINGS_FILE else fault


def choose(git: Git, commit: str, flags: Mapping[str, str | None]) -> ProjectSettings:
    """Take each key from a flag, else from the settings file, else from what the project's files show.

    `apply` is chosen only for a command that has such a flag.
    """
    paths = frozenset(git.fields("ls-tree", "-r", "-z", "--name-only", "--full-tree", commit))

    def read(path: str) -> bytes:
        return git("cat-file", "blob", f"{commit}:{path}", ok_codes=(0, 128)) if path in paths else b""

    file = _load(read(SETTINGS_FILE))
    if SETTINGS_FILE not in paths and (git.folder / SETTINGS_FILE).is_file():
        log.warning("%s is not read, as the base %s doesn't have it; commit it first", SETTINGS_FILE, commit[:12])
    values = {key.lower(): value for key, value in file.data.items()}
    origins = dict.fromkeys(values, SETTINGS_FILE)
    for key, given in flags.items():
        if given is not None:
            values[key] = given if key in DEFAULTS else _with_command(values.get(key), given)
            origins[key] = FLAGS[key]
    files = ecosystems.ProjectFiles(paths, lambda path: read(path).decode("utf-8-sig", "replace"))
    found, chosen = ecosystems.detect(files), _command(values.get("tests"))
    if chosen is None and not found:
        where = f"give --test COMMAND, or commit a {SETTINGS_FILE} with `tests: COMMAND`"
        raise Refused(f"the files of {commit[:12]} don't show how to run its tests; {where}")
    if found:
        origins |= dict.fromkeys(_fill_in(values, found[0]), f"detected: {found[0].ecosystem}")
    for key in DEFAULTS:
        if values.get(key) is None:
            values[key], origins[key] = DEFAULTS[key], "default"
    if "apply" not in flags:
        del values["apply"]
    return ProjectSettings(values, origins, [] if chosen else [each.ecosystem for each in found[1:]], file)


def _fill_in(values: dict[str, Any], found: ecosystems.Commands) -> list[str]:
    """Add the detected commands where none was given, and return their keys."""
    filled = []
    if (tests := _command(values.get("tests"))) is None:
        values["tests"] = _with_command(values.get("tests"), found.tests)
        filled.append("tests")
    # With no manifest, nothing says that someone's own command needs any package.
    if "setup" not in values and found.setup and (found.manifests or tests is None):
        values["setup"] = {"run": found.setup, "again_if": found.manifests}
        filled.append("setup")
        if isinstance(tests, str) and tests.strip():
            values["tests"] = _with_command(values["tests"], found.activation + tests)
    return filled


def _command(value: object) -> Any:
    return (
        next((each for key, each in value.items() if key.lower() == "run"), None) if isinstance(value, dict) else value
    )


def _with_command(value: object, command: str) -> object:
    """Replace the command of `tests` or `setup`, and keep its other keys. An empty one means none."""
    if not command.strip():
        return None
    others = {key: each for key, each in value.items() if key.lower() != "run"} if isinstance(value, dict) else {}
    return {"run": command, **others}


def _load(content: bytes) -> document.Document:
    with tempfile.TemporaryDirectory(prefix="mission-") as folder:
        (path := Path(folder, SETTINGS_FILE)).write_bytes(content)
        try:
            file = document.load(path)
        except Invalid as error:
            raise Invalid([replace(fault, file=SETTINGS_FILE) for fault in error.faults]) from None
    file.path, file.data = Path(SETTINGS_FILE), {} if file.data is None else file.data
    if not isinstance(file.data, dict):
        raise Invalid([file.locate(Fault((), "it has no keys", "write `tests: COMMAND` at the top level"))])
    fixed = (key for key in file.data if key.lower() in ("path", "ref"))
    faults = [*file.faults, *(Fault((key,), "the command line decides this", "take it out") for key in fixed)]
    if faults:
        raise Invalid([file.locate(fault) for fault in faults])
    return file
