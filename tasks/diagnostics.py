"""Runs the sandbox and the plugins on this machine with no server, for `mission doctor` and for probing checks."""

from pathlib import Path
from typing import Any

from mission.artifacts import LocalStore
from mission.config.settings import Settings
from mission.domain.plans import PlannedTask, Request
from tasks.context_builder import find_sandbox_fault
from tasks.standalone import standalone_context
from workers.checks import empty_output


def diagnose(settings: Settings, probe: dict[str, Any] | None) -> object:
    """Probe a request's checks, or with None report what a worker would find here."""
    store = LocalStore({sha256: Path(path) for sha256, path in probe["sources"].items()} if probe else {})
    with standalone_context(settings, store) as context:
        if probe:
            request = Request.model_validate(probe["request"])
            plan = {name: PlannedTask.model_validate(planned) for name, planned in probe["plan"].items()}
            return list(empty_output.probe_file(request, plan, context, probe["fail_fast"]))
        plugins = context.plugins
        sandbox = {"name": context.sandbox.name, "fault": find_sandbox_fault(context)}
        return {"sandbox": sandbox, "adapters": [*plugins.adapters], "checks": [*plugins.checks]}
