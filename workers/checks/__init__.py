"""Runs a verdict's checks on stored bytes."""
