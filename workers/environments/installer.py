"""Runs uv and rattler in the sandbox. A package's own build code runs there too, even while it is being resolved."""

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mission.domain.records import Files
from workers import registries
from workers.environments import index_settings
from workers.folders import Folder, make_room
from workers.interrupt import StopSignal, TimedOut
from workers.output_log import Log, readable
from workers.sandbox.interface import Command, OverLimit, Sandbox
from workers.scratch import Scratch

SECONDS = 3600
LARGEST_RESULT_BYTES = 4 * 2**20
MOST_PRINTED = 2000
UV_SETTINGS = {"UV_PYTHON_DOWNLOADS": "never", "UV_LINK_MODE": "copy", "UV_NO_PROGRESS": "1", "NO_COLOR": "1"}
# The Python that Mission runs on, outside its virtualenv.
BASE_PYTHON = os.path.realpath(sys.executable)


class BuildFailed(Exception):
    """An environment can't be resolved or built. That is no fault of the work."""


@dataclass(frozen=True)
class Host:
    """What a worker or a verifier builds with."""

    scratch: Scratch
    sandbox: Sandbox
    # Where built environments are looked for. A new one goes in the last.
    caches: Sequence[Path]
    online: bool
    stop: StopSignal
    private: Sequence[str]


class Installer:
    """One folder, in which commands get the host's settings for registries. No cache outlives it."""

    def __init__(self, host: Host, folder: Folder, prefix: Path | None) -> None:
        self.host, self.folder, self.prefix = host, folder, prefix
        self.settings = index_settings.read(host.sandbox.view, host.online)
        self.root = host.sandbox.path_of(folder)

    @property
    def target(self) -> str:
        """Where its commands find the environment that they build."""
        assert self.prefix
        return str(self.host.sandbox.prefix_of(self.prefix))

    def uv(self, *arguments: str, problem: str, remedy: str) -> str:
        from uv import find_uv_bin

        no_index = self.settings.variables.get("PIP_NO_INDEX", "").lower() in ("1", "true", "yes", "on")
        options = ["--no-index"] if no_index and arguments[0] == "pip" else []
        return self.run(shlex.join([find_uv_bin(), *arguments, *options]), problem, remedy, [Path(find_uv_bin())])

    def run(self, script: str, problem: str, remedy: str, programs: Sequence[Path] = ()) -> str:
        """Return what a script wrote to its standard output, or raise BuildFailed."""
        host, settings, log = self.host, self.settings, Log(self.settings.credentials)
        make_room(self.folder.root, "result")
        command = Command(
            f"{{ {script}\n}} > {self.root}/result",
            self.folder,
            host.stop,
            SECONDS,
            log.write,
            host.private,
            environment=settings.variables | UV_SETTINGS,
            network=host.online,
            prefix=self.prefix,
            builds_prefix=True,
        )
        try:
            code = host.sandbox.with_mounts(data=[*settings.paths, *programs]).run(command)
        except (TimedOut, OverLimit) as error:
            raise BuildFailed(f"{problem}: {error or 'it did not end in an hour'}") from None
        if code:
            printed = self._scrubbed(readable(log.finish(), most=MOST_PRINTED))
            raise BuildFailed(f"{problem}:\n{printed}\n{remedy}{'' if host.online else registries.OFFLINE_HINT}")
        result = self.folder.root / "result"
        if result.is_symlink() or not result.is_file() or result.stat().st_size > LARGEST_RESULT_BYTES:
            raise BuildFailed(f"{problem}: its list of packages is unreadable, or over 4 MB")
        return self._scrubbed(result.read_text(errors="replace"))

    def write(self, name: str, text: str) -> str:
        """Write a file beside the mission's, where a package's code may have left a link. Return its path there."""
        path = f".mission-{name}"
        if self.folder.work.is_symlink():
            raise BuildFailed("a package's build code replaced its folder")
        make_room(self.folder.work, path)
        (self.folder.work / path).write_text(text, encoding="utf-8")
        return path

    def _scrubbed(self, text: str) -> str:
        for credential in self.settings.credentials:
            text = text.replace(credential, "")
        return text.replace("\0", "")


@contextmanager
def installer(host: Host, files: Files, prefix: Path | None = None) -> Iterator[Installer]:
    with host.scratch.folder(files, sandboxed=True) as folder:
        yield Installer(host, folder, prefix)
