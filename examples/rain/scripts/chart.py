"""Draw each month's wet days."""

import csv
import os
from pathlib import Path

from matplotlib.figure import Figure

rows = list(csv.DictReader(Path("months.csv").read_text().splitlines()))
figure = Figure(figsize=(10, 4), layout="constrained")
axes = figure.subplots(subplot_kw={"facecolor": "#eef3f8"})
axes.bar([row["month"] for row in rows], [int(row["wet_days"]) for row in rows], color="#3b7dbd")
axes.set(xlim=(-0.5, len(rows) - 0.5), ylim=(0, 31), xticks=range(0, len(rows), 6))
axes.set_title(f"Days with at least {os.environ['MISSION_PARAM_WET_MM']} mm of rain in Seattle")
figure.savefig("chart.png")
