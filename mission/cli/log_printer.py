"""Prints a log as it arrives, without its escape sequences."""

import shutil
from typing import TextIO

from mission.domain import terminal_output
from mission.domain.text import safe

ERASE_LINE = "\r\x1b[K"
# A line that never ends is printed in parts of this size.
MOST_HELD_BYTES = 2**20


class LogPrinter:
    """A line is printed once it has ended, as a program may draw over it until then. A terminal shows it meanwhile."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._held = stream, b""
        # What of the held line has been written: for good to a pipe, and until the next write to a terminal.
        self._shown = ""

    def write(self, data: bytes) -> None:
        if not data:
            return
        ended, newline, self._held = (self._held + data).rpartition(b"\n")
        if newline:
            self._print(ended + newline)
        if len(self._held) > MOST_HELD_BYTES:
            self.finish()
        elif self._held and self._stream.isatty():
            width = shutil.get_terminal_size().columns - 1
            self._shown = _text(self._held).rstrip("\n").expandtabs()[:width]
            self._stream.write(ERASE_LINE + self._shown)
        elif self._held.isascii() and self._held.decode().isprintable():
            self._stream.write(self._held.decode().removeprefix(self._shown))
            self._shown = self._held.decode()

    def finish(self) -> None:
        self._print(self._held)
        self._held = b""

    def _print(self, data: bytes) -> None:
        text, shown, self._shown = _text(data), self._shown, ""
        if shown and self._stream.isatty():
            text = ERASE_LINE + text
        elif shown:
            text = text.removeprefix(shown) if text.startswith(shown) else "\n" + text
        self._stream.write(text)


def _text(data: bytes) -> str:
    """Return whole lines."""
    text = data.decode(errors="backslashreplace")
    return safe(terminal_output.plain(text if text.endswith("\n") or not text else text + "\n"))
