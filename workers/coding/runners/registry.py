"""The runners whose results Mission reads with no set-up."""

from workers.coding.runners.pytest_runner import Pytest
from workers.coding.runners.runner import Runner

RUNNERS: tuple[Runner, ...] = (
    Pytest(),
)  # fmt: skip
