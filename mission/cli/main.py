"""The command's entry point, and the one place where errors become exit codes."""

import atexit
import errno
import gc
import io
import logging
import sys
from types import FunctionType
from typing import Annotated

import typer

from mission.cli.commands import (
    asking,
    checking,
    continuing,
    debugging,
    fixing,
    fleet,
    missions,
    proving,
    schedule,
    steering,
    submitting,
    token,
)
from mission.cli.terminal import WarningHandler, say, show
from mission.errors import Invalid, MissionError, exit_code

# Each public function of these modules is a command. `--help` lists them in this order.
COMMANDS = [
    function
    for module in (checking, fixing, continuing, submitting, asking, missions, debugging, steering, proving, fleet)
    for name, function in vars(module).items()
    if isinstance(function, FunctionType) and function.__module__ == module.__name__ and not name.startswith("_")
]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        show(f"mission {version('mission')}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Run long work, where only an independent verifier can say that it succeeded.

    Exit codes: 0 verified or done as asked, 1 ended without being verified, 2 refused, 3 blocked,
    4 a server can't be reached or the wait timed out.
    """


def application(only: str = "") -> typer.Typer:
    """Build the commands. If `only` names one, leave out the others, as Typer reads every signature that it has."""
    app = typer.Typer(
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    app.callback()(_root)
    commands = {command.__name__.rstrip("_"): command for command in COMMANDS}
    if only in commands:
        app.command(only)(commands[only])
        return app
    for name, command in commands.items():
        app.command(name)(command)
    for name, module in (("schedule", schedule), ("token", token)):
        group = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help=module.HELP)
        for each in module.COMMANDS:
            group.command(each.__name__.rstrip("_"))(each)
        app.add_typer(group, name=name)
    return app


def main() -> None:
    # Collecting while the libraries load, and again on the way out, finds nothing and takes a fifth of a command.
    gc.set_threshold(400_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    logging.getLogger("mission").addHandler(WarningHandler(logging.WARNING))
    # What the libraries would log is the same outage that the command reports in its own words.
    logging.getLogger().addHandler(logging.NullHandler())
    try:
        application(only="".join(sys.argv[1:2]))(prog_name="mission")
    except MissionError as error:
        say(error if isinstance(error, Invalid) else f"mission: {error}")
        sys.exit(exit_code(error))
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        say(f"mission: {error.strerror or error}{place}; {'free some room' if full else 'mend that'}, and run it again")
        sys.exit(4 if full else 2)
