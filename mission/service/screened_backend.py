"""The backend that the service reads through for anyone but an operator."""

from typing import Any, cast

from mission.ledger.connection import Ledger
from mission.ledger.screened import ScreenedLedger
from mission.service.backend import Backend


class ScreenedBackend(Backend):
    """Shares another backend's connections, and gives nothing of a hidden check or a fixture."""

    is_screened = True

    def __init__(self, backend: Backend) -> None:
        self._shared = backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._shared, name)

    def ledger(self, for_work: bool = False) -> Ledger:
        return cast(Ledger, ScreenedLedger(self._shared.ledger(for_work)))
