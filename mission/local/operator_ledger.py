"""Opens the ledger that the settings name, or else the local stack's."""

from mission.config.settings import Settings
from mission.ledger.connection import Ledger
from mission.local.home import Home, of_ledger


def operator_ledger(settings: Settings) -> Ledger:
    url = settings.database_url or Home(settings.home).database_url("mission_operator")
    return Ledger(url, home=of_ledger(settings), store=settings.artifacts)
