"""Builds the jobs and prompts that workers and verifiers are given. Nothing here changes a mission."""
