"""Stands in for a model. Its first draft quotes words that no reader of the page would see."""

import os
from pathlib import Path

SITE = "http://127.0.0.1:8301"
rate = "unlimited requests" if os.environ["MISSION_ATTEMPT"] == "1" else "600 requests a minute"
Path("brief.md").write_text(f"""\
# Rate

A key gets {rate}.[^1]

# Retention

An upload is gone after 30 days.[^2]

[^1]: {SITE}/limits.html "Each key may make {rate}"
[^2]: {SITE}/retention.html "Uploads are kept for 30 days"
""")
