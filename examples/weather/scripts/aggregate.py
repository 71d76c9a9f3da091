"""Rainfall and the mean daily high, by `month` or by `year`."""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean

groups = defaultdict(list)
for day in json.loads(Path("days.json").read_text()):
    groups[day[sys.argv[1]]].append(day)

figures = {
    key: {
        "rain_mm": round(sum(day["rain_mm"] for day in days) / len({day["year"] for day in days}), 1),
        "high_c": round(mean(day["high_c"] for day in days), 1),
        "wet_days": round(sum(day["rain_mm"] > 0 for day in days) / len({day["year"] for day in days})),
    }
    for key, days in sorted(groups.items())
}
print(json.dumps(figures, indent=2))
