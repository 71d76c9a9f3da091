"""Read-only views of a mission's state, shared by the commands, the API and the MCP tools."""
