"""Work a deliverable's figures out again from the raw table, sharing no code with the tasks."""

import csv
import json
import re
import sys
from calendar import month_abbr, month_name
from itertools import zip_longest
from pathlib import Path
from xml.etree import ElementTree

ROWS = list(csv.DictReader(Path("data/seattle-weather.csv").read_text().splitlines()))


def column(name, date):
    return [float(row[name]) for row in ROWS if re.match(date, row["date"])]


def agree(what, claimed, actual):
    # The deliverables round to one decimal.
    if not abs(float(claimed) - actual) <= 0.051:
        sys.exit(f"{what} is given as {claimed}, and the table gives {actual:.2f}")


def same(what, claimed, wanted):
    if claimed != wanted:
        sys.exit(f"{what} is {claimed!r}, and should be {wanted!r}")


RAIN = {month: sum(column("precipitation", f"..../{month:02}")) / 4 for month in range(1, 13)}


def monthly():
    claimed = json.loads(Path("monthly.json").read_text())
    for month, rain in RAIN.items():
        highs = column("temp_max", f"..../{month:02}")
        agree(f"{month_name[month]}'s rain", claimed[str(month)]["rain_mm"], rain)
        agree(f"{month_name[month]}'s high", claimed[str(month)]["high_c"], sum(highs) / len(highs))
        wet_days = sum(day > 0 for day in column("precipitation", f"..../{month:02}")) / 4
        agree(f"{month_name[month]}'s wet days", claimed[str(month)]["wet_days"], round(wet_days))


def chart():
    svg = ElementTree.parse("chart.svg").getroot()
    same("the frame", svg.attrib, {"viewBox": "0 0 640 270", "font-family": "sans-serif", "font-size": "13"})
    background, title, *marks = svg
    same("the background", background.attrib, {"d": "M0 0h640v270H0z", "fill": "white"})
    same("the title", title.text, "Mean monthly rainfall in Seattle, 2012 to 2015 (mm)")
    same("the title's place", title.attrib, {"x": "20", "y": "28", "font-size": "16"})
    same("the marks", [mark.tag.partition("}")[2] for mark in marks], ["rect", "text", "text"] * 12)
    for (month, rain), bar, figure, name in zip(RAIN.items(), marks[::3], marks[1::3], marks[2::3], strict=True):
        whose, middle = f"{month_name[month]}'s", 50 * month - 5
        agree(f"{whose} bar", bar.attrib.pop("height"), rain)
        agree(f"{whose} bar's top", bar.attrib.pop("y"), 230 - rain)
        same(f"{whose} bar", bar.attrib, {"x": str(middle - 20), "width": "40", "fill": "#3b7dbd"})
        agree(f"{whose} label", figure.text, round(round(rain, 1)))
        same(f"{whose} name", name.text, month_abbr[month])
        for label, y in ((figure, 224 - rain), (name, 250)):
            agree(f"the height of {whose} label", label.attrib.pop("y"), y)
            same(f"{whose} label", label.attrib, {"x": str(middle), "text-anchor": "middle"})


def report():
    """The text is that of the outline, with the table's own figure wherever the outline has a gap."""
    wettest, driest = max(RAIN, key=RAIN.get), min(RAIN, key=RAIN.get)
    figures = {"the wettest month's rain": RAIN[wettest], "the driest month's rain": RAIN[driest]}
    for year in range(2012, 2016):
        rain, highs = column("precipitation", str(year)), column("temp_max", str(year))
        figures[f"{year}'s rain"] = sum(rain)
        figures[f"{year}'s wet days"] = len(rain) - rain.count(0)
        figures[f"{year}'s high"] = sum(highs) / len(highs)
    outline = Path("checks/outline.md").read_text().format(wettest=month_name[wettest], driest=month_name[driest])
    claimed = []
    for line, wanted in zip_longest(Path("report.md").read_text().splitlines(), outline.splitlines(), fillvalue=""):
        found = re.fullmatch(re.escape(wanted).replace("___", r"([\d.]+)"), line)
        claimed += found.groups() if found else sys.exit(f"the report has {line!r} in place of {wanted!r}")
    for (what, actual), said in zip(figures.items(), claimed, strict=True):
        agree(what, said, actual)


{"monthly": monthly, "chart": chart, "report": report}[sys.argv[1]]()
print("every figure agrees with the raw table")
