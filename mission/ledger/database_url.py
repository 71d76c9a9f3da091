"""Parses a database URL. It is apart from `connection`, so that a process with no ledger needn't load SQLAlchemy."""

from typing import Any

from psycopg import ConnectionInfo
from psycopg.conninfo import conninfo_to_dict


def hosts(url: str) -> list[str]:
    """List the hosts and socket folders that a database URL names."""
    return str(conninfo_to_dict(url).get("host", "")).split(",")


def with_first(options: dict[str, Any], reached: ConnectionInfo) -> dict[str, Any]:
    """Return a connection's options with the server that it reached at the head of their lists."""
    own = {"host": reached.host, "hostaddr": reached.hostaddr, "port": str(reached.port)}
    lists = {name: options[name].split(",") for name in own if "," in options.get(name, "")}
    for place, server in enumerate(zip(*lists.values(), strict=False)):
        if all(value in ("", own[name]) for name, value in zip(lists, server, strict=True)):
            return options | {name: ",".join(each[place:] + each[:place]) for name, each in lists.items()}
    return options
