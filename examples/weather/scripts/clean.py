"""The raw table as typed rows, one a day."""

import csv
import json
from datetime import datetime
from pathlib import Path

days = {}
with Path("data/seattle-weather.csv").open(newline="") as table:
    for row in csv.DictReader(table):
        day = datetime.strptime(row["date"], "%Y/%m/%d")
        rain, high, low = (float(row[name]) for name in ("precipitation", "temp_max", "temp_min"))
        if rain >= 0 and low <= high:
            days[day] = {"year": day.year, "month": day.month, "rain_mm": rain, "high_c": high}

Path("days.json").write_text(json.dumps(list(days.values())))
print(f"kept {len(days)} days")
