"""Split the readings into one Parquet file for each year that they cover."""

from pathlib import Path

import duckdb

duckdb.sql("CREATE TABLE days AS SELECT date::DATE AS date, precipitation AS rain_mm FROM 'data/seattle-weather.csv'")
Path("days").mkdir(exist_ok=True)
for (year,) in duckdb.sql("SELECT DISTINCT year(date) FROM days").fetchall():
    duckdb.sql(f"FROM days WHERE year(date) = {year} ORDER BY date").write_parquet(f"days/{year}.parquet")
