"""What a process needs that runs work for one command, outside any role."""

from collections.abc import Iterator
from contextlib import contextmanager

from mission.artifacts import Store
from mission.config.operator_file import Config
from mission.config.settings import Settings
from tasks.context_builder import build_context
from workers.context import WorkerContext
from workers.folders import remove


@contextmanager
def standalone_context(settings: Settings, store: Store) -> Iterator[WorkerContext]:
    """Give a context with the operator's settings, and remove its folders afterwards."""
    context = build_context(settings, Config.load(settings.config), store, local=not settings.database_url)
    try:
        yield context
    finally:
        remove(context.scratch.root)
