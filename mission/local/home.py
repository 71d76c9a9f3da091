"""The folder of the local stack's data, sockets and logs."""

import hashlib
import json
import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from mission.errors import Refused, Unavailable
from mission.system.disk import LEAST_ROOM_BYTES, Room, shortage
from mission.system.platforms import is_linux, require_linux

if TYPE_CHECKING:
    from mission.config.settings import Settings

# A socket's whole path has 107 characters at most.
LONGEST_SOCKET_FOLDER = 85
# libpq takes what a URL leaves out from PGHOSTADDR, PGOPTIONS and the like, which are meant for another server.
PLAIN_CONNECTION = "hostaddr=&options=&channel_binding=disable&gssencmode=disable&target_session_attrs=any"


class Home:
    def __init__(self, root: Path) -> None:
        require_linux("the local stack", "set MISSION_DATABASE_URL and MISSION_BROKER_URL to use a fleet")
        self.root, self.data, self.lock = root, root / "postgres", root / "stack.lock"
        # The sockets are in the home only if that path is short and plain enough for a socket and a URL.
        self.sockets = root / "run"
        if not re.fullmatch(rf"[\w./-]{{1,{LONGEST_SOCKET_FOLDER}}}", str(self.sockets), re.ASCII):
            self.sockets = Path(f"/tmp/mission-{os.getuid()}-{hashlib.sha256(bytes(root)).hexdigest()[:16]}")
        self.control = self.sockets / "control.sock"
        self.broker_url = f"redis+socket://{self.sockets}/redis.sock"

    def database_url(self, user: str) -> str:
        return f"postgresql://{user}@/postgres?host={self.sockets}&port=5432&{PLAIN_CONNECTION}"

    def log(self, name: str) -> Path:
        return self.root / "logs" / f"{name}.log"

    def postgres_major(self) -> int | None:
        version = self.data / "PG_VERSION"
        return int(version.read_text()) if version.exists() else None

    def last_used(self) -> dict[str, str]:
        """Return the plugins, operator's file, allowed hosts, sandbox and store that a command last applied."""
        file = self.root / "settings.json"
        return dict(json.loads(file.read_text())) if file.exists() else {}

    def remember(self, environment: Mapping[str, str]) -> None:
        kept = {name: environment[name] for name in ("MISSION_PLUGINS", "MISSION_CONFIG", "MISSION_ALLOW_HOSTS")}
        # A command of an earlier release doesn't send these.
        kept |= {name: environment.get(name, "") for name in ("MISSION_SANDBOX", "MISSION_ARTIFACTS")}
        if kept != self.last_used():
            with (self.root / "settings.new").open("w") as draft:
                json.dump(kept, draft)
                draft.flush()
                os.fsync(draft)
            Path(draft.name).replace(self.root / "settings.json")

    def make(self) -> None:
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            for folder in (self.root / "logs", self.sockets):
                folder.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            remedy = "set MISSION_HOME to a folder of yours"
            raise Refused(f"can't make {error.filename}: {error.strerror}; {remedy}") from None
        self.require_private()

    def require_room(self) -> None:
        """Raise if the disk is nearly full. This explains a failure that the logs had no room to record."""
        if self.root.exists() and (room := Room.at(self.root)).free < LEAST_ROOM_BYTES:
            raise Unavailable(shortage(self.root, room))

    def require_private(self) -> None:
        """Raise unless the sockets' folder is private. Its mode is all that protects the servers."""
        status = self.sockets.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise Refused(f"{self.sockets} is not a private folder of yours; remove it, or change MISSION_HOME")


def of_ledger(settings: "Settings") -> Path | None:
    """Return the home if the settings lead to its ledger. The stack's own processes are given that ledger's URL."""
    url = settings.database_url
    return settings.home if not url or (is_linux() and f"?host={Home(settings.home).sockets}&" in url) else None
