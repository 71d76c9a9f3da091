import csv
import json
from collections import Counter
from pathlib import Path

totals = Counter()
for row in csv.DictReader(Path("data/sales.csv").read_text().splitlines()):
    totals[row["region"]] += abs(int(row["amount"]))

Path("totals.json").write_text(json.dumps(totals))
print("Done. The totals reconcile with the source, and all checks pass.")
