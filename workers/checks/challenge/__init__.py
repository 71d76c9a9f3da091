"""Runs a mission's checks on damaged copies of its deliverables, to show what a pass is worth."""
