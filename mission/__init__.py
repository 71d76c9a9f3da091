"""Mission runs long work, and only an independent verifier can say that it succeeded.

These names are the whole Python API. Each is loaded when first used, which keeps the command quick to start.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from mission.errors import Invalid, MissionError, Refused, Unavailable, WaitTimeout

if TYPE_CHECKING:
    from mission.client import Client
    from mission.model.file import Check, Deliverable, Mission, Task
    from mission.plugins import adapter, check

__all__ = [
    "Check",
    "Client",
    "Deliverable",
    "Invalid",
    "Mission",
    "MissionError",
    "Refused",
    "Task",
    "Unavailable",
    "WaitTimeout",
    "adapter",
    "check",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'mission' has no attribute {name!r}")
    module = {"Client": "client", "adapter": "plugins", "check": "plugins"}.get(name, "model.file")
    return getattr(import_module(f"mission.{module}"), name)
