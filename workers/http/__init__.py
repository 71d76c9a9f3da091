"""Requests to other hosts, and reading what they send."""
