"""What Mission does on a system other than Linux, where it is only a client."""

import re
import sys

from mission.errors import Refused

NAMES = {"darwin": "macOS", "win32": "Windows"}
# Windows would take such a path for another folder, drive or device.
NOT_ON_WINDOWS = re.compile(r"[\\:]|[. ](/|$)|(^|/)(con|prn|aux|nul|com\d|lpt\d)([./]|$)", re.IGNORECASE)


def is_linux() -> bool:
    return sys.platform == "linux"


def require_linux(what: str, otherwise: str = "") -> None:
    """Refuse on any other system. Call this before importing anything that only Linux has."""
    if not is_linux():
        where = "in WSL 2 or with Docker Compose" if sys.platform == "win32" else "with Docker Compose or in a Linux VM"
        system = NAMES.get(sys.platform, sys.platform)
        raise Refused(f"{what} needs Linux, and this is {system}; run it {where}{otherwise and ', or '}{otherwise}")


def require_writable_name(path: str) -> None:
    """Refuse a mission's relative path that this system can't hold as it is."""
    if sys.platform == "win32" and NOT_ON_WINDOWS.search(path):
        raise Refused(f"Windows can't hold a file named `{path}`; rename it, or run this in WSL 2")
