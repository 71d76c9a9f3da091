"""Runs a repository's tests, and reads the results of whichever runner the command starts."""
