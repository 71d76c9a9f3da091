"""Everything that a user can ask of Mission. The Python client, the commands, the web and MCP are thin layers on it."""

from mission.service.actor import Actor
from mission.service.facade import BudgetChanges, Service

__all__ = ["Actor", "BudgetChanges", "Service"]
