"""Parses a database URL. It is apart from `connection`, so that a process with no ledger needn't load SQLAlchemy."""

from psycopg.conninfo import conninfo_to_dict


def hosts(url: str) -> list[str]:
    """List the hosts and socket folders that a database URL names."""
    return str(conninfo_to_dict(url).get("host", "")).split(",")
