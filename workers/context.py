"""The resources of one worker or verifier process."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime

from mission.domain.jobs import MissionContext
from mission.llm.gateway import Gateway
from workers.agents.installation import InstalledAgent
from workers.plugins.loader import Plugins
from workers.sandbox.interface import Sandbox
from workers.scratch import Scratch


@dataclass(frozen=True)
class WorkerContext:
    scratch: Scratch
    sandbox: Sandbox
    plugins: Plugins
    # A worker gives these to its tasks. A verifier masks them, and refuses a patch that holds one.
    secrets: Mapping[str, str]
    # On the local stack, the person who writes a mission is the operator too.
    local: bool = False
    setup_network: bool | None = None
    allowed_hosts: tuple[str, ...] = ()
    agent: InstalledAgent | None = None
    gateway: Gateway | None = None
    # The runtime's own state, and the time at which it was so.
    snapshot: Callable[[], tuple[datetime, dict[str, object]]] | None = None

    def hosts(self, mission: MissionContext) -> tuple[str, ...]:
        """List the private hosts that a mission's requests may reach."""
        return (*self.allowed_hosts, *(mission.hosts if self.local else ()))

    def sets_up_online(self, mission: MissionContext) -> bool:
        return self.local and mission.request.author == "person" if self.setup_network is None else self.setup_network

    @property
    def known_secrets(self) -> dict[str, str]:
        return {**self.secrets, **(self.agent.secrets if self.agent else {})}

    @property
    def masked(self) -> list[str]:
        return list(self.known_secrets.values())
