"""Runs a bundle's checks again, in a process and a folder of their own, and pairs each with what became of it."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from mission.config.operator_file import Config
from mission.config.settings import Settings
from mission.domain.records import Evidence
from mission.errors import MissionError
from mission.proof.recheck_plan import verdicts
from mission.rules.state import State
from mission.system import limited_process, platforms, role_processes


class Rechecked(NamedTuple):
    # None for a check on the whole result.
    task: str | None
    # With no result, the check was not run to its end, and the output says why.
    evidence: Evidence


def recheck(path: Path, state: State, seconds: float) -> list[Rechecked]:
    """Return one item for each check of the audited bundle at `path`, whether it ran or not."""
    platforms.require_linux("the sandbox")
    mission, settings = state.mission, Settings.load()
    if mission.outcome != "verified":
        raise MissionError(f"nothing was run again: the mission is {mission.outcome or mission.status}, not verified")
    # A fault in the reader's own settings is refused here, and not taken for a fault of the bundle's.
    Config.load(settings.config)
    folder = Path(tempfile.mkdtemp(prefix="mission-recheck-"))
    try:
        (results := folder / "results").touch()
        # With the head, the other process can't be given another history than the one that was audited.
        command = role_processes.command("recheck", bundle=path.resolve(), head=mission.head, results=results)
        stopped = limited_process.run(command, settings.environment, folder, seconds)
        found = map(Evidence.model_validate_json, results.read_bytes().split(b"\n")[:-1])
    finally:
        limited_process.remove(folder)
    return [
        Rechecked(verdict.task, next(found, None) or required.evidence(None, f"the recheck stopped: {stopped}"))
        for verdict in verdicts(state)
        for required in verdict.checks
    ]
