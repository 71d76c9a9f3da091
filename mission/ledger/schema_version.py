"""Bringing a database to this release's schema, and refusing to work on any other."""

from pathlib import Path

from sqlalchemy.schema import CreateSchema
from sqlmodel import column, func, select, table

from mission.errors import Refused
from mission.ledger.columns import SCHEMA
from mission.ledger.connection import Ledger, LedgerSession

# The last migration. Revisions are counted, so that a release can tell a newer schema from an older one.
REVISION = "0012"

_versions = table("alembic_version", column("version_num"), schema=SCHEMA)


def _stored_revision(session: LedgerSession) -> str | None:
    if session.exec(select(func.to_regclass(f"{SCHEMA}.{_versions.name}"))).one() is None:
        return None
    return session.exec(select(_versions.c.version_num)).first()


def require_current(session: LedgerSession) -> None:
    found = _stored_revision(session)
    if found is None:
        raise Refused("this database has no ledger yet; run `mission migrate`")
    if found < REVISION:
        raise Refused(f"the ledger's schema ({found}) is older than this release's ({REVISION}); run `mission migrate`")
    if found > REVISION:
        raise Refused(f"the ledger's schema ({found}) is newer than this release's ({REVISION}); upgrade Mission here")


def migrate(ledger: Ledger) -> None:
    """Run the missing migrations, all or none. Several hosts may do this at once."""
    with ledger.transaction() as session:
        found = _stored_revision(session)
    with ledger.transaction() as session:
        if found is None or found < REVISION:
            # Alembic is slow to import, and nearly every start finds nothing to do.
            from alembic import command
            from alembic.config import Config

            session.lock("migration")
            session.connection().execute(CreateSchema(SCHEMA, if_not_exists=True))
            config = Config(attributes={"connection": session.connection()})
            config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
            command.upgrade(config, "head")
        require_current(session)
