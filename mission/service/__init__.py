"""Everything that a user can ask of Mission. The Python client, the commands, the web and MCP are thin layers on it."""

from mission.service.facade import BudgetChanges, Channel, Service

__all__ = ["BudgetChanges", "Channel", "Service"]
