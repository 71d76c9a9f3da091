"""A command-line agent as the operator describes it, ready to be run in a sandbox."""

import shlex
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from mission.config.agent_presets import PRESETS, Preset
from mission.config.operator_file import Agent
from mission.errors import Refused
from workers.sandbox.interface import Sandbox
from workers.scratch import Folder


@dataclass(frozen=True)
class InstalledAgent:
    name: str
    table: Agent
    # With the program by its full path, which holds in the sandbox too.
    argv: list[str]
    sandbox: Sandbox
    secrets: Mapping[str, str]
    version: str | None = None

    @property
    def preset(self) -> Preset:
        return PRESETS.get(self.table.preset or "") or Preset(self.argv[0], "", prompt=self.table.prompt or "stdin")

    def environment(self, folder: Folder) -> dict[str, str]:
        prompt = str(self.sandbox.path_of(folder) / "prompt")
        return {**self.preset.environment, **self.table.env, **self.secrets, "MISSION_PROMPT": prompt}

    def command(self, folder: Folder) -> str:
        """Return the shell command. Its input always ends, as some agents wait for that even when given a prompt."""
        file = shlex.quote(str(self.sandbox.path_of(folder) / "prompt"))
        model = ["--model", self.table.model] if self.table.preset and self.table.model else []
        argv = [*self.argv, *shlex.split(self.preset.flags), *model, *self.table.args]
        prompt = {"stdin": f"< {file}", "argument": f'"$(< {file})"', "file": file}[self.preset.prompt]
        return f"{shlex.join(argv)} {self.preset.prompt_flag} {prompt}"

    def write_files(self, folder: Folder, briefing: str) -> None:
        """Write the prompt, and the preset's settings in the home folder."""
        files = {"prompt": briefing} | {f"home/{path}": text for path, text in self.preset.home.items()}
        for path, text in files.items():
            (folder.root / path).parent.mkdir(parents=True, exist_ok=True)
            (folder.root / path).write_text(text, encoding="utf-8", errors="backslashreplace")


def find(name: str, table: Agent, sandbox: Sandbox, secrets: Mapping[str, str]) -> InstalledAgent:
    """Locate the agent's program, and give it a sandbox that shows the program."""
    program, *rest = table.command or [PRESETS[table.preset or ""].program]
    for mount in table.mounts:
        if not mount.exists():
            raise Refused(f"the mount {mount} does not exist; mend `mounts` under [agents.{name}]")
    found = shutil.which(program, path=sandbox.with_mounts(table.mounts).view.search_path) or shutil.which(program)
    if found is None:
        remedy = f"install it, or give its path as `command` under [agents.{name}]"
        raise Refused(f"the agent `{name}` can't be run: there is no executable `{program}` here; {remedy}")
    real = Path(found).resolve()
    # A virtualenv's Python is a link, and works as that virtualenv's only when called by the link.
    called = Path(found).absolute() if (Path(found).parent.parent / "pyvenv.cfg").exists() else real
    # nvm and its like keep Node outside the system's folders.
    node = shutil.which("node") if "node_modules" in called.parts else None
    extra = [Path(node).resolve()] if node and not shutil.which("node", path=sandbox.view.search_path) else []
    mounts = [*table.mounts, *extra]
    return InstalledAgent(name, table, [str(called), *rest], sandbox.with_mounts(mounts, _needed_by(called)), secrets)


def _needed_by(program: Path) -> Iterator[Path]:
    """Yield a program and what npm, pipx or uv installed beside it. Anything else takes a line in `mounts`."""
    yield program
    if packages := [folder for folder in program.parents if folder.name == "node_modules"]:
        yield packages[-1]
    if (settings := program.parent.parent / "pyvenv.cfg").exists():
        yield settings.parent
        lines = (line.partition("=") for line in settings.read_text().splitlines())
        yield from (Path(value.strip()).parent for key, _, value in lines if key.strip() == "home")
