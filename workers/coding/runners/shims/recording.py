"""Starts the real tool for a shim, and records the call in a folder of its own."""

import io
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NoReturn

OWN = Path(__file__).parent.parent
CALLS = "calls"
# The same as `runner.INSIDE_TESTS`, which a shim can't import.
INSIDE_TESTS = "MISSION_INSIDE_TESTS"


def real_program(name: str) -> str:
    """Find the program that the shim hides on the PATH."""
    folders, own = os.get_exec_path(), str(OWN / "bin")
    later = folders[folders.index(own) :] if own in folders else folders
    if found := shutil.which(name, path=os.pathsep.join(folder for folder in later if folder != own)):
        return found
    print(f"{name}: command not found", file=sys.stderr)
    sys.exit(127)


def exec_unrecorded(command: list[str]) -> NoReturn:
    """Become a command that runs no tests."""
    # Python ignores these, and the command would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execvp(command[0], command)


def show(text: bytes) -> None:
    sys.stdout.buffer.write(text)
    sys.stdout.buffer.flush()


class Recording:
    """One call of the tool. All is written at once, since the sandbox may be killed at any moment."""

    def __init__(self, command: list[str], environment: Mapping[str, str], directory: str = ".") -> None:
        self.folder = OWN / CALLS / f"{time.monotonic_ns():020}-{os.getpid()}"
        self.folder.mkdir(parents=True)
        (self.folder / "directory").write_bytes(os.fsencode(Path(directory).resolve()))
        self._output = os.open(self.folder / "output", os.O_WRONLY | os.O_CREAT, 0o644)
        self._process = subprocess.Popen(
            command,
            env={**os.environ, **environment, INSIDE_TESTS: "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # make's job server is a pair of descriptors.
            close_fds=False,
        )
        # What the tool prints, line by line. A line that it pauses in comes in parts.
        self.parts = self._read()

    def _read(self) -> Iterator[bytes]:
        assert self._process.stdout
        output = self._process.stdout.fileno()
        while True:
            # A server that a test left running may keep the pipe open for ever.
            has_ended = self._process.poll() is not None
            if select.select([output], [], [], 0 if has_ended else 0.1)[0]:
                if not (data := os.read(output, 2**16)):
                    return
                yield from io.BytesIO(data)
            elif has_ended:
                return

    def lines(self) -> Iterator[bytes]:
        line = bytearray()
        for part in self.parts:
            line += part
            if part.endswith(b"\n"):
                yield bytes(line)
                line.clear()
        if line:
            yield bytes(line)

    def keep(self, text: bytes) -> None:
        os.write(self._output, text)

    def finish(self, ran_tests: bool) -> NoReturn:
        """Exit with 0 if the record shows what failed, so that the rest of the command runs too."""
        code = self._process.wait()
        code = code if code >= 0 else 128 - code
        (self.folder / "exit_code").write_text(str(code))
        sys.exit(0 if ran_tests else code)
