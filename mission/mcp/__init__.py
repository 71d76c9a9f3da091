"""`mission mcp`: the runtime as tools for an agent."""
