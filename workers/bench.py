"""What a worker or a verifier has to work with."""

from collections.abc import Mapping
from dataclasses import dataclass

from workers.agents import Installed
from workers.plugins import Plugins
from workers.sandbox import Sandbox
from workers.scratch import Scratch


@dataclass(frozen=True)
class Bench:
    scratch: Scratch
    sandbox: Sandbox
    plugins: Plugins
    # A worker gives these to its tasks. A verifier only masks them.
    secrets: Mapping[str, str]
    setup_network: bool = False
    agent: Installed | None = None

    @property
    def known_secrets(self) -> dict[str, str]:
        return {**self.secrets, **(self.agent.secrets if self.agent else {})}

    @property
    def masked(self) -> list[str]:
        return list(self.known_secrets.values())
