"""`mission shell`."""

import os
import shlex
import sys
from typing import Annotated

import typer

from mission.cli.options import Id, connect
from mission.errors import Refused


def shell(
    mission_id: Id,
    words: Annotated[list[str] | None, typer.Argument(metavar="[TASK] [-- COMMAND]", show_default=False)] = None,
    check: Annotated[int | None, typer.Option(min=1, metavar="N", help="The sandbox of the task's Nth check.")] = None,
) -> None:
    """Open a shell in a task's sandbox, with its files. By default it is the task that failed. Nothing is recorded."""
    # The parser drops `--`, which alone tells a task's name from a command.
    command = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    if len(named := (words or [])[: len(words or []) - len(command)]) > 1:
        raise Refused("put `--` before the command, as in `mission shell ID TASK -- ls -l`")
    read = connect().read
    mission_id, task = read.choose_task(mission_id, named[0] if named else None)
    script = command[0] if len(command) == 1 else shlex.join(command)
    arguments, environment = read.shell_command(mission_id=mission_id, task=task, check=check, script=script)
    os.execve(arguments[0], arguments, environment)
