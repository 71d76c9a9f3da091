"""Everything that a user can ask of Mission. The Python client, the commands, the web and MCP are thin layers on it."""

from mission.service.facade import Channel, Service
from mission.service.revisions import BudgetChanges
from mission.service.tokens import token_hash

__all__ = ["BudgetChanges", "Channel", "Service", "token_hash"]
