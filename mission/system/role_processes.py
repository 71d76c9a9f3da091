"""Starts a process of the `tasks` package, which this package never imports."""

import json
import subprocess
import sys
from typing import Any

from mission.errors import Refused
from mission.system.platforms import require_linux
from mission.system.threads import announcing

SERVERS = ("scheduler", "verifier", "worker", "flower")


def command(role: str, python: str = sys.executable, **options: object) -> list[str]:
    """Return a role's command line. `-P` keeps a user's own tasks.py, in the working folder, off the path."""
    require_linux(f"`mission {role}`" if role in SERVERS else "the sandbox")
    return [python, "-P", "-m", "tasks", role, json.dumps(options, default=str)]


def run_once(role: str, environment: dict[str, str], stdin: str = "", timeout: float | None = None) -> Any:
    """Run a role that exits by itself, and parse its last line as JSON."""
    with announcing("the commands that it runs in the sandbox, each of which has a timeout"):
        done = subprocess.run(
            command(role), input=stdin, env=environment, capture_output=True, errors="replace", timeout=timeout
        )
    if done.returncode:
        raise Refused(done.stderr.strip().rpartition("mission: ")[2])
    return json.loads(done.stdout.splitlines()[-1])
