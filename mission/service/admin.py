"""The service's operations on the ledger as a whole."""

import os
from dataclasses import dataclass
from datetime import timedelta

from mission.ledger import maintenance, privileges, schema_version
from mission.ledger.connection import Ledger
from mission.service.backend import Backend


@dataclass(frozen=True)
class Admin:
    _backend: Backend

    def check_ledger(self) -> str:
        """Return the schema's revision. Raises unless the ledger answers and has this release's schema."""
        with self._backend.ledger().transaction() as session:
            schema_version.require_current(session)
        return schema_version.REVISION

    def migrate(self) -> bool:
        """Upgrade the schema and create the database roles. Return False if this login may not create roles."""
        if (url := self._backend.settings.database_url) is None:
            # The local stack does both as it starts.
            return True
        schema_version.migrate(ledger := Ledger(url))
        passwords = {role: os.environ.get(f"MISSION_{role.upper()}_PASSWORD") for role in privileges.EVENTS}
        return privileges.install(ledger, {role: password for role, password in passwords.items() if password})

    def prune(self, age: timedelta, dry_run: bool) -> tuple[int, int, int]:
        """Delete old missions and unused artifacts. Return how many of each, and the artifacts' bytes."""
        with self._backend.ledger().transaction() as session:
            return maintenance.prune(session, age, dry_run)

    def metrics(self) -> bytes:
        # Only the web server needs Prometheus's client, which is slow to import.
        from mission.service import metrics

        return metrics.render(self._backend.ledger())
