"""Starting a process of the `tasks` package, which this one never imports."""

import json
import subprocess
import sys
from typing import TYPE_CHECKING, Any

from mission.errors import Refused

if TYPE_CHECKING:
    from mission.config.settings import Settings


def command(role: str, python: str = sys.executable, **options: object) -> list[str]:
    """`-P` keeps the working folder off the path, where a user's own tasks.py would stand in for ours."""
    return [python, "-P", "-m", "tasks", role, json.dumps(options, default=str)]


def answer(role: str, settings: "Settings", given: str = "", seconds: float | None = None) -> Any:
    """Run one that reads its stdin, prints a line of JSON last, and exits."""
    done = subprocess.run(
        command(role), input=given, env=settings.environment, capture_output=True, errors="replace", timeout=seconds
    )
    if done.returncode:
        raise Refused(done.stderr.strip().rpartition("mission: ")[2])
    return json.loads(done.stdout.splitlines()[-1])
