"""The kinds of check, one in each module. docs/contributing.md shows how to add one."""

from typing import Any

from mission.domain.check_kinds.check_kind import CheckKind
from mission.domain.kinds import load

# Each is `module:Class`. Messages and the guide for models list them in this order.
REGISTERED = (
    "command:Command",
    "contains:Contains",
    "matches:Matches",
    "json_schema:JsonSchema",
    "sections:Sections",
    "citations:Citations",
    "cases:CasesCheck",
    "http_probe:HttpProbe",
    "reproducible:Reproducible",
    "review:Review",
    "plugin_check:PluginCheck",
    "confirm:Confirm",
)

CHECK_KINDS: dict[str, type[CheckKind[Any]]] = load(__name__, REGISTERED)
