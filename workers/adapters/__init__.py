"""Runs one attempt at a task and reports on it."""
