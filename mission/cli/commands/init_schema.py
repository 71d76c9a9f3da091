"""`mission init` and `schema`."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Annotated

import typer

from mission.cli.terminal import say, show
from mission.errors import Refused

STARTERS = Path(__file__).parents[2] / "starters"
KINDS = ("data", "code", "research", "audit")


def init(kind: Annotated[str, typer.Argument(metavar="[KIND]", help=f"One of {', '.join(KINDS)}.")] = "data") -> None:
    """Write a small mission in this folder, to run and then make your own."""
    if (kind := kind.lower()) not in KINDS:
        raise Refused(f"there is no starter `{kind}`; choose one of {', '.join(KINDS)}")
    sources = sorted(path for path in (STARTERS / kind).iterdir() if path.name != "__pycache__")
    if taken := [path.name for path in sources if Path(path.name).exists() or Path(path.name).is_symlink()]:
        raise Refused(f"this would overwrite {', '.join(taken)}; run it in an empty folder")
    if kind == "code" and not shutil.which("git"):
        raise Refused("this starter makes a repository; install git")
    for source in sources:
        (shutil.copytree if source.is_dir() else shutil.copyfile)(source, source.name)
        show(f"wrote {source.name}")
    if kind == "code":
        _init_repository("project")
    say("run it: mission run mission.yaml --out out")


def _init_repository(folder: str) -> None:
    # The user's own settings could ask for a signature or run hooks.
    plain = ["env", "-i", "GIT_CONFIG_NOSYSTEM=1", str(shutil.which("git")), "-C", folder]
    plain += ["-c", "user.name=Mission", "-c", "user.email=mission@localhost"]
    for words in (["init", "-q", "-b", "main"], ["add", "."], ["commit", "-q", "-m", "Start"]):
        if (done := subprocess.run([*plain, *words], capture_output=True, text=True)).returncode:
            raise Refused(f"git can't make a repository in {folder}: {done.stderr.strip()}")


def schema() -> None:
    """Print the mission file's JSON Schema, for an editor."""
    from mission.intake.editor_schema import editor_schema

    print(json.dumps(editor_schema(), indent=2))
