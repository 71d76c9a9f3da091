"""What the person gave `mission ask`, checked before any model is called."""

import itertools
import os
from pathlib import Path
from typing import Any

from mission.artifacts import LocalStore
from mission.config.settings import Settings
from mission.domain.text import storable
from mission.domain.values import LEVELS
from mission.errors import Invalid, Refused
from mission.intake.file_collector import FileCollector
from mission.llm import guide

LONGEST_REQUEST = 20_000


class DraftRequest:
    """The arguments of `mission ask`. Paths are relative to `folder`, where the draft will be saved."""

    def __init__(
        self, settings: Settings, text: str, authority: str, save: Path | None, inputs: list[Path], repo: Path | None
    ) -> None:
        if not text.strip() or len(text) > LONGEST_REQUEST:
            remedy = "longer material goes in `--input`"
            raise Refused(f"say what you want in 1 to {LONGEST_REQUEST:,} characters; {remedy}")
        if (level := next((each for each in LEVELS if each == authority.strip().lower()), None)) is None:
            raise Refused(f"--authority is one of {', '.join(LEVELS)}")
        self.request, self.authority = storable(text.strip()), level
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
        self.paths, self.previews = list(files), guide.describe_files(files, LocalStore(collector.sources))

    @property
    def files(self) -> dict[str, Any]:
        """The keys of a mission file that give it these inputs and this repository."""
        return {"inputs": self.inputs} | ({"repository": {"path": self.repository}} if self.repository else {})


def _unused_path(save: Path | None) -> Path:
    if save is None:
        names = (Path("mission.yaml" if n == 1 else f"mission-{n}.yaml") for n in itertools.count(1))
        return next(name for name in names if not os.path.lexists(name))
    if os.path.lexists(save) or not save.parent.is_dir() or save.suffix.lower() == ".json":
        raise Refused(f"--save takes a new YAML file in a folder that exists, and {save} is not one")
    return save
