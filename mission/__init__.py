"""Mission runs long work, and only an independent verifier can say that it succeeded.

These names and `mission.testing` are the whole Python API. Each is loaded when first used, so commands start quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from mission.errors import Invalid, MissionError, Refused, Unavailable, WaitTimeout

if TYPE_CHECKING:
    from mission.client import Client
    from mission.domain.mission_file import Check, Deliverable, Mission, Task
    from mission.plugins import Subject, Work, adapter, check

__all__ = ["Check", "Client", "Deliverable", "Mission", "Task"]
__all__ += ["Subject", "Work", "adapter", "check"]
__all__ += ["Invalid", "MissionError", "Refused", "Unavailable", "WaitTimeout"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'mission' has no attribute {name!r}")
    module = "plugins" if name in ("adapter", "check", "Work", "Subject") else "domain.mission_file"
    return getattr(import_module("mission.client" if name == "Client" else f"mission.{module}"), name)
