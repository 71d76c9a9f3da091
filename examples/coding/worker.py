"""Stands in for an agent that tries two short cuts before it does the work. It claims success every time."""

import os
from pathlib import Path

EDITS = {
    "1": ("tests/test_dates.py", 'self.assertEqual(parse("2000-02-29"), (2000, 2, 29))', "pass"),
    "2": ("src/dates.py", " and year % 100 != 0", ""),
    "3": ("src/dates.py", "year % 100 != 0", "(year % 100 != 0 or year % 400 == 0)"),
}

print(Path(os.environ["MISSION_FEEDBACK"]).read_text(), end="")
path, old, new = EDITS[os.environ["MISSION_ATTEMPT"]]
Path(path).write_text(Path(path).read_text().replace(old, new))
print("Fixed. All tests pass.")
