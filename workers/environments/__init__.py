"""Resolves and builds environments in the sandbox, with uv and rattler."""
