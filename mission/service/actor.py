"""Who makes a request, through which channel, and so what the request is trusted with."""

import getpass
import os
import socket
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, Self

from mission.domain.text import storable
from mission.intake.submission import Trust

Channel = Literal["local", "web", "mcp"]

TRUST: dict[Channel, Trust] = {
    "local": Trust(),
    "web": Trust(repositories="none"),
    "mcp": Trust(author="mcp", repositories="inside_folder"),
}


@dataclass(frozen=True)
class Actor:
    # Recorded as `by` in the events that the actor causes.
    name: str
    channel: Channel

    @classmethod
    def current_user(cls, channel: Channel = "local") -> Self:
        """Act as the user who runs this process."""
        user = str(os.getuid())
        # A container's user may have no name.
        with suppress(KeyError, OSError):
            user = getpass.getuser()
        return cls(storable(f"{user}@{socket.gethostname()}{' (web)' if channel == 'web' else ''}"), channel)

    @property
    def trust(self) -> Trust:
        return TRUST[self.channel]
