"""Waiting for what another process does."""

import time

# Only ever reached by a test that is failing.
TIMEOUT_SECONDS = 90
FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 0.25


def eventually(condition, seconds=TIMEOUT_SECONDS):
    """Call `condition` until it returns something true, and return that."""
    deadline, pause = time.monotonic() + seconds, FIRST_PAUSE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
        pause = min(pause * 1.3, LONGEST_PAUSE_SECONDS)
    return found
