"""The report, in Markdown."""

import json
from calendar import month_name
from pathlib import Path

months = {month_name[int(key)]: value for key, value in json.loads(Path("monthly.json").read_text()).items()}
years = json.loads(Path("yearly.json").read_text())
driest, *_, wettest = sorted(months, key=lambda name: months[name]["rain_mm"])
rows = "\n".join(f"| {year} | {it['rain_mm']} | {it['wet_days']} | {it['high_c']} |" for year, it in years.items())

Path("report.md").write_text(f"""# Seattle's weather, 2012 to 2015

## Findings

The wettest month is {wettest}, with {months[wettest]["rain_mm"]} mm on average.
The driest month is {driest}, with {months[driest]["rain_mm"]} mm on average.

![Mean monthly rainfall](chart.svg)

## Years

| year | rain (mm) | wet days | mean high (C) |
| --- | --- | --- | --- |
{rows}

## Method

Daily observations from NOAA. A month's rainfall is its total over the four years, divided by four.
A wet day is one with any precipitation.
""")
