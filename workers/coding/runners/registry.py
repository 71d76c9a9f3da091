"""The runners whose results Mission reads with no set-up."""

from workers.coding.runners.cargo import Cargo
from workers.coding.runners.go import Go
from workers.coding.runners.maven import Maven
from workers.coding.runners.node import Node
from workers.coding.runners.pytest_runner import Pytest
from workers.coding.runners.runner import Runner

RUNNERS: tuple[Runner, ...] = (
    Pytest(),
    Node(),
    Go(),
    Cargo(),
    Maven(),
)  # fmt: skip
