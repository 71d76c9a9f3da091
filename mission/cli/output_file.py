"""Writes a file that a flag names, such as a report."""

from pathlib import Path

from mission.errors import Refused


def write_file(path: Path, content: str | bytes, remedy: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content) if isinstance(content, bytes) else path.write_text(content, "utf-8")
    except OSError as error:
        raise Refused(f"can't write {path}: {error.strerror}; {remedy}") from None
