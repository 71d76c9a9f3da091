"""Where the tests find the checkout and the real `mission` executable."""

import sys
from pathlib import Path

SUPPORT = Path(__file__).parent
ROOT = SUPPORT.parent.parent
MISSION = str(Path(sys.executable).with_name("mission"))
PLUGINS = str(SUPPORT / "sample_plugins.py")
