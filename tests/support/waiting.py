"""Waiting for what another process does."""

import time

# Only ever reached by a test that is failing.
TIMEOUT_SECONDS = 90


def eventually(condition, seconds=TIMEOUT_SECONDS):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found
