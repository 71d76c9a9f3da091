"""Thin wrappers around git, Linux and child processes."""
