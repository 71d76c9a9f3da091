"""`mission token` and its commands."""

import json
from typing import Annotated

import typer

from mission.cli.options import Json, connect
from mission.cli.terminal import local_time, say, show, table

HELP = "Give people their own tokens for the dashboard and the API."

Name = Annotated[str, typer.Argument(metavar="NAME", help="Whose it is. Decisions are recorded under this name.")]


def add(
    name: Name, role: Annotated[str, typer.Option("--role", metavar="ROLE", help="viewer, submitter or operator.")]
) -> None:
    """Make a token and print it. It is stored hashed, and can't be shown again."""
    show(connect().tokens.add(name, role))


def list_(as_json: Json = False) -> None:
    """List the tokens' names and roles."""
    found = connect().tokens.listed()
    if as_json:
        print(json.dumps([each.model_dump(mode="json") for each in found]))
    elif found:
        table([each.name, each.role, f"added by {each.added_by}, {local_time(each.added_at)}"] for each in found)
    else:
        say("there are no named tokens; add one with `mission token add NAME --role ROLE`")


def remove(name: Name) -> None:
    """Revoke a token at once, also in any browser that has signed in with it."""
    connect().tokens.remove(name)
    show(f"token {name} is removed")


COMMANDS = (add, list_, remove)
