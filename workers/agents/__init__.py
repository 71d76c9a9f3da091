"""Finds the operator's command-line agents, and reads what they print."""
