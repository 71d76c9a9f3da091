"""Loads and calls the operator's Python plugins."""
