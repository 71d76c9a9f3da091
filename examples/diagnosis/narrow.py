"""Finds the first line that makes the job fail by itself."""

import json
import subprocess
from pathlib import Path

header, *rows = Path("orders.csv").read_text().splitlines(keepends=True)
for number, row in enumerate(rows, 2):
    ran = subprocess.run(["python3", "total.py"], input=header + row, capture_output=True, text=True)
    if ran.returncode:
        print(json.dumps({"line": number, "error": ran.stderr.splitlines()[-1]}))
        break
