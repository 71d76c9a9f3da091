import csv
import json
import sys
from pathlib import Path

rows = list(csv.DictReader(Path("hours.csv").read_text().splitlines()))
totals = json.loads(Path("totals.json").read_text())
for project in sorted({row["project"] for row in rows} | set(totals)):
    hours = sum(int(row["hours"]) for row in rows if row["project"] == project)
    if totals.get(project) != hours:
        sys.exit(f"{project} has {hours} hours in the timesheet, not {totals.get(project)}")
