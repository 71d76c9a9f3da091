"""Sum up each month of one year. `dry_spell` is the most days since rain, or since the year began."""

import os
import sys

import duckdb

QUERY = """
WITH marked AS (
    SELECT *, rain_mm >= $wet_mm AS wet, max(date) FILTER (wet) OVER (ORDER BY date) AS last_wet
    FROM read_parquet($days)
)
SELECT
    strftime(date, '%Y-%m') AS month,
    sum(rain_mm::DECIMAL(6, 1)) AS rain_mm,
    count(*) FILTER (wet) AS wet_days,
    max(coalesce(date - last_wet, dayofyear(date))) AS dry_spell
FROM marked GROUP BY ALL ORDER BY ALL
"""

days, target = sys.argv[1:]
duckdb.sql(QUERY, params={"days": days, "wet_mm": float(os.environ["MISSION_PARAM_WET_MM"])}).write_csv(target)
