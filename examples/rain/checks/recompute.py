"""Work a deliverable's figures out again from the raw table, day by day and without DuckDB."""

import csv
import os
import sys
from dataclasses import dataclass
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path

from PIL import Image, ImageChops

WET_MM = os.environ["MISSION_PARAM_WET_MM"]
PLOT, BAR = "#eef3f8", "#3b7dbd"


@dataclass
class Period:
    rain: Decimal = Decimal("0.0")
    wet_days: int = 0
    dry_spell: int = 0


MONTHS, YEARS, spell = {}, {}, 0
for row in csv.DictReader(Path("data/seattle-weather.csv").read_text().splitlines()):
    year, month, _ = row["date"].split("/")
    rain = Decimal(row["precipitation"])
    is_wet = rain >= Decimal(WET_MM)
    spell = 0 if is_wet else spell + 1 if year in YEARS else 1
    for period in (YEARS.setdefault(year, Period()), MONTHS.setdefault(f"{year}-{month}", Period())):
        period.rain += rain
        period.wet_days += is_wet
        period.dry_spell = max(period.dry_spell, spell)


def same(claimed, wanted):
    for one, other in zip_longest(claimed, wanted):
        if one != other:
            sys.exit(f"it has {one!r} where the readings give {other!r}")


def table():
    rows = (f"{month},{each.rain},{each.wet_days},{each.dry_spell}" for month, each in MONTHS.items())
    same(Path("months.csv").read_text().splitlines(), ["month,rain_mm,wet_days,dry_spell", *rows])


def chart():
    """Measure the bars in the picture. The plot is 31 days tall."""
    Image.open("chart.png").verify()
    if not Path("chart.png").read_bytes().endswith(b"IEND\xaeB`\x82"):
        sys.exit("chart.png doesn't end as a PNG does")
    image = Image.open("chart.png").convert("RGB")
    left, top, right, bottom = area_of(image, PLOT, BAR).getbbox()
    bars = area_of(image, BAR)
    middles = (int(left + (right - left) * (index + 0.5) / len(MONTHS)) for index in range(len(MONTHS)))
    heights = (round(31 * bars.crop((x, top, x + 1, bottom)).histogram()[255] / (bottom - top)) for x in middles)
    same(zip(MONTHS, heights, strict=True), [(month, each.wet_days) for month, each in MONTHS.items()])


def area_of(image, *colours):
    """Return a mask that is white wherever the image has one of these colours."""
    mask = Image.new("L", image.size)
    for colour in colours:
        difference = ImageChops.difference(image, Image.new("RGB", image.size, colour)).convert("L")
        mask.paste(255, difference.point(lambda level: 0 if level else 255))
    return mask


def report():
    wettest = max(MONTHS, key=lambda month: MONTHS[month].wet_days)
    driest = max(MONTHS, key=lambda month: MONTHS[month].dry_spell)
    rows = (f"| {year} | {each.rain} | {each.wet_days} | {each.dry_spell} |" for year, each in YEARS.items())
    figures = {"wet_days": MONTHS[wettest].wet_days, "dry_days": MONTHS[driest].dry_spell, "years": "\n".join(rows)}
    wanted = Path("wording.md").read_text().format(wet_mm=WET_MM, wettest=wettest, driest=driest, **figures)
    same(Path("report.md").read_text().splitlines(), wanted.splitlines())


{"table": table, "chart": chart, "report": report}[sys.argv[1]]()
