"""The verdict has to be the one that the snapshot supports, whichever that is."""

import json
import sys
from pathlib import Path

snapshot = json.loads(Path("snapshot.json").read_text())
healthy = min(snapshot["roles"].values()) > 0 and snapshot["backlog"]["expired_leases"] == 0
heading = Path("health.md").read_text().partition("\n")[0]
sys.exit(heading != ("# Healthy" if healthy else "# Unhealthy") and f"the snapshot does not support {heading!r}")
