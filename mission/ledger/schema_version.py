"""Bringing a database to this release's schema, and refusing to work on any other."""

from pathlib import Path

from mission.errors import Refused
from mission.ledger import locks
from mission.ledger.connection import Ledger, LedgerSession, explained, value

# A schema of its own keeps these tables apart from a user's in the same database.
SCHEMA = "mission"
# The last migration. Revisions are counted, so that a release can tell a newer schema from an older one.
REVISION = "0003"


def revision(connection: LedgerSession) -> str | None:
    if value(connection, f"SELECT to_regclass('{SCHEMA}.alembic_version')") is None:
        return None
    found: str | None = value(connection, f"SELECT version_num FROM {SCHEMA}.alembic_version")
    return found


def require_current(connection: LedgerSession) -> None:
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
        found = revision(connection)
    if found is None or found < REVISION:
        with explained():
            _upgrade(ledger)
    with ledger.transaction() as connection:
        require_current(connection)


def _upgrade(ledger: Ledger) -> None:
    # Loaded here because they are slow to import, and nearly every start finds nothing to do.
    from alembic import command
    from alembic.config import Config
    from sqlalchemy import NullPool, create_engine
    from sqlalchemy.exc import DBAPIError

    with ledger.connect() as driver:
        driver.autocommit, driver.prepare_threshold = False, None
        engine = create_engine(
            "postgresql+psycopg://", creator=lambda: driver, poolclass=NullPool, use_native_hstore=False
        )
        try:
            with engine.begin() as connection:
                locks.acquire(driver, "migration")
                driver.execute(f"CREATE SCHEMA IF NOT EXISTS {SCHEMA}")
                config = Config(attributes={"connection": connection})
                config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
                command.upgrade(config, "head")
        except DBAPIError as error:
            raise error.orig or error from None
