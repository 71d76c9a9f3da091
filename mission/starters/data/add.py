import csv
import json
from collections import Counter
from pathlib import Path

totals = Counter()
for row in csv.DictReader(Path("hours.csv").read_text().splitlines()):
    totals[row["project"]] += int(row["hours"])
Path("totals.json").write_text(json.dumps(totals, indent=2) + "\n")
print("All hours are added up.")
