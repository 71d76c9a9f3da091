"""Bringing a database to this release's schema, and refusing to work on any other."""

from pathlib import Path

from sqlalchemy import Connection, text

from mission.errors import Refused
from mission.ledger import locks
from mission.ledger.connection import Ledger
from mission.ledger.tables import SCHEMA

# The last migration. Revisions are counted, so that a release can tell a newer schema from an older one.
REVISION = "0001"


def revision(connection: Connection) -> str | None:
    if connection.execute(text(f"SELECT to_regclass('{SCHEMA}.alembic_version')")).scalar() is None:
        return None
    return connection.execute(text(f"SELECT version_num FROM {SCHEMA}.alembic_version")).scalar()


def require_current(connection: Connection) -> None:
    found = revision(connection)
    if found is None:
        raise Refused("this database has no ledger yet; run `mission migrate`")
    if found < REVISION:
        raise Refused(f"the ledger's schema ({found}) is older than this release's ({REVISION}); run `mission migrate`")
    if found > REVISION:
        raise Refused(f"the ledger's schema ({found}) is newer than this release's ({REVISION}); upgrade Mission here")


def migrate(ledger: Ledger) -> None:
    """All or nothing, and safe to run from several hosts at once."""
    with ledger.transaction() as connection:
        locks.hold(connection, "migration")
        found = revision(connection)
        if found is None or found < REVISION:
            # Loaded here because it is slow to import, and nearly every start finds nothing to do.
            from alembic import command
            from alembic.config import Config

            connection.execute(text(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}"))
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
            command.upgrade(config, "head")
        require_current(connection)
