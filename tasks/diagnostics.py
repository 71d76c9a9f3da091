"""Runs the sandbox and the plugins on this machine with no server, for `mission doctor` and for probing checks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mission.artifacts import LocalStore
from mission.config.operator_file import Config
from mission.config.settings import Settings
from mission.domain.plans import Request
from mission.domain.records import Evidence
from tasks.context_builder import build_context, find_sandbox_fault
from workers.checks import empty_output
from workers.context import WorkerContext
from workers.scratch import remove


@contextmanager
def _context(settings: Settings, sources: Mapping[str, Path]) -> Iterator[WorkerContext]:
    context = build_context(
        settings, Config.load(settings.config), LocalStore(sources), local=not settings.database_url
    )
    try:
        yield context
    finally:
        remove(context.scratch.root)


def doctor(settings: Settings) -> dict[str, object]:
    """Report what a worker would find here."""
    with _context(settings, {}) as context:
        plugins = context.plugins
        return {"sandbox": find_sandbox_fault(context), "adapters": [*plugins.adapters], "checks": [*plugins.checks]}


def probe(settings: Settings, options: dict[str, Any]) -> list[Evidence]:
    with _context(settings, {sha256: Path(path) for sha256, path in options["sources"].items()}) as context:
        return list(empty_output.probe(Request.model_validate(options["request"]), context, options["fail_fast"]))
