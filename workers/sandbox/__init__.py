"""Runs a command in isolation from its host."""
