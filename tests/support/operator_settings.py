"""Gives the `memory` fixture's roles an operator's settings."""

from mission.config.operator_file import Config
from mission.config.settings import Settings
from tasks.context_builder import build_context


def configure(memory, **config):
    """Start the worker and the verifier afresh, with these keys of the operator's file."""
    roles = memory.roles
    settings = Settings.model_construct(home=roles.home, sandbox=roles.sandbox)
    for role in ("worker_context", "verifier_context"):
        setattr(roles, role, build_context(settings, Config(**config), roles.store, local=True))
