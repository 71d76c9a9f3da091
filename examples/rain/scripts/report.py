"""Put the findings, and a table of the years, into the report's wording."""

import os
from pathlib import Path

import duckdb

duckdb.sql("CREATE TABLE months AS FROM 'months.csv'")
wettest, wet_days = duckdb.sql("SELECT month, wet_days FROM months ORDER BY wet_days DESC, month").fetchall()[0]
driest, dry_days = duckdb.sql("SELECT month, dry_spell FROM months ORDER BY dry_spell DESC, month").fetchall()[0]
years = duckdb.sql("SELECT month[:4], sum(rain_mm), sum(wet_days), max(dry_spell) FROM months GROUP BY 1 ORDER BY 1")
rows = "\n".join(f"| {year} | {rain:.1f} | {wet} | {dry} |" for year, rain, wet, dry in years.fetchall())

figures = {"wettest": wettest, "wet_days": wet_days, "driest": driest, "dry_days": dry_days, "years": rows}
wording = Path("wording.md").read_text()
Path("report.md").write_text(wording.format(wet_mm=os.environ["MISSION_PARAM_WET_MM"], **figures))
