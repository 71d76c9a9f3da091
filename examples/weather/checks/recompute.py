"""Work a deliverable's figures out again from the raw table, sharing no code with the tasks."""

import csv
import json
import re
import sys
from calendar import month_name
from pathlib import Path
from xml.etree import ElementTree

ROWS = list(csv.DictReader(Path("data/seattle-weather.csv").read_text().splitlines()))


def column(name, date):
    return [float(row[name]) for row in ROWS if re.match(date, row["date"])]


def agree(what, claimed, actual):
    # The deliverables round to one decimal.
    if not abs(float(claimed) - actual) <= 0.051:
        sys.exit(f"{what} is given as {claimed}, and the table gives {actual:.2f}")


RAIN = {month: sum(column("precipitation", f"..../{month:02}")) / 4 for month in range(1, 13)}


def monthly():
    claimed = json.loads(Path("monthly.json").read_text())
    for month, rain in RAIN.items():
        highs = column("temp_max", f"..../{month:02}")
        agree(f"{month_name[month]}'s rain", claimed[str(month)]["rain_mm"], rain)
        agree(f"{month_name[month]}'s high", claimed[str(month)]["high_c"], sum(highs) / len(highs))


def chart():
    bars = sorted(ElementTree.parse("chart.svg").findall("{*}rect"), key=lambda bar: float(bar.get("x")))
    for (month, rain), bar in zip(RAIN.items(), bars, strict=True):
        agree(f"{month_name[month]}'s bar", bar.get("height"), rain)


def report():
    text = Path("report.md").read_text()
    for word, month in (("wettest", max(RAIN, key=RAIN.get)), ("driest", min(RAIN, key=RAIN.get))):
        said = re.search(rf"{word} month is {month_name[month]}, with ([\d.]+) mm", text)
        agree(f"the {word} month's rain", said[1] if said else sys.exit(f"the {word} month is wrong"), RAIN[month])
    for year in range(2012, 2016):
        row = re.search(rf"\| {year} \| (\S+) \| (\S+) \| (\S+) \|", text) or sys.exit(f"{year} has no row")
        rain, highs = column("precipitation", str(year)), column("temp_max", str(year))
        agree(f"{year}'s rain", row[1], sum(rain))
        agree(f"{year}'s wet days", row[2], len(rain) - rain.count(0))
        agree(f"{year}'s high", row[3], sum(highs) / len(highs))


{"monthly": monthly, "chart": chart, "report": report}[sys.argv[1]]()
print("every figure agrees with the raw table")
