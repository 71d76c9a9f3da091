import json
import sys
from pathlib import Path

rows = [line.split(",") for line in Path("data/sales.csv").read_text().splitlines()[1:]]
actual = {region: sum(int(amount) for name, amount in rows if name == region) for region, _ in rows}
claimed = json.loads(Path("totals.json").read_text())

for region in sorted(actual.keys() | claimed.keys()):
    if claimed.get(region) != actual.get(region):
        print(f"{region}: reported {claimed.get(region)}, but the source adds up to {actual.get(region)}")
sys.exit(claimed != actual)
